#include <stdlib.h>

int main(void) {
  int *values = calloc(100, sizeof *values);
#pragma omp target map(tofrom : values)
  for (int i = 0; i < 100; i++)
    values[i] = i; // bug
  return values[99] != 99;
}
