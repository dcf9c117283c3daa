// Structs mapped whole and member by member.
#include "check.h"

struct record {
  int first;
  int values[4];
  int last;
};

static void a_whole_struct(void) {
  struct record in = {1, {2, 3, 4, 5}, 6}, out = {0};
#pragma omp target map(to : in) map(from : out)
  {
    in.last += in.values[3];
    out = in;
  }
  CHECK_EQ(in.last, 6);
  CHECK_EQ(out.last, 11);
  CHECK_INTS(out.values, 2, 3, 4, 5);
}

static void each_member_has_its_own_direction(void) {
  struct record record = {1, {2, 3, 4, 5}, 6};
#pragma omp target map(to : record.first) map(tofrom : record.values[1 : 2]) map(from : record.last)
  {
    record.last = record.first + record.values[1];
    record.values[2] *= 10;
    record.first = -1;
  }
  CHECK_EQ(record.first, 1);
  CHECK_INTS(record.values, 2, 3, 40, 5);
  CHECK_EQ(record.last, 4);
  CHECK(!is_mapped(&record.first) && !is_mapped(&record.last));
}

static void members_between_mapped_ones_are_not_copied(void) {
  struct record record = {1, {2, 3, 4, 5}, 6};
#pragma omp target data map(tofrom : record.first, record.last)
  {
    count_from(20, record.values, 4);
    record.first = record.last = -1;
  }
  CHECK_EQ(record.first, 1);
  CHECK_INTS(record.values, 20, 21, 22, 23);
  CHECK_EQ(record.last, 6);
}

static void members_share_their_parents_count(void) {
  struct record record = {1, {0}, 6};
#pragma omp target enter data map(to : record.first, record.last)
  record.first = -1;
#pragma omp target map(tofrom : record.first, record.last)
  record.last += record.first;
  CHECK_EQ(record.last, 6);
#pragma omp target exit data map(from : record.first, record.last)
  CHECK_EQ(record.first, 1);
  CHECK_EQ(record.last, 7);
  CHECK(!is_mapped(&record));
}

static void members_of_a_mapped_struct_are_updated(void) {
  struct record record = {1, {2, 3, 4, 5}, 6};
#pragma omp target data map(tofrom : record)
  {
    record = (struct record){10, {20, 30, 40, 50}, 60};
#pragma omp target update to(record.first, record.values[2 : 1])
  }
  CHECK_EQ(record.first, 10);
  CHECK_INTS(record.values, 2, 3, 40, 5);
  CHECK_EQ(record.last, 6);
}

static void members_are_deleted_together(void) {
  struct record record = {1, {0}, 6};
#pragma omp target enter data map(to : record.first, record.last)
#pragma omp target enter data map(to : record.first, record.last)
#pragma omp target exit data map(delete : record.first, record.last)
  CHECK(!is_mapped(&record.first) && !is_mapped(&record.last));
}

static void members_stay_aligned(void) {
  struct {
    int skipped, small;
    double wide;
  } mixed = {1, 2, 0.5};
  uintptr_t address = 1;
#pragma omp target map(to : mixed.small) map(tofrom : mixed.wide) map(from : address)
  {
    mixed.wide += mixed.small;
    address = (uintptr_t)&mixed.wide;
  }
  CHECK_EQ(address % _Alignof(double), 0);
  CHECK(mixed.wide == 2.5);
}

static void nested_members_through_a_pointer(void) {
  struct pair {
    struct record left, right;
  } pair = {{1, {0}, 2}, {3, {0}, 4}}, *pointer = &pair;
#pragma omp target map(to : pointer->left.last) map(tofrom : pointer -> right.first)
  {
    pointer->right.first += pointer->left.last;
    pointer->left.last = -1;
  }
  CHECK_EQ(pair.left.last, 2);
  CHECK_EQ(pair.right.first, 5);
}

static void part_of_an_array_of_structs(void) {
  struct record records[4] = {{.first = 0}, {.first = 1}, {.first = 2}, {.first = 3}};
#pragma omp target map(tofrom : records[1 : 2])
  for (int i = 1; i < 3; i++)
    records[i].last = records[i].first * 7;
  for (int i = 0; i < 4; i++)
    CHECK_EQ(records[i].last, i == 1 || i == 2 ? 7 * i : 0);
}

MAIN(
    CASE(a_whole_struct),
    CASE(each_member_has_its_own_direction),
    CASE(members_between_mapped_ones_are_not_copied),
    CASE(members_share_their_parents_count),
    CASE(members_of_a_mapped_struct_are_updated),
    CASE(members_are_deleted_together),
    CASE(members_stay_aligned),
    CASE(nested_members_through_a_pointer),
    CASE(part_of_an_array_of_structs),
)
