/* An ordinary OpenMP program. Its region does nothing unless it runs as SPIR-V. */
#include <stdio.h>

#pragma omp declare target
int offset = 0;
#pragma omp end declare target

#ifdef __SPIRV__
#define ITEM __builtin_spirv_global_invocation_id(0)
#else
#define ITEM COUNT
#endif

enum { COUNT = 64 };

void saxpy(float a, float *x, float *y, int n) {
#pragma omp target teams ompx_bare num_teams(COUNT / 16) thread_limit(16) map(to : x[0 : n]) \
    map(tofrom : y[0 : n])
  {
    int i = ITEM;
    if (i < n) y[i] += a * x[i] + offset;
  }
}

int main(void) {
  float x[COUNT], y[COUNT], total = 0;
  for (int i = 0; i < COUNT; i++) {
    x[i] = i;
    y[i] = 1;
  }
  offset = 100;
#pragma omp target update to(offset)
  saxpy(2, x, y, COUNT);
  for (int i = 0; i < COUNT; i++)
    total += y[i];
  printf("%g %g %g\n", y[0], y[COUNT - 1], total);
  return 0;
}
