// Older compilers state this requirement by a call, and newer ones by an entry.
#include <stdio.h>

#pragma omp requires unified_shared_memory

int main(void) {
  int value = 1;
#pragma omp target map(to : value)
  value = 2;
  printf("the host sees %d\n", value);
  return 0;
}
