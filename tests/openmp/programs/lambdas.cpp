// Lambdas made on the host and called on the device, whose captures must be translated.
#include "check.h"

template <typename Body>
static void for_each_on_device(int count, Body body) {
#pragma omp target
  for (int i = 0; i < count; i++)
    body(i);
}

static void values_are_captured_when_the_lambda_is_made() {
  int factor = 3, result = 0;
  auto scale = [factor](int value) { return factor * value; };
  factor = -1;
#pragma omp target map(from : result)
  result = scale(5);
  CHECK_EQ(result, 15);
}

static void captured_pointers_are_translated() {
  int source[3] = {1, 2, 3}, target[3] = {0, 0, 0}, offset = 10;
  int *from = source, *to = target;
#pragma omp target data map(to : source) map(from : target)
  {
    source[0] = -1;
    for_each_on_device(3, [=](int i) { to[i] = from[i] + offset; });
    CHECK_INTS(target, 0, 0, 0);
  }
  CHECK_INTS(target, 11, 12, 13);
}

static void captured_references_are_translated() {
  int total = 0, weights[3] = {1, 2, 3};
#pragma omp target data map(tofrom : total) map(to : weights)
  {
    weights[2] = -1;
    for_each_on_device(3, [&](int i) { total += weights[i]; });
    CHECK_EQ(total, 0);
  }
  CHECK_EQ(total, 6);
}

static void the_host_can_still_call_the_lambda() {
  int total = 0;
  auto add = [&total](int value) { total += value; };
#pragma omp target map(tofrom : total)
  add(5);
  CHECK_EQ(total, 5);
  add(1);
  CHECK_EQ(total, 6);
}

static void one_call_site_sees_changing_captures() {
  int rows[3][2] = {};
#pragma omp target data map(tofrom : rows)
  {
    for (int round = 0; round < 30; round++) {
      int *row = rows[round % 3];
      for_each_on_device(2, [=](int i) { row[i] += round * (i + 1); });
    }
    CHECK_INTS(rows[2], 0, 0);
  }
  CHECK_INTS(rows[0], 135, 270);
  CHECK_INTS(rows[1], 145, 290);
  CHECK_INTS(rows[2], 155, 310);
}

MAIN(
    CASE(values_are_captured_when_the_lambda_is_made),
    CASE(captured_pointers_are_translated),
    CASE(captured_references_are_translated),
    CASE(the_host_can_still_call_the_lambda),
    CASE(one_call_site_sees_changing_captures),
)
