// needs-clang: 22
// Updates of sections that are not contiguous, where no dimension has both a start and a step.
// clang 19 drops the step of a one-dimensional section.
#include "check.h"

static void every_other_element_comes_back(void) {
  int values[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma omp target data map(to : values)
  {
    count_from(10, values, 8);
#pragma omp target update from(values[0 : 4 : 2])
  }
  CHECK_INTS(values, 0, 11, 2, 13, 4, 15, 6, 17);
}

static void every_third_double_goes_out(void) {
  double values[9] = {0};
#pragma omp target data map(tofrom : values)
  {
    for (int i = 0; i < 9; i++)
      values[i] = i + 1;
#pragma omp target update to(values[0 : 3 : 3])
  }
  CHECK_INTS(values, 1, 0, 0, 4, 0, 0, 7, 0, 0);
}

static void every_other_row_and_column(void) {
  int grid[4][4] = {{0}};
#pragma omp target data map(tofrom : grid)
  {
    for (int row = 0; row < 4; row++)
      count_from(10 * row + 10, grid[row], 4);
#pragma omp target update to(grid[0 : 2 : 2][0 : 2 : 2])
  }
  CHECK_INTS(grid[0], 10, 0, 12, 0);
  CHECK_INTS(grid[1], 0, 0, 0, 0);
  CHECK_INTS(grid[2], 30, 0, 32, 0);
  CHECK_INTS(grid[3], 0, 0, 0, 0);
}

static void two_strided_arrays_in_one_update(void) {
  int halves[6] = {0}, thirds[6] = {0};
#pragma omp target data map(tofrom : halves, thirds)
  {
    count_from(1, halves, 6);
    count_from(1, thirds, 6);
#pragma omp target update to(halves[0 : 3 : 2], thirds[0 : 2 : 3])
  }
  CHECK_INTS(halves, 1, 0, 3, 0, 5, 0);
  CHECK_INTS(thirds, 1, 0, 0, 4, 0, 0);
}

static void three_dimensions(void) {
  short cube[4][3][6] = {{{0}}};
#pragma omp target data map(tofrom : cube)
  {
    memset(cube, 0xff, sizeof cube);
#pragma omp target update to(cube[0 : 2 : 2][1 : 2][0 : 2 : 2])
  }
  for (int z = 0; z < 4; z++)
    for (int y = 0; y < 3; y++)
      for (int x = 0; x < 6; x++)
        CHECK_EQ(cube[z][y][x], z % 2 == 0 && y >= 1 && (x == 0 || x == 2) ? -1 : 0);
}

MAIN(
    CASE(every_other_element_comes_back),
    CASE(every_third_double_goes_out),
    CASE(every_other_row_and_column),
    CASE(two_strided_arrays_in_one_update),
    CASE(three_dimensions),
)
