// Each argument picks one region that a GPU must not be seen to get away with.
#include <stdlib.h>
#include <string.h>

#pragma omp begin declare target
unsigned long long __llvm_omp_host_call(void *function, void *data, size_t size);
#pragma omp end declare target

int main(int count, char **words) {
  int *values = calloc(100, sizeof *values);
  if (!strcmp(words[1], "short")) {
#pragma omp target teams distribute parallel for map(values[0 : 99])
    for (int i = 0; i < 100; i++)
      values[i] = i; // short
  } else if (!strcmp(words[1], "unmapped")) {
#pragma omp target
    values[0] = 1; // unmapped
  } else if (!strcmp(words[1], "spin")) {
#pragma omp target map(values[0 : 1])
    while (!*(volatile int *)values) {
    } // spin
  } else if (!strcmp(words[1], "rpc")) {
#pragma omp target map(values[0 : 1])
    __llvm_omp_host_call(0, values, 4);
  } else {
#pragma omp target teams ompx_dyn_cgroup_mem(64) map(values[0 : 1])
    values[0] = 1;
  }
}
