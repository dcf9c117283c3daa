// needs: unified-shared-memory
// Under unified shared memory kernels use the host's memory, unless `close` asks for a copy.
#pragma omp requires unified_shared_memory
#include "check.h"

int shared_count = 1, linked_count = 1;
#pragma omp declare target to(shared_count) link(linked_count)

static void a_kernel_follows_unmapped_pointers(void) {
  struct node {
    int value;
    struct node *next;
  } last = {3, NULL}, middle = {2, &last}, first = {1, &middle}, *head = &first;
#pragma omp target
  for (struct node *node = head; node; node = node->next)
    node->value *= omp_is_initial_device() ? -1 : 10;
  CHECK(first.value == 10 && middle.value == 20 && last.value == 30);
}

static void a_map_makes_no_copy(void) {
  int value = 1;
  uintptr_t address = 0;
#pragma omp target map(to : value) map(from : address)
  {
    value = 2;
    address = (uintptr_t)&value;
  }
  CHECK_EQ(value, 2);
  CHECK(address == (uintptr_t)&value);
}

static void data_constructs_leave_shared_data_alone(void) {
  int values[2] = {1, 2};
#pragma omp target enter data map(to : values)
  values[0] = 10;
#pragma omp target update from(values)
#pragma omp target exit data map(from : values)
  CHECK_INTS(values, 10, 2);
}

static void close_makes_a_copy_that_later_maps_find(void) {
  int values[2] = {1, 2};
#pragma omp target enter data map(close, to : values)
  values[0] = -1;
#pragma omp target map(tofrom : values)
  values[1] += values[0];
  CHECK_INTS(values, -1, 2);
#pragma omp target exit data map(from : values)
  CHECK_INTS(values, 1, 3);
}

static void a_close_struct_points_at_shared_data(void) {
  int data[2] = {1, 2};
  struct {
    int amount;
    int *data;
  } job = {5, data};
#pragma omp target map(close, to : job)
  job.data[1] += job.amount++;
  CHECK_INTS(data, 1, 7);
  CHECK_EQ(job.amount, 5);
}

static void a_global_needs_no_update(void) {
  shared_count = 20;
#pragma omp target
  shared_count += 2;
  CHECK_EQ(shared_count, 22);
}

static void a_link_variable_needs_no_copy(void) {
  linked_count = 30;
#pragma omp target map(to : linked_count)
  linked_count += 3;
  CHECK_EQ(linked_count, 33);
}

MAIN(
    CASE(a_kernel_follows_unmapped_pointers),
    CASE(a_map_makes_no_copy),
    CASE(data_constructs_leave_shared_data_alone),
    CASE(close_makes_a_copy_that_later_maps_find),
    CASE(a_close_struct_points_at_shared_data),
    CASE(a_global_needs_no_update),
    CASE(a_link_variable_needs_no_copy),
)
