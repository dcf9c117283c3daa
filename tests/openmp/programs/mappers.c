// User-defined mappers: default and named, nested and over arrays, one construct at a time.
#include "check.h"
#include "mappers.h"

static void the_clause_limits_the_mappers_direction(void) {
  int data[2] = {1, 2}, sum = 0;
  static vector v;
  v = (vector){2, data};
#pragma omp target map(to : v) map(from : sum)
  sum = v.data[0] += v.data[1];
  CHECK_EQ(sum, 3);
  CHECK_INTS(data, 1, 2);
}

static void a_named_mapper_limits_the_clauses_direction(void) {
  int data[2] = {1, 2}, sum = 0;
  static vector v;
  v = (vector){2, data};
#pragma omp target map(mapper(read_only), tofrom : v) map(from : sum)
  sum = v.data[0] += v.data[1];
  CHECK_EQ(sum, 3);
  CHECK_INTS(data, 1, 2);
}

static void the_mapper_runs_for_each_array_element(void) {
  enum { ROWS = 40 };
  int data[ROWS][3];
  static vector rows[ROWS];
  for (int row = 0; row < ROWS; row++) {
    count_from(row, data[row], 3);
    rows[row] = (vector){1 + row % 3, data[row]};
  }
#pragma omp target map(tofrom : rows[0 : ROWS])
  for (int row = 0; row < ROWS; row++)
    for (int i = 0; i < rows[row].length; i++)
      rows[row].data[i] += 100;
  for (int row = 0; row < ROWS; row++) {
    CHECK(rows[row].data == data[row]);
    CHECK(!is_mapped(data[row]));
    for (int i = 0; i < 3; i++)
      CHECK_EQ(data[row][i], row + i + (i <= row % 3 ? 100 : 0));
  }
}

static void an_empty_vector_maps_no_data(void) {
  static vector empty = {0, NULL};
  int stayed_null = 0;
#pragma omp target map(tofrom : empty) map(from : stayed_null)
  stayed_null = empty.data == NULL;
  CHECK(stayed_null && empty.data == NULL);
}

static void a_mapper_calls_other_mappers(void) {
  int input[2] = {1, 2}, output[2] = {0, 0};
  static job work;
  work = (job){0, {2, input}, {2, output}};
#pragma omp target map(tofrom : work)
  for (int i = 0; i < work.input.length; i++)
    work.output.data[i] = work.input.data[i] + 10 * ++work.calls;
  CHECK_EQ(work.calls, 2);
  CHECK_INTS(output, 11, 22);
  CHECK(work.input.data == input && work.output.data == output);
  CHECK(!is_mapped(input) && !is_mapped(output));
}

MAIN(
    CASE(the_clause_limits_the_mappers_direction),
    CASE(a_named_mapper_limits_the_clauses_direction),
    CASE(the_mapper_runs_for_each_array_element),
    CASE(an_empty_vector_maps_no_data),
    CASE(a_mapper_calls_other_mappers),
)
