// Reference counts, and the modifiers that bend them: always, delete, present and ompx_hold.
#include "check.h"

static void only_the_first_entry_and_last_exit_copy(void) {
  int value = 1;
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : value)
    value = 2;
  }
  for (int i = 0; i < 3; i++) {
    CHECK(is_mapped(&value));
    CHECK_EQ(value, 2);
#pragma omp target exit data map(from : value)
  }
  CHECK(!is_mapped(&value));
  CHECK_EQ(value, 1);
}

static void delete_drops_every_reference(void) {
  int value = 1;
#pragma omp target enter data map(to : value)
#pragma omp target enter data map(to : value)
  value = 2;
#pragma omp target exit data map(delete : value)
  CHECK(!is_mapped(&value));
#pragma omp target data map(to : value)
  CHECK_EQ(on_device(&value), 2);
}

static void a_data_region_survives_a_delete_inside_it(void) {
  int value = 1;
#pragma omp target data map(tofrom : value)
  {
    value = 2;
#pragma omp target exit data map(delete : value)
  }
  CHECK_EQ(value, 2);
}

static void a_section_counts_against_the_whole(void) {
  int values[4] = {0, 1, 2, 3};
#pragma omp target enter data map(to : values)
#pragma omp target enter data map(to : values[1 : 2])
  count_from(10, values, 4);
#pragma omp target exit data map(from : values)
  CHECK_INTS(values, 10, 11, 12, 13);
#pragma omp target exit data map(from : values[1 : 2])
  CHECK_INTS(values, 10, 1, 2, 13);
  CHECK(!is_mapped(&values[0]) && !is_mapped(&values[3]));
}

static void touching_sections_are_separate_mappings(void) {
  int values[4] = {0, 1, 2, 3}, *low = values, *high = values + 2;
#pragma omp target enter data map(to : low[0 : 2])
#pragma omp target enter data map(to : high[0 : 2])
  count_from(10, values, 4);
#pragma omp target exit data map(from : low[0 : 2])
  CHECK(!is_mapped(&values[1]) && is_mapped(&values[2]));
  CHECK_INTS(values, 0, 1, 12, 13);
#pragma omp target exit data map(from : high[0 : 2])
  CHECK_INTS(values, 0, 1, 2, 3);
}

static void two_names_for_one_buffer_share_a_mapping(void) {
  int values[2] = {1, 2}, *first = values, *second = values;
#pragma omp target map(tofrom : first[0 : 2], second[0 : 2])
  {
    first[0] = 10;
    second[1] += second[0];
  }
  CHECK_INTS(values, 10, 12);
  CHECK(!is_mapped(values));
}

static void an_implicit_map_accepts_a_mapped_part(void) {
  int values[8] = {0};
#pragma omp target data map(tofrom : values[2 : 3])
  {
#pragma omp target
    values[3] = 33;
    CHECK_EQ(values[3], 0);
    CHECK(!is_mapped(&values[0]));
  }
  CHECK_INTS(values, 0, 0, 0, 33, 0, 0, 0, 0);
}

static void always_copies_whatever_the_count(void) {
  int in = 1, out = 2;
#pragma omp target data map(to : in, out)
  {
    in = 10;
#pragma omp target map(always, to : in) map(always, from : out)
    out = in + 1;
    CHECK_EQ(out, 11);

    in = 20;
#pragma omp target enter data map(always, to : in)
    in = 30;
#pragma omp target exit data map(always, from : in)
    CHECK_EQ(in, 20);
    CHECK(is_mapped(&in));
  }
}

static void present_accepts_mapped_data(void) {
  int values[3] = {1, 2, 3};
#pragma omp target enter data map(to : values)
  values[0] = 10;
#pragma omp target update to(present : values[0 : 1])
#pragma omp target map(present, tofrom : values[0 : 2])
  values[1] += values[0];
#pragma omp target defaultmap(present : aggregate)
  values[2] += values[1];
  CHECK_INTS(values, 10, 2, 3);
#pragma omp target exit data map(present, from : values)
  CHECK_INTS(values, 10, 12, 15);
}

static void a_hold_outlasts_release_and_delete(void) {
  int value = 1;
#pragma omp target data map(ompx_hold, tofrom : value)
  {
    value = 2;
#pragma omp target exit data map(from : value)
#pragma omp target exit data map(delete : value)
    CHECK(is_mapped(&value));
    CHECK_EQ(value, 2);
  }
  CHECK(!is_mapped(&value));
  CHECK_EQ(value, 1);
}

static void an_ordinary_reference_outlasts_a_hold(void) {
  int value = 1;
#pragma omp target data map(ompx_hold, tofrom : value)
  {
    value = 2;
#pragma omp target enter data map(to : value)
  }
  CHECK_EQ(value, 2);
#pragma omp target exit data map(from : value)
  CHECK_EQ(value, 1);
  CHECK(!is_mapped(&value));
}

MAIN(
    CASE(only_the_first_entry_and_last_exit_copy),
    CASE(delete_drops_every_reference),
    CASE(a_data_region_survives_a_delete_inside_it),
    CASE(a_section_counts_against_the_whole),
    CASE(touching_sections_are_separate_mappings),
    CASE(two_names_for_one_buffer_share_a_mapping),
    CASE(an_implicit_map_accepts_a_mapped_part),
    CASE(always_copies_whatever_the_count),
    CASE(present_accepts_mapped_data),
    CASE(a_hold_outlasts_release_and_delete),
    CASE(an_ordinary_reference_outlasts_a_hold),
)
