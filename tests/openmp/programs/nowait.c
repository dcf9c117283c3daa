// Deferred constructs, ordered by depend clauses, taskwait and taskgroup.
#include "check.h"

#include <unistd.h>

static void taskwait_joins_independent_regions(void) {
  int results[16] = {0};
  for (int i = 0; i < 16; i++) {
    int *slot = &results[i];
#pragma omp target nowait map(from : slot[0 : 1])
    slot[0] = omp_is_initial_device() ? -1 : i * i;
  }
#pragma omp taskwait
  for (int i = 0; i < 16; i++)
    CHECK_EQ(results[i], i * i);
}

static void depend_orders_a_whole_pipeline(void) {
  int digits[2] = {0, 9};
#pragma omp target enter data map(to : digits) nowait depend(out : digits)
  for (int digit = 1; digit <= 6; digit++) {
#pragma omp target nowait depend(inout : digits)
    {
      digits[0] = 10 * digits[0] + digit;
      digits[1] = -1;
    }
  }
#pragma omp target update from(digits[0 : 1]) nowait depend(inout : digits)
#pragma omp target exit data map(release : digits) nowait depend(inout : digits)
#pragma omp taskwait
  CHECK_INTS(digits, 123456, 9);
  CHECK(!is_mapped(digits));
}

static void two_branches_join(void) {
  int top = 0, left = 0, right = 0, bottom = 0;
#pragma omp target data map(alloc : top, left, right)
  {
#pragma omp target nowait map(alloc : top) depend(out : top)
    top = 3;
#pragma omp target nowait map(alloc : top, left) depend(in : top) depend(out : left)
    left = top * 10;
#pragma omp target nowait map(alloc : top, right) depend(in : top) depend(out : right)
    right = top * 100;
#pragma omp target map(alloc : left, right) map(from : bottom) depend(in : left, right)
    bottom = left + right;
#pragma omp taskwait
  }
  CHECK_EQ(bottom, 330);
  CHECK(top == 0 && left == 0 && right == 0);
}

static void host_tasks_and_regions_wait_for_each_other(void) {
  int value = 0, seen = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task shared(value) depend(out : value)
    {
      usleep(20000);
      value = 4;
    }
#pragma omp target nowait map(tofrom : value) depend(inout : value)
    value *= 10;
#pragma omp task shared(value, seen) depend(in : value)
    seen = value + 2;
#pragma omp taskwait
  }
  CHECK_EQ(seen, 42);
}

static void firstprivate_values_are_taken_at_once(void) {
  int weight = 2, total = 0;
#pragma omp taskgroup
  for (int round = 0; round < 4; round++) {
#pragma omp target nowait firstprivate(weight) map(tofrom : total) depend(inout : total)
    total += weight;
    weight *= 10;
  }
  CHECK_EQ(total, 2222);
}

static void a_deferred_exit_copies_back(void) {
  int value = 1;
#pragma omp target enter data map(to : value)
  value = 5;
#pragma omp target update to(value) nowait depend(out : value)
#pragma omp target teams num_teams(1) map(tofrom : value) nowait depend(inout : value)
  value *= 3;
#pragma omp target exit data map(from : value) nowait depend(inout : value)
#pragma omp taskwait
  CHECK_EQ(value, 15);
}

MAIN(
    CASE(taskwait_joins_independent_regions),
    CASE(depend_orders_a_whole_pipeline),
    CASE(two_branches_join),
    CASE(host_tasks_and_regions_wait_for_each_other),
    CASE(firstprivate_values_are_taken_at_once),
    CASE(a_deferred_exit_copies_back),
)
