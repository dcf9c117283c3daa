// Data that outlives a kernel: target data, enter, exit, update, and device addresses.
#include "check.h"

static void data_stays_on_the_device_between_kernels(void) {
  int values[3] = {1, 2, 3};
#pragma omp target data map(tofrom : values)
  {
    for (int pass = 0; pass < 3; pass++) {
#pragma omp target map(tofrom : values)
      for (int i = 0; i < 3; i++)
        values[i] *= 2;
    }
    CHECK_INTS(values, 1, 2, 3);
  }
  CHECK_INTS(values, 8, 16, 24);
}

static void enter_and_exit_bracket_a_mapping(void) {
  int input[2] = {1, 2}, output[2] = {0, 0};
#pragma omp target enter data map(to : input) map(alloc : output)
  input[0] = -1;
#pragma omp target
  for (int i = 0; i < 2; i++)
    output[i] = input[i] + 10;
  CHECK_INTS(output, 0, 0);
#pragma omp target exit data map(release : input) map(from : output)
  CHECK_INTS(input, -1, 2);
  CHECK_INTS(output, 11, 12);
  CHECK(!is_mapped(input) && !is_mapped(output));
}

static void update_moves_only_the_named_section(void) {
  int values[6] = {0, 1, 2, 3, 4, 5};
#pragma omp target data map(to : values)
  {
    count_from(10, values, 6);
#pragma omp target update to(values[1 : 2])
    count_from(20, values, 6);
#pragma omp target update from(values[2 : 3])
  }
  CHECK_INTS(values, 20, 21, 12, 3, 4, 25);
}

static void one_update_moves_both_ways(void) {
  int up = 1, down = 2;
#pragma omp target data map(to : up, down)
  {
    up = 10;
    down = 20;
#pragma omp target update to(up) from(down)
    CHECK_EQ(on_device(&up), 10);
    CHECK_EQ(down, 2);
  }
}

static void absent_data_is_ignored_by_update_and_exit(void) {
  int value = 7;
#pragma omp target update to(value)
#pragma omp target update from(value)
#pragma omp target exit data map(from : value)
#pragma omp target exit data map(delete : value)
  CHECK_EQ(value, 7);
  CHECK(!is_mapped(&value));
}

static void data_constructs_do_nothing_for_the_host(void) {
  int value = 1, host = omp_get_initial_device();
#pragma omp target enter data map(to : value) if (0)
#pragma omp target enter data map(to : value) device(host)
  CHECK(!is_mapped(&value));
  value = 2;
#pragma omp target update from(value) device(host)
#pragma omp target exit data map(from : value) device(host)
  CHECK_EQ(value, 2);
}

static void a_pointer_into_mapped_data_is_translated(void) {
  int values[5] = {0, 1, 2, 3, 4}, *middle = &values[2];
#pragma omp target data map(tofrom : values)
  {
#pragma omp target
    middle[-1] = middle[2];
    CHECK_EQ(values[1], 1);
  }
  CHECK_INTS(values, 0, 4, 2, 3, 4);
}

static void the_base_of_a_mapped_section_is_translated(void) {
  int values[8] = {0}, *base = values;
#pragma omp target data map(tofrom : base[4 : 2])
  {
#pragma omp target
    base[5] = 55;
    CHECK_EQ(values[5], 0);
  }
  CHECK_EQ(values[5], 55);
}

static void use_device_ptr_gives_the_device_address(void) {
  int values[3] = {1, 2, 3}, *pointer = values;
#pragma omp target data map(tofrom : pointer[0 : 3]) use_device_ptr(pointer)
  {
    CHECK(pointer != values);
    CHECK(pointer == omp_get_mapped_ptr(values, omp_get_default_device()));
#pragma omp target is_device_ptr(pointer)
    pointer[1] = 20;
  }
  CHECK(pointer == values);
  CHECK_INTS(values, 1, 20, 3);
}

static void use_device_addr_renames_the_variable(void) {
  int values[3] = {1, 2, 3}, *host = values;
#pragma omp target data map(tofrom : values)
  {
#pragma omp target data use_device_addr(values)
    {
      CHECK(&values[0] != host);
#pragma omp target has_device_addr(values)
      values[2] += values[0];
    }
    CHECK_EQ(values[2], 3);
  }
  CHECK_INTS(values, 1, 2, 4);
}

MAIN(
    CASE(data_stays_on_the_device_between_kernels),
    CASE(enter_and_exit_bracket_a_mapping),
    CASE(update_moves_only_the_named_section),
    CASE(one_update_moves_both_ways),
    CASE(absent_data_is_ignored_by_update_and_exit),
    CASE(data_constructs_do_nothing_for_the_host),
    CASE(a_pointer_into_mapped_data_is_translated),
    CASE(the_base_of_a_mapped_section_is_translated),
    CASE(use_device_ptr_gives_the_device_address),
    CASE(use_device_addr_renames_the_variable),
)
