// llvm-fails: 19: mapping a struct again copies it over its attached pointer
// User-defined mappers on data that stays mapped across constructs.
#include "check.h"
#include "mappers.h"

static void the_default_mapper_copies_deeply(void) {
  int data[3] = {1, 2, 3};
  static vector v;
  v = (vector){3, data};
#pragma omp target data map(tofrom : v)
  {
#pragma omp target
    for (int i = 0; i < v.length; i++)
      v.data[i] *= 2;
    CHECK_INTS(data, 1, 2, 3);
  }
  CHECK_INTS(data, 2, 4, 6);
  CHECK(v.data == data);
  CHECK(!is_mapped(data));
}

static void enter_update_and_exit_use_the_mapper(void) {
  int data[2] = {1, 2};
  static vector v;
  v = (vector){2, data};
#pragma omp target enter data map(to : v)
  data[0] = 10;
#pragma omp target update to(v)
#pragma omp target
  v.data[1] += v.data[0];
  CHECK_INTS(data, 10, 2);
#pragma omp target update from(v)
  CHECK_INTS(data, 10, 12);
  CHECK(v.data == data);
#pragma omp target exit data map(delete : v)
  CHECK(!is_mapped(data));
}

static void nested_mappers_keep_data_resident(void) {
  int input[2] = {1, 2}, output[2] = {0, 0};
  static job work;
  work = (job){0, {2, input}, {2, output}};
#pragma omp target data map(tofrom : work)
  {
#pragma omp target map(tofrom : work)
    {
      for (int i = 0; i < work.input.length; i++)
        work.output.data[i] = work.input.data[i] + 10;
      work.calls++;
    }
    CHECK_INTS(output, 0, 0);
  }
  CHECK_EQ(work.calls, 1);
  CHECK_INTS(output, 11, 12);
  CHECK(work.input.data == input && work.output.data == output);
  CHECK(!is_mapped(input) && !is_mapped(output));
}

static void a_section_of_an_array_enters_and_exits(void) {
  int data[4] = {0, 1, 2, 3};
  static vector rows[4];
  for (int i = 0; i < 4; i++)
    rows[i] = (vector){1, &data[i]};
#pragma omp target enter data map(to : rows[1 : 2])
  CHECK(!is_mapped(&data[0]) && is_mapped(&data[1]) && !is_mapped(&data[3]));
#pragma omp target map(tofrom : rows[1 : 2])
  rows[2].data[0] += rows[1].data[0];
  CHECK_INTS(data, 0, 1, 2, 3);
#pragma omp target exit data map(from : rows[1 : 2])
  CHECK_INTS(data, 0, 1, 3, 3);
  CHECK(!is_mapped(&data[1]) && !is_mapped(&data[2]));
}

MAIN(
    CASE(the_default_mapper_copies_deeply),
    CASE(enter_update_and_exit_use_the_mapper),
    CASE(nested_mappers_keep_data_resident),
    CASE(a_section_of_an_array_enters_and_exits),
)
