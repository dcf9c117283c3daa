// Knows nothing of OpenMP. It loads the library that it is given, and checks a product.
#include <dlfcn.h>
#include <stdio.h>

enum { N = 150 };
static float a[N * N], b[N * N], c[N * N];

int main(int count, char **words) {
  void *library = count == 2 ? dlopen(words[1], RTLD_NOW) : NULL;
  if (!library) return fprintf(stderr, "%s\n", count == 2 ? dlerror() : "name a library"), 2;
  void (*multiply)(const float *, const float *, float *, int) = dlsym(library, "multiply");
  for (int i = 0; i < N * N; i++)
    a[i] = i % 7, b[i] = i % 5;
  multiply(a, b, c, N);
  int wrong = 0;
  for (int i = 0; i < N * N; i++) {
    float sum = 0;
    for (int k = 0; k < N; k++)
      sum += a[i / N * N + k] * b[k * N + i % N];
    wrong += c[i] != sum;
  }
  printf("%d wrong\n", wrong);
  return dlclose(library);
}
