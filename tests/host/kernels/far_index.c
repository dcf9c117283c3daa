#include <stdlib.h>

int main(int count, char **arguments) {
  double *values = calloc(1 << 20, sizeof *values);
  int index[1] = {0};
  if (count > 1 && arguments[1][0] == 'u') {
#pragma omp target map(alloc : index) map(values[0 : 1000])
    values[index[0]] = 1;
  } else {
#pragma omp target map(to : index) map(values[500000 : 1000])
    values[index[0]] = 1;
  }
}
