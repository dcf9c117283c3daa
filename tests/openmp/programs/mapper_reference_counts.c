// llvm-fails: 22 19: it never counts references to a struct that has a mapper, nor removes it
// A struct with a mapper is counted and removed like any other.
#include "check.h"
#include "mappers.h"

static void a_region_leaves_nothing_mapped(void) {
  int data[2] = {1, 2};
  static vector v;
  v = (vector){2, data};
#pragma omp target map(tofrom : v)
  v.data[0] += v.length;
  CHECK_INTS(data, 3, 2);
  CHECK(!is_mapped(&v) && !is_mapped(data));
}

static void an_array_leaves_nothing_mapped(void) {
  int data[2] = {1, 2};
  static vector rows[2];
  for (int i = 0; i < 2; i++)
    rows[i] = (vector){1, &data[i]};
#pragma omp target enter data map(to : rows[0 : 2])
#pragma omp target exit data map(from : rows[0 : 2])
  CHECK(!is_mapped(&rows[0]) && !is_mapped(&rows[1]));
#pragma omp target enter data map(to : rows[0 : 2])
#pragma omp target enter data map(to : rows[0 : 2])
#pragma omp target exit data map(delete : rows[0 : 2])
  CHECK(!is_mapped(&rows[0]) && !is_mapped(&data[0]) && !is_mapped(&data[1]));
}

static void an_inner_region_copies_no_member(void) {
  int data[2] = {1, 2};
  static vector v;
  v = (vector){2, data};
#pragma omp target data map(tofrom : v)
  {
#pragma omp target map(tofrom : v)
    v.length = 1;
    CHECK_EQ(v.length, 2);
  }
  CHECK_EQ(v.length, 1);
  CHECK(!is_mapped(&v));
}

static void one_call_site_maps_changing_vectors(void) {
  int data[2][4] = {{0}};
  static vector v;
  for (int round = 0; round < 24; round++) {
    v = (vector){1 + round / 6, data[round / 3 % 2]};
#pragma omp target map(tofrom : v)
    v.data[v.length - 1] += v.length;
  }
  CHECK_INTS(data[0], 3, 6, 9, 12);
  CHECK_INTS(data[1], 3, 6, 9, 12);
}

MAIN(
    CASE(a_region_leaves_nothing_mapped),
    CASE(an_array_leaves_nothing_mapped),
    CASE(an_inner_region_copies_no_member),
    CASE(one_call_site_maps_changing_vectors),
)
