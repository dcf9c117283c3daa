// Values that a kernel receives by copy, outside the mapping table.
#include "check.h"

static void scalars_of_every_width_arrive_intact(void) {
  _Bool flag = 1;
  signed char tiny = -3;
  unsigned short narrow = 65535;
  int negative = -123456;
  uint64_t widest = 0xfedcba9876543210u;
  float single = -1.25f;
  double twice = 1e300;
  long double extended = 1.0L / 3;
  int same[8] = {0};
#pragma omp target map(from : same)
  {
    same[0] = flag == 1;
    same[1] = tiny == -3;
    same[2] = narrow == 65535;
    same[3] = negative == -123456;
    same[4] = widest == 0xfedcba9876543210u;
    same[5] = single == -1.25f;
    same[6] = twice == 1e300;
    same[7] = extended == 1.0L / 3;
    extended = twice = single = 0;
  }
  CHECK_INTS(same, 1, 1, 1, 1, 1, 1, 1, 1);
  CHECK(extended == 1.0L / 3 && twice == 1e300 && single == -1.25f);
}

#define TEN(each, tens)                                                                    \
    each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) each(tens##5)    \
    each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define SEVENTY(each) \
    TEN(each, 1) TEN(each, 2) TEN(each, 3) TEN(each, 4) TEN(each, 5) TEN(each, 6) TEN(each, 7)
#define DECLARE(n) int argument##n = n;
#define STORE(n) seen[n - 10] = argument##n;

static void seventy_arguments_keep_their_order(void) {
  int seen[70] = {0};
  SEVENTY(DECLARE)
#pragma omp target map(from : seen)
  {
    SEVENTY(STORE)
  }
  for (int i = 0; i < 70; i++)
    CHECK_EQ(seen[i], i + 10);
}

static void small_and_large_aggregates_are_copied(void) {
  char odd[3] = {1, 2, 3};
  struct {
    double weight;
    int count;
  } small = {0.5, 8};
  int large[1000], sum = 0;
  count_from(0, large, 1000);
#pragma omp target firstprivate(odd, small, large) map(from : sum)
  {
    sum = odd[2] + (int)(small.weight * small.count) + large[999];
    odd[2] = small.count = large[999] = 0;
  }
  CHECK_EQ(sum, 1006);
  CHECK(odd[2] == 3 && small.count == 8 && large[999] == 999);
  CHECK(!is_mapped(odd) && !is_mapped(&small) && !is_mapped(large));
}

static void the_host_value_wins_over_a_mapped_copy(void) {
  int scalar = 1, array[2] = {2, 3}, sum = 0;
#pragma omp target data map(to : scalar, array)
  {
    scalar = 10;
    array[0] = 20;
#pragma omp target firstprivate(scalar, array) map(from : sum)
    sum = array[1] = scalar + array[0];
    CHECK_EQ(sum, 30);
    CHECK_EQ(on_device(&scalar), 1);
    CHECK_EQ(on_device(&array[1]), 3);
  }
}

static void a_number_is_not_taken_for_an_address(void) {
  int value = 0;
  uintptr_t number = (uintptr_t)&value, seen = 0;
#pragma omp target data map(to : value)
#pragma omp target map(from : seen)
  seen = number;
  CHECK(seen == number);
}

static void private_variables_are_scratch_space(void) {
  int scratch[4] = {9, 9, 9, 9}, last = 0;
#pragma omp target private(scratch) map(from : last)
  {
    for (int i = 0; i < 4; i++)
      scratch[i] = i * i;
    last = scratch[3] + scratch[2];
  }
  CHECK_EQ(last, 13);
  CHECK_INTS(scratch, 9, 9, 9, 9);
}

MAIN(
    CASE(scalars_of_every_width_arrive_intact),
    CASE(seventy_arguments_keep_their_order),
    CASE(small_and_large_aggregates_are_copied),
    CASE(the_host_value_wins_over_a_mapped_copy),
    CASE(a_number_is_not_taken_for_an_address),
    CASE(private_variables_are_scratch_space),
)
