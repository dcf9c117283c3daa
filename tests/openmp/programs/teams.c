// Parallel kernels. The results do not depend on how many teams and threads are granted.
#include "check.h"

enum { N = 4096 };

static void every_iteration_runs_once(void) {
  static float x[N], y[N];
  float factor = 2;
  for (int i = 0; i < N; i++)
    x[i] = y[i] = i;
#pragma omp target teams distribute parallel for map(to : x) map(tofrom : y)
  for (int i = 0; i < N; i++) {
    y[i] += factor * x[i];
    x[i] = -1;
  }
  for (int i = 0; i < N; i++)
    CHECK(x[i] == i && y[i] == 3 * i);
}

static void scalar_reductions(void) {
  long sum = 5;
  int largest = -1;
  double halves = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum, halves) reduction(max : largest)
  for (int i = 0; i < N; i++) {
    sum += i;
    halves += 0.5;
    largest = i % 1000 > largest ? i % 1000 : largest;
  }
  CHECK_EQ(sum, 5 + (long)N * (N - 1) / 2);
  CHECK_EQ(largest, 999);
  CHECK(halves == N / 2);
}

static void an_array_reduction_stays_on_the_device(void) {
  int bins[4] = {1, 2, 3, 4};
#pragma omp target data map(tofrom : bins)
  {
#pragma omp target teams distribute parallel for reduction(+ : bins[0 : 4])
    for (int i = 0; i < 400; i++)
      bins[i % 4]++;
    CHECK_INTS(bins, 1, 2, 3, 4);
  }
  CHECK_INTS(bins, 101, 102, 103, 104);
}

static void collapsed_loops_multiply_matrices(void) {
  int left[2][3] = {{1, 2, 3}, {4, 5, 6}}, right[3][2] = {{1, 0}, {0, 1}, {2, 2}}, product[2][2];
#pragma omp target teams loop collapse(2) map(to : left, right) map(from : product)
  for (int row = 0; row < 2; row++)
    for (int column = 0; column < 2; column++) {
      int sum = 0;
      for (int k = 0; k < 3; k++)
        sum += left[row][k] * right[k][column];
      product[row][column] = sum;
    }
  CHECK_INTS(product[0], 7, 8);
  CHECK_INTS(product[1], 16, 17);
}

static void each_team_runs_once_within_its_limits(void) {
  int runs[2] = {0, 0}, teams = 0, threads = 0;
#pragma omp target teams num_teams(2) thread_limit(1) map(tofrom : runs, teams, threads)
#pragma omp parallel
  {
    runs[omp_get_team_num()]++;
    if (omp_get_team_num() == 0) {
      teams = omp_get_num_teams();
      threads = omp_get_num_threads();
    }
  }
  CHECK(teams == 1 || teams == 2);
  CHECK_EQ(threads, 1);
  CHECK_INTS(runs, 1, teams == 2);
}

static void threads_and_tasks_without_teams(void) {
  int total = 0;
#pragma omp target parallel num_threads(3) map(tofrom : total)
#pragma omp single
  for (int i = 1; i <= 20; i++) {
#pragma omp task
#pragma omp atomic
    total += i;
  }
  CHECK_EQ(total, 210);
}

static void a_loop_may_be_empty(void) {
  for (int length = 2; length >= 0; length--) {
    int count = 0;
#pragma omp target teams distribute parallel for reduction(+ : count)
    for (int i = 0; i < length; i++)
      count++;
    CHECK_EQ(count, length);
  }
}

MAIN(
    CASE(every_iteration_runs_once),
    CASE(scalar_reductions),
    CASE(an_array_reduction_stays_on_the_device),
    CASE(collapsed_loops_multiply_matrices),
    CASE(each_team_runs_once_within_its_limits),
    CASE(threads_and_tasks_without_teams),
    CASE(a_loop_may_be_empty),
)
