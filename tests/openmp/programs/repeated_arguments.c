// One call site run many times while its arguments change. Each change comes after several
// identical calls, so a runtime that remembers a call site has had time to remember it.
#include "check.h"

enum { ROUNDS = 48, STEADY = 6 };

static void scalars_change(void) {
  double total = 0;
  long want = 0;
#pragma omp target data map(tofrom : total)
  {
    for (int round = 0; round < ROUNDS; round++) {
      int whole = round / STEADY;
      float part = 0.5f * round;
#pragma omp target map(tofrom : total)
      total += whole + 2 * part;
      want += whole + round;
    }
    CHECK(total == 0);
  }
  CHECK(total == want);
}

static void pointers_swap_between_mappings(void) {
  int ping[1] = {0}, pong[1] = {0}, *from = ping, *to = pong;
#pragma omp target data map(tofrom : ping, pong)
  {
    for (int round = 1; round <= ROUNDS; round++) {
#pragma omp target
      to[0] = from[0] + 1;
      if (round % STEADY == 0) {
        int *written = to;
        to = from;
        from = written;
      }
    }
    CHECK(ping[0] == 0 && pong[0] == 0);
  }
  CHECK_EQ(ping[0], ROUNDS / STEADY);
  CHECK_EQ(pong[0], ROUNDS / STEADY - 1);
}

static void a_pointer_walks_off_the_end_of_a_mapping(void) {
  int values[8] = {0}, device = omp_get_default_device();
  uintptr_t seen = 0;
#pragma omp target data map(to : values[0 : 4]) map(alloc : seen)
  for (int round = 0; round < ROUNDS; round++) {
    const int steps[] = {0, 1, 3, 4, 2, 7, 5, 0};
    int *pointer = &values[steps[round / STEADY]];
    void *mapped = omp_get_mapped_ptr(pointer, device);
#pragma omp target map(alloc : seen)
    seen = (uintptr_t)pointer;
#pragma omp target update from(seen)
    CHECK(seen == (uintptr_t)(mapped ? mapped : pointer));
  }
}

static void a_section_moves_grows_and_shrinks(void) {
  int values[16] = {0}, want[16] = {0};
  for (int round = 0; round < ROUNDS; round++) {
    int phase = round / STEADY, start = phase / 2, length = (phase + 1) / 2 * 5 % 11;
#pragma omp target map(tofrom : values[start : length])
    for (int i = start; i < start + length; i++)
      values[i] += round;
    for (int i = start; i < start + length; i++)
      want[i] += round;
    CHECK(memcmp(values, want, sizeof want) == 0);
  }
}

static void an_update_moves_grows_and_shrinks(void) {
  int values[16] = {0}, want[16] = {0};
#pragma omp target data map(tofrom : values)
  for (int round = 0; round < ROUNDS; round++) {
    int phase = round / STEADY, start = phase / 2, length = 1 + (phase + 1) / 2 * 5 % 11;
    count_from(100 * round, values, 16);
#pragma omp target update to(values[start : length])
    memcpy(&want[start], &values[start], length * sizeof(int));
  }
  CHECK(memcmp(values, want, sizeof want) == 0);
}

static void copied_contents_change_at_a_fixed_address(void) {
  int fresh[2], forced[2] = {0}, private_copy[2], sum = 0;
#pragma omp target data map(to : forced)
  for (int round = 0; round < ROUNDS; round++) {
    count_from(round, fresh, 2);
    count_from(100 * round, forced, 2);
    count_from(10000 * round, private_copy, 2);
#pragma omp target map(to : fresh) map(always, to : forced) firstprivate(private_copy) \
    map(from : sum)
    {
      sum = fresh[1] + forced[1] + private_copy[1];
      fresh[1] = forced[1] = private_copy[1] = -1;
    }
    CHECK_EQ(sum, 10101 * round + 3);
    CHECK_EQ(fresh[1], round + 1);
  }
}

static void two_arguments_sometimes_alias(void) {
  int cells[2];
  for (int round = 0; round < ROUNDS; round++) {
    int aliased = round / STEADY % 2, *first = &cells[0], *second = &cells[!aliased];
    cells[0] = cells[1] = round;
#pragma omp target map(tofrom : first[0 : 1], second[0 : 1])
    {
      first[0] += 1;
      second[0] += 10;
    }
    CHECK_INTS(cells, round + (aliased ? 11 : 1), round + (aliased ? 0 : 10));
  }
}

static void a_member_pointer_changes_inside_a_fixed_struct(void) {
  int buffers[2][2] = {{0, 0}, {0, 0}};
  struct {
    int amount;
    int *data;
  } job;
#pragma omp target data map(tofrom : buffers)
  {
    for (int round = 0; round < ROUNDS; round++) {
      job.amount = 1 + round / STEADY % 2;
      job.data = buffers[round / STEADY % 2];
#pragma omp target map(to : job, job.data[0 : 2])
      job.data[1] += job.amount;
    }
    CHECK_INTS(buffers[1], 0, 0);
  }
  CHECK_INTS(buffers[0], 0, ROUNDS / 2);
  CHECK_INTS(buffers[1], 0, ROUNDS);
}

static void the_region_sometimes_stays_on_the_host(void) {
  int count = 0;
#pragma omp target data map(to : count)
  {
    for (int round = 0; round < ROUNDS; round++) {
      int device = round / STEADY % 4 ? omp_get_default_device() : omp_get_initial_device();
#pragma omp target map(tofrom : count) device(device)
      count++;
    }
    CHECK_EQ(count, ROUNDS / 4);
    CHECK_EQ(on_device(&count), ROUNDS - ROUNDS / 4);
  }
}

MAIN(
    CASE(scalars_change),
    CASE(pointers_swap_between_mappings),
    CASE(a_pointer_walks_off_the_end_of_a_mapping),
    CASE(a_section_moves_grows_and_shrinks),
    CASE(an_update_moves_grows_and_shrinks),
    CASE(copied_contents_change_at_a_fixed_address),
    CASE(two_arguments_sometimes_alias),
    CASE(a_member_pointer_changes_inside_a_fixed_struct),
    CASE(the_region_sometimes_stays_on_the_host),
)
