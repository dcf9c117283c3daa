// needs-clang: 22
// llvm-fails: 22: it multiplies the start of a section by its step
// Updates of sections that have both a start and a step.
// clang 19 drops the step of a one-dimensional section.
#include "check.h"

static void odd_elements_come_back(void) {
  int values[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma omp target data map(to : values)
  {
    count_from(10, values, 8);
#pragma omp target update from(values[1 : 3 : 2])
  }
  CHECK_INTS(values, 10, 1, 12, 3, 14, 5, 16, 17);
}

static void every_third_double_from_the_third(void) {
  double values[12] = {0};
#pragma omp target data map(tofrom : values)
  {
    for (int i = 0; i < 12; i++)
      values[i] = i;
#pragma omp target update to(values[2 : 2 : 3])
  }
  CHECK_INTS(values, 0, 0, 2, 0, 0, 5, 0, 0, 0, 0, 0, 0);
}

MAIN(
    CASE(odd_elements_come_back),
    CASE(every_third_double_from_the_third),
)
