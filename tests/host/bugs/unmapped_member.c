#include <stdlib.h>

struct vector {
  int size;
  double *other, *data;
};

int main(void) {
  struct vector v = {100, calloc(100, sizeof(double)), calloc(100, sizeof(double))};
#pragma omp target map(to : v)
  for (int i = 0; i < v.size; i++)
    v.data[i] = i; // bug
  return v.data[99] != 99;
}
