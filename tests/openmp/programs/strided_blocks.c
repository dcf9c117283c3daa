// llvm-fails: 22 19: it merges dimensions wrongly, and multiplies a start by its step
// Updates of blocks inside arrays of two and three dimensions.
#include "check.h"

static void a_block_inside_a_grid(void) {
  int grid[4][5];
  for (int row = 0; row < 4; row++)
    count_from(10 * row, grid[row], 5);
#pragma omp target data map(to : grid)
  {
    memset(grid, 0, sizeof grid);
#pragma omp target update from(grid[1 : 2 : 1][2 : 2 : 1])
  }
  CHECK_INTS(grid[0], 0, 0, 0, 0, 0);
  CHECK_INTS(grid[1], 0, 0, 12, 13, 0);
  CHECK_INTS(grid[2], 0, 0, 22, 23, 0);
  CHECK_INTS(grid[3], 0, 0, 0, 0, 0);
}

static void a_step_that_spans_its_dimension(void) {
  short cube[4][3][6] = {{{0}}};
#pragma omp target data map(tofrom : cube)
  {
    memset(cube, 0xff, sizeof cube);
#pragma omp target update to(cube[0 : 2 : 2][1 : 2][0 : 2 : 3])
  }
  for (int z = 0; z < 4; z++)
    for (int y = 0; y < 3; y++)
      for (int x = 0; x < 6; x++)
        CHECK_EQ(cube[z][y][x], z % 2 == 0 && y >= 1 && x % 3 == 0 ? -1 : 0);
}

static void odd_columns_of_two_rows(void) {
  int grid[3][6] = {{0}};
#pragma omp target data map(tofrom : grid)
  {
    for (int row = 0; row < 3; row++)
      count_from(10 * row, grid[row], 6);
#pragma omp target update to(grid[1 : 2][1 : 2 : 2])
  }
  CHECK_INTS(grid[0], 0, 0, 0, 0, 0, 0);
  CHECK_INTS(grid[1], 0, 11, 0, 13, 0, 0);
  CHECK_INTS(grid[2], 0, 21, 0, 23, 0, 0);
}

MAIN(
    CASE(a_block_inside_a_grid),
    CASE(a_step_that_spans_its_dimension),
    CASE(odd_columns_of_two_rows),
)
