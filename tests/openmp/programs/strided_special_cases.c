// needs-clang: 22
// llvm-runs-away: it takes a section's size for its number of dimensions
// Strided updates whose description by clang needs more than arithmetic.
#include "check.h"
#include "mappers.h"

static void the_length_is_a_variable(void) {
  int values[8] = {0};
  volatile int length = 3;
#pragma omp target data map(tofrom : values)
  {
    count_from(10, values, 8);
#pragma omp target update to(values[1 : length : 2])
  }
  CHECK_INTS(values, 0, 11, 0, 13, 0, 15, 0, 0);
}

static void the_length_is_zero(void) {
  int values[2] = {0};
  volatile int length = 0;
#pragma omp target data map(tofrom : values)
  {
    count_from(10, values, 2);
#pragma omp target update to(values[0 : length : 2])
  }
  CHECK_INTS(values, 0, 0);
}

static void an_outer_dimension_has_a_start_and_a_step(void) {
  int grid[5][4] = {{0}};
#pragma omp target data map(tofrom : grid)
  {
    memset(grid, 0xff, sizeof grid);
#pragma omp target update to(grid[1 : 2 : 2][1 : 2 : 2])
  }
  for (int row = 0; row < 5; row++)
    for (int column = 0; column < 4; column++)
      CHECK_EQ(grid[row][column], row % 2 && column % 2 ? -1 : 0);
}

static void the_array_is_a_member(void) {
  struct {
    int before[3], values[6];
  } record = {{0}, {0}};
#pragma omp target data map(tofrom : record)
  {
    count_from(1, record.before, 3);
    count_from(10, record.values, 6);
#pragma omp target update to(record.values[1 : 2 : 3])
  }
  CHECK_INTS(record.before, 0, 0, 0);
  CHECK_INTS(record.values, 0, 11, 0, 0, 14, 0);
}

static void the_elements_have_a_mapper(void) {
  int data[4] = {0};
  vector rows[4];
  for (int i = 0; i < 4; i++)
    rows[i] = (vector){1, &data[i]};
#pragma omp target data map(tofrom : rows[0 : 4])
  {
    count_from(10, data, 4);
#pragma omp target update to(rows[1 : 2 : 2])
  }
  CHECK_INTS(data, 0, 11, 0, 13);
}

MAIN(
    CASE(the_length_is_a_variable),
    CASE(the_length_is_zero),
    CASE(an_outer_dimension_has_a_start_and_a_step),
    CASE(the_array_is_a_member),
    CASE(the_elements_have_a_mapper),
)
