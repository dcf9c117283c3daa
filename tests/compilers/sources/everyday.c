// What most programs do, in the OpenMP that every compiler takes. It prints a line for each part.
#include <stdio.h>
#include <stdlib.h>

#pragma omp declare target
int bias = 3;
#pragma omp end declare target

struct vector {
  int length;
  double *data;
};

enum { N = 64 };

static void separate_memory(void) {
  int value = 1;
#pragma omp target map(to : value)
  value = 2;
  printf("the host keeps %d\n", value);
}

static void arguments(void) {
  char small = -2;
  float fraction = 0.5;
  long large = 1L << 40, table[3] = {1, 2, 3};
  double result = 0;
#pragma omp target firstprivate(table) map(from : result)
  result = small + fraction + (double)large + table[2]++;
  printf("arguments %.1f %ld\n", result, table[2]);
}

static void members_and_variables(void) {
  struct vector vector = {N, calloc(N, sizeof(double))};
  double sum = 0;
  bias = 5;
#pragma omp target update to(bias)
#pragma omp target teams distribute parallel for map(vector, vector.data[0 : N], sum) \
    reduction(+ : sum)
  for (int i = 0; i < N; i++)
    sum += vector.data[i] = 2 * i + bias;
  printf("sum %g, last %g\n", sum, vector.data[N - 1]);
  free(vector.data);
}

static void resident_data(void) {
  int counts[N] = {0};
#pragma omp target enter data map(to : counts)
  for (int step = 0; step < 3; step++) {
#pragma omp target teams distribute nowait depend(inout : counts)
    for (int i = 0; i < N; i++)
      counts[i] += i;
  }
#pragma omp taskwait
  const int before = counts[N - 1];
#pragma omp target exit data map(from : counts)
  printf("counts %d, then %d\n", before, counts[N - 1]);
}

static void overrun(int length) {
  int *values = calloc(length, sizeof(int));
#pragma omp target map(values[0 : length / 2])
  for (int i = 0; i < length; i++)
    values[i] = i;
}

int main(int count, char **words) {
  if (count > 1) overrun(atoi(words[1]));
  separate_memory();
  arguments();
  members_and_variables();
  resident_data();
  return 0;
}
