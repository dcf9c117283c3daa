// Pointers inside mapped data: the device's copy must point at the device's data, and the
// host's must never be overwritten.
#include "check.h"

struct vector {
  int length;
  int *data;
};

static void a_member_pointer_is_attached(void) {
  int data[3] = {1, 2, 3};
  struct vector vector = {3, data};
#pragma omp target map(tofrom : vector) map(to : vector.data[0 : 3])
  {
    vector.length = vector.data[1] + vector.data[2];
    vector.data[0] = -1;
  }
  CHECK(vector.data == data);
  CHECK_EQ(vector.length, 5);
  CHECK_INTS(data, 1, 2, 3);
  CHECK(!is_mapped(&vector) && !is_mapped(data));
}

static void an_attached_section_keeps_its_indices(void) {
  int data[6] = {0, 1, 2, 3, 4, 5};
  struct vector vector = {6, data};
#pragma omp target data map(to : vector) map(tofrom : vector.data[3 : 2])
  {
#pragma omp target
    vector.data[4] += vector.data[3];
    CHECK_EQ(data[4], 4);
  }
  CHECK_INTS(data, 0, 1, 2, 3, 7, 5);
}

static void the_target_may_be_mapped_later(void) {
  int data[2] = {1, 2};
  struct vector vector = {2, data};
#pragma omp target enter data map(to : vector)
#pragma omp target enter data map(to : vector.data[0 : 2])
#pragma omp target
  vector.data[1] = vector.length * 10;
  CHECK_EQ(data[1], 2);
#pragma omp target exit data map(from : vector.data[0 : 2])
#pragma omp target exit data map(from : vector)
  CHECK_INTS(data, 1, 20);
  CHECK(vector.data == data);
  CHECK(!is_mapped(&vector) && !is_mapped(data));
}

static void the_target_may_be_mapped_earlier(void) {
  int data[2] = {1, 2};
  struct vector vector = {2, data};
#pragma omp target data map(tofrom : data)
  {
#pragma omp target map(to : vector, vector.data[0 : 2])
    vector.data[0] += vector.length;
    CHECK_EQ(data[0], 1);
  }
  CHECK_INTS(data, 3, 2);
}

static void updates_leave_both_pointers_alone(void) {
  int data[2] = {1, 2};
  struct vector vector = {1, data};
#pragma omp target data map(to : vector) map(tofrom : vector.data[0 : 2])
  {
    vector.length = 2;
#pragma omp target update to(vector)
#pragma omp target
    vector.data[1] = 10 * vector.length++;
#pragma omp target update from(vector)
    CHECK(vector.data == data);
    CHECK_EQ(vector.length, 3);
    CHECK_EQ(data[1], 2);
  }
  CHECK_INTS(data, 1, 20);
}

static void a_pointer_is_attached_again_to_a_new_target(void) {
  int buffers[2][2] = {{1, 2}, {3, 4}};
  struct vector vector = {2, NULL};
#pragma omp target data map(to : vector)
  for (int i = 0; i < 2; i++) {
    vector.data = buffers[i];
#pragma omp target data map(tofrom : vector.data[0 : 2])
    {
#pragma omp target
      vector.data[0] += vector.data[1];
      CHECK_EQ(buffers[i][0], 2 * i + 1);
    }
  }
  CHECK_INTS(buffers[0], 3, 2);
  CHECK_INTS(buffers[1], 7, 4);
}

static void a_chain_of_two_pointers(void) {
  int data[2] = {1, 2};
  struct vector vector = {2, data};
  struct {
    int total;
    struct vector *vector;
  } owner = {0, &vector};
#pragma omp target enter data map(to : owner, owner.vector[0 : 1])
#pragma omp target enter data map(to : vector.data[0 : 2])
  data[0] = vector.length = -1;
#pragma omp target
  for (int i = 0; i < owner.vector->length; i++)
    owner.total += owner.vector->data[i];
#pragma omp target exit data map(release : vector.data[0 : 2])
#pragma omp target exit data map(from : owner, owner.vector[0 : 1])
  CHECK_EQ(owner.total, 3);
  CHECK(owner.vector == &vector && vector.data == data);
}

static void an_array_of_structs_with_pointers(void) {
  int rows[3][2] = {{1, 2}, {3, 4}, {5, 6}}, total = 0;
  struct vector vectors[3] = {{2, rows[0]}, {1, rows[1]}, {2, rows[2]}};
#pragma omp target enter data map(to : vectors)
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : vectors[i].data[0 : 2])
  }
  memset(rows, 0, sizeof rows);
#pragma omp target map(tofrom : total)
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < vectors[i].length; j++)
      total += vectors[i].data[j];
  for (int i = 0; i < 3; i++) {
#pragma omp target exit data map(release : vectors[i].data[0 : 2])
  }
#pragma omp target exit data map(from : vectors)
  CHECK_EQ(total, 17);
  for (int i = 0; i < 3; i++)
    CHECK(vectors[i].data == rows[i] && !is_mapped(rows[i]));
}

static void a_pointer_that_is_not_attached_is_plain_data(void) {
  int data[1] = {0};
  struct vector vector = {1, data};
  uintptr_t seen = 0;
#pragma omp target map(to : vector) map(from : seen)
  seen = (uintptr_t)vector.data;
  CHECK(seen == (uintptr_t)data);
}

MAIN(
    CASE(a_member_pointer_is_attached),
    CASE(an_attached_section_keeps_its_indices),
    CASE(the_target_may_be_mapped_later),
    CASE(the_target_may_be_mapped_earlier),
    CASE(updates_leave_both_pointers_alone),
    CASE(a_pointer_is_attached_again_to_a_new_target),
    CASE(a_chain_of_two_pointers),
    CASE(an_array_of_structs_with_pointers),
    CASE(a_pointer_that_is_not_attached_is_plain_data),
)
