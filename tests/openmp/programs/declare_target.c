// flags: -fopenmp-version=52
// Globals and functions that live on the device: enter, link and indirect.
#include "check.h"

int counter = 100, table[4] = {1, 2, 3, 4}, zeroed[64], permanent = 1, *window;
#pragma omp declare target enter(counter, table, zeroed, permanent, window)

int linked[4] = {1, 2, 3, 4}, linked_part[8];
#pragma omp declare target link(linked, linked_part)

#pragma omp begin declare target
static int next_ticket(void) {
  static int ticket = 40;
  return ++ticket;
}

static int sum_of_linked(void) { return linked[0] + linked[1] + linked[2] + linked[3]; }

static int through_window(int index) { return window[index]; }
#pragma omp end declare target

// Each answers differently on the host, so a call to the host's code shows.
int doubled(int value) { return omp_is_initial_device() ? -1 : 2 * value; }

int squared(int value) { return omp_is_initial_device() ? -1 : value * value; }
#pragma omp declare target enter(doubled, squared) indirect

static void a_global_starts_from_its_initializer(void) {
  counter = zeroed[63] = -1;
#pragma omp target
  counter += 1 + zeroed[63];
  CHECK_EQ(counter, -1);
#pragma omp target update from(counter)
  CHECK_EQ(counter, 101);
}

static void part_of_a_global_is_updated(void) {
  count_from(10, table, 4);
#pragma omp target update to(table[1 : 2])
#pragma omp target
  table[3] += table[2];
#pragma omp target update from(table)
  CHECK_INTS(table, 1, 11, 12, 16);
}

static void a_global_is_never_unmapped(void) {
  permanent = 2;
#pragma omp target map(tofrom : permanent)
  permanent += 10;
#pragma omp target exit data map(from : permanent)
#pragma omp target exit data map(delete : permanent)
  CHECK(is_mapped(&permanent));
  CHECK_EQ(permanent, 2);
#pragma omp target map(always, from : permanent)
  permanent += 100;
  CHECK_EQ(permanent, 111);
}

static void a_static_local_persists_on_the_device(void) {
  int tickets[3];
  for (int i = 0; i < 3; i++) {
#pragma omp target map(from : tickets[i : 1])
    tickets[i] = next_ticket();
  }
  CHECK_INTS(tickets, 41, 42, 43);
  CHECK_EQ(next_ticket(), 41);
}

static void a_global_pointer_is_attached(void) {
  int values[3] = {5, 6, 7}, seen = 0;
  window = values;
#pragma omp target data map(to : window[0 : 3])
  {
    values[2] = -1;
#pragma omp target map(from : seen)
    seen = through_window(2);
  }
  CHECK_EQ(seen, 7);
  CHECK(window == values && !is_mapped(values));
  window = NULL;
}

static void a_link_variable_exists_only_while_mapped(void) {
  for (int round = 0; round < 3; round++) {
    int sum = 0;
    CHECK(!is_mapped(linked));
    linked[0] = 100 * round;
#pragma omp target map(to : linked) map(from : sum)
    {
      linked[3] += 1;
      sum = sum_of_linked();
    }
    CHECK_EQ(sum, 100 * round + 10);
    CHECK_EQ(linked[3], 4);
  }
}

static void a_section_of_a_link_variable(void) {
#pragma omp target data map(tofrom : linked_part[4 : 2])
  {
#pragma omp target map(tofrom : linked_part[4 : 2])
    linked_part[5] = 55;
    CHECK_EQ(linked_part[5], 0);
  }
  CHECK_INTS(linked_part, 0, 0, 0, 0, 0, 55, 0, 0);
}

static void a_function_pointer_reaches_the_device_version(void) {
  int (*const functions[3])(int) = {doubled, squared, doubled};
  int results[3];
  for (int i = 0; i < 3; i++) {
    int (*function)(int) = functions[i];
#pragma omp target map(from : results[i : 1])
    results[i] = function(5 + i);
  }
  CHECK_INTS(results, 10, 36, 14);
}

MAIN(
    CASE(a_global_starts_from_its_initializer),
    CASE(part_of_a_global_is_updated),
    CASE(a_global_is_never_unmapped),
    CASE(a_static_local_persists_on_the_device),
    CASE(a_global_pointer_is_attached),
    CASE(a_link_variable_exists_only_while_mapped),
    CASE(a_section_of_a_link_variable),
    CASE(a_function_pointer_reaches_the_device_version),
)
