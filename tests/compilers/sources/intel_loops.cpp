// The loops, reductions and variables that icx leaves partly to the runtime. Where a region has a
// thread_limit, its grid does not depend on the device.
#include "../../openmp/programs/check.h"

enum { X = 300, Y = 9, Z = 5 };
static int visits[Z][Y][X];
// Read at run time, so that the compiler cannot fold a loop away.
static volatile int widths[] = {0, 1, 17, X};

#pragma omp declare target
int bias = 3;
static double weights[4] = {1, 2, 3, 4};
struct Doubled {
  int value;
  Doubled() : value(2 * bias) {}
};
Doubled doubled;
#pragma omp end declare target

static int squared(int value) { return value * value; }
#pragma omp declare target to(squared) indirect

// Each cell of a box was visited once, and no other.
static void check_visits(int depth, int height, int width, int first = 0, int step = 1) {
  for (int z = 0; z < Z; z++)
    for (int y = 0; y < Y; y++)
      for (int x = 0; x < X; x++)
        CHECK_EQ(visits[z][y][x],
                 z < depth && y < height && x < width && x >= first && (x - first) % step == 0);
  memset(visits, 0, sizeof visits);
}

static void one_level() {
  for (int width : widths) {
#pragma omp target teams distribute parallel for thread_limit(16)
    for (int x = 5; x < width; x += 3)
      visits[0][0][x]++;
    check_visits(1, 1, width, 5, 3);
  }
}

static void two_levels() {
  for (int width : widths) {
#pragma omp target teams distribute parallel for collapse(2) thread_limit(32)
    for (int y = 0; y < Y - 2; y++)
      for (int x = width - 1; x >= 0; x--)
        visits[0][y][x]++;
    check_visits(1, Y - 2, width);
  }
}

static void three_levels() {
  for (int width : widths) {
#pragma omp target teams distribute parallel for collapse(3) thread_limit(8)
    for (long z = 0; z < Z - 1; z++)
      for (long y = 0; y < Y; y++)
        for (long x = 0; x < width; x++)
          visits[z][y][x]++;
    check_visits(Z - 1, Y, width);
  }
}

static void a_team_for_each_row() {
  for (int width : widths) {
    const int height = width % Y;
#pragma omp target teams distribute thread_limit(4)
    for (int y = 0; y < height; y++)
#pragma omp parallel for
      for (int x = 0; x < width; x++)
        visits[0][y][x]++;
    check_visits(1, height, width);
  }
}

static void loops_with_no_limit() {
  const int width = widths[3];
#pragma omp target parallel for
  for (int x = 0; x < width; x++)
    visits[0][0][x]++;
  check_visits(1, 1, width);
#pragma omp target teams loop collapse(2)
  for (int y = 0; y < Y; y++)
    for (int x = 0; x < width; x++)
      visits[0][y][x]++;
  check_visits(1, Y, width);
  int teams = 0;
#pragma omp target teams distribute parallel for num_teams(2) map(teams)
  for (int x = 0; x < width; x++)
    visits[0][0][x]++, teams = omp_get_num_teams();
  check_visits(1, 1, width);
  CHECK_EQ(teams, 2);
}

static void reductions() {
  for (int width : widths) {
    const long length = 1000L * width;
    long sum = 7, most = -1;
#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(max : most)
    for (long i = 0; i < length; i++)
      sum += i, most = i > most ? i : most;
    CHECK_EQ(sum, 7 + length * (length - 1) / 2);
    CHECK_EQ(most, length - 1);
  }
  int bins[3] = {0, 0, 0};
#pragma omp target teams distribute parallel for collapse(2) reduction(+ : bins) num_teams(5)
  for (int y = 0; y < Y; y++)
    for (int x = 0; x < X; x++)
      bins[x % 3] += y;
  CHECK_INTS(bins, 3600, 3600, 3600);
}

static void variables() {
  int results[3];
  bias = 10, weights[2] = 30;
#pragma omp target update to(bias, weights[2 : 1])
#pragma omp target map(from : results)
  results[0] = bias++, results[1] = weights[1] + weights[2], results[2] = doubled.value;
#pragma omp target update from(bias)
  CHECK_INTS(results, 10, 32, 6);
  CHECK_EQ(bias, 11);
}

static void arguments() {
  struct {
    char small;
    long large;
  } pair = {2, 1L << 40};
  int values[3] = {1, 2, 3}, *pointer = values, *&reference = pointer, numbers[2];
  int (*function)(int) = squared;
  long sum;
#pragma omp target firstprivate(pair) map(reference[1 : 2]) map(from : sum, numbers)
  {
    sum = pair.small + pair.large++;
    reference[2] = function(reference[2]);
    numbers[0] = omp_get_device_num(), numbers[1] = omp_get_num_devices();
  }
  CHECK_EQ(sum, 2 + pair.large);
  CHECK_INTS(values, 1, 2, 9);
  CHECK_INTS(numbers, 0, 1);
}

MAIN(CASE(one_level), CASE(two_levels), CASE(three_levels), CASE(a_team_for_each_row),
     CASE(loops_with_no_limit), CASE(reductions), CASE(variables), CASE(arguments))
