// One target construct at a time: map types, implicit rules, sections and arguments.
#include "check.h"

static void each_map_type_copies_its_own_way(void) {
  int in = 1, out = 2, both = 3, scratch = 4;
#pragma omp target map(to : in) map(from : out) map(tofrom : both) map(alloc : scratch)
  {
    scratch = in + both;
    out = scratch * 10;
    both = scratch * 100;
    in = -1;
  }
  CHECK_EQ(in, 1);
  CHECK_EQ(out, 40);
  CHECK_EQ(both, 400);
  CHECK_EQ(scratch, 4);
  CHECK(!is_mapped(&in) && !is_mapped(&out) && !is_mapped(&both) && !is_mapped(&scratch));
}

static void implicit_arrays_come_back_and_scalars_do_not(void) {
  int scalar = 5, array[3] = {1, 2, 3};
#pragma omp target
  {
    array[1] = scalar;
    scalar = -1;
  }
  CHECK_EQ(scalar, 5);
  CHECK_INTS(array, 1, 5, 3);
}

static void defaultmap_swaps_the_implicit_rules(void) {
  int scalar = 5, array[3] = {1, 2, 3};
#pragma omp target defaultmap(tofrom : scalar) defaultmap(to : aggregate)
  {
    scalar += array[2];
    array[2] = -1;
  }
  CHECK_EQ(scalar, 8);
  CHECK_INTS(array, 1, 2, 3);
}

static void a_section_keeps_its_indices(void) {
  int array[6] = {0, 1, 2, 3, 4, 5}, other[6] = {0, 1, 2, 3, 4, 5};
  int *pointer = other;
#pragma omp target map(tofrom : array[2 : 3]) map(from : pointer[4 : 2])
  {
    pointer[4] = array[2] + 40;
    pointer[5] = array[3] + 50;
    array[4] = -4;
  }
  CHECK_INTS(array, 0, 1, 2, 3, -4, 5);
  CHECK_INTS(other, 0, 1, 2, 3, 42, 53);
}

static void rows_of_a_variable_length_array(void) {
  volatile int three = 3;
  int columns = three, grid[4][columns];
  for (int row = 0; row < 4; row++)
    count_from(10 * row, grid[row], columns);
#pragma omp target map(tofrom : grid[1 : 2][0 : columns])
  for (int column = 0; column < columns; column++)
    grid[2][column] += grid[1][column];
  CHECK_INTS(grid[1], 10, 11, 12);
  CHECK_INTS(grid[2], 30, 32, 34);
  CHECK_INTS(grid[3], 30, 31, 32);
}

static void an_empty_section_maps_nothing(void) {
  int array[2] = {1, 2}, *pointer = array, *nothing = NULL, stayed_null = 0;
#pragma omp target data map(to : pointer[0 : 0])
  CHECK(!is_mapped(array));
#pragma omp target map(nothing[0 : 0]) map(from : stayed_null)
  stayed_null = nothing == NULL;
  CHECK(stayed_null);
}

static void read_only_data_is_never_written(void) {
  static const int primes[4] = {2, 3, 5, 7};
  const char *text = "abc";
  int sum = 0;
#pragma omp target map(to : primes, text[0 : 4]) map(tofrom : sum)
  for (int i = 0; i < 4; i++)
    sum += primes[i] * text[i];
  CHECK_EQ(sum, 2 * 'a' + 3 * 'b' + 5 * 'c');
}

static void a_large_odd_sized_buffer(void) {
  const int size = (5 << 20) + 3;
  unsigned char *bytes = malloc(size);
  for (int i = 0; i < size; i++)
    bytes[i] = i % 251;
#pragma omp target map(tofrom : bytes[1 : size - 2])
  for (int i = 1; i < size - 1; i++)
    bytes[i] += 1;
  int wrong = 0;
  for (int i = 0; i < size; i++)
    wrong += bytes[i] != i % 251 + (i > 0 && i < size - 1);
  CHECK_EQ(wrong, 0);
  free(bytes);
}

static void a_region_with_no_arguments(void) {
#pragma omp target
  if (omp_is_initial_device()) __builtin_trap();
}

static void the_host_runs_a_region_only_when_asked(void) {
  for (int offload = 0; offload < 2; offload++) {
    int on_host = -1, copy = 0;
#pragma omp target if (offload) map(from : on_host) map(to : copy)
    {
      on_host = omp_is_initial_device();
      copy = 1;
    }
    CHECK_EQ(on_host, !offload);
    CHECK_EQ(copy, !offload);
  }
  int on_host = -1;
#pragma omp target device(omp_get_initial_device()) map(from : on_host)
  on_host = omp_is_initial_device();
  CHECK_EQ(on_host, 1);
}

MAIN(
    CASE(each_map_type_copies_its_own_way),
    CASE(implicit_arrays_come_back_and_scalars_do_not),
    CASE(defaultmap_swaps_the_implicit_rules),
    CASE(a_section_keeps_its_indices),
    CASE(rows_of_a_variable_length_array),
    CASE(an_empty_section_maps_nothing),
    CASE(read_only_data_is_never_written),
    CASE(a_large_odd_sized_buffer),
    CASE(a_region_with_no_arguments),
    CASE(the_host_runs_a_region_only_when_asked),
)
