/* Prints the seconds that one region costs on an idle software GPU: gpu_overhead CASE */
#include <dlfcn.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { N = 1024, CALLS = 5000 };
static double x[N], y[N], z[N];

static void empty(void) {
#pragma omp target
  {
  }
}

static void loop(void) {
#pragma omp target teams distribute parallel for map(to : x, y) map(tofrom : z)
  for (int i = 0; i < N; i++)
    z[i] = x[i] + y[i];
}

static void reduction(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : x)
  for (int i = 0; i < N; i++)
    sum += x[i];
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  void (*run)(void) = !strcmp(argv[1], "empty")       ? empty
                      : !strcmp(argv[1], "reduction") ? reduction
                                                      : loop;
#pragma omp target data if (strcmp(argv[1], "copied")) map(to : x, y, z)
  {
    run();
    bool *idle = dlsym(dlopen(NULL, RTLD_NOW), "software_amdgpu_is_idle");
    if (!idle) idle = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "software_cuda_is_idle");
    *idle = true;
    const double start = omp_get_wtime();
    for (int i = 0; i < CALLS; i++)
      run();
    printf("%g\n", (omp_get_wtime() - start) / CALLS);
    *idle = false;
  }
}
