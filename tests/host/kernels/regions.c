#include <omp.h>

#pragma omp declare target
long total = 100;
#pragma omp end declare target

void accumulate(long *values, int n) {
#pragma omp target teams distribute parallel for map(to : values[0 : n])
  for (int i = 0; i < n; i++) {
#pragma omp atomic
    total += values[i];
  }
}
