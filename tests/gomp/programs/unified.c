// Needs GCC 13 or later.
#include <stdio.h>

#pragma omp requires unified_shared_memory

int main(void) {
  int value = 0;
#pragma omp target map(to : value)
  value = 1;
  printf("%d\n", value);
}
