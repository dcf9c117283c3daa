// needs: several-devices
// Each device has its own memory, mapping table and globals. Two devices are enough.
#include "check.h"

int visits = 10;
#pragma omp declare target(visits)

static void the_host_is_numbered_after_the_devices(void) {
  CHECK(omp_get_num_devices() >= 2);
  CHECK_EQ(omp_get_initial_device(), omp_get_num_devices());
  CHECK_EQ(omp_get_device_num(), omp_get_initial_device());
}

static void one_variable_has_a_copy_on_each_device(void) {
  int value = 1;
#pragma omp target enter data map(to : value) device(0)
  CHECK(!omp_target_is_present(&value, 1));
  value = 100;
#pragma omp target enter data map(to : value) device(1)
  for (int round = 0; round < 20; round++) {
#pragma omp target map(tofrom : value) device(round % 2)
    value += round;
  }
#pragma omp target exit data map(from : value) device(0)
  CHECK_EQ(value, 91);
  CHECK(omp_target_is_present(&value, 1));
#pragma omp target exit data map(from : value) device(1)
  CHECK_EQ(value, 200);
}

static void each_device_has_its_own_globals(void) {
  for (int device = 0; device < omp_get_num_devices(); device++) {
#pragma omp target device(device)
    visits += device + 1;
  }
  CHECK_EQ(visits, 10);
  for (int device = 0; device < omp_get_num_devices(); device++) {
#pragma omp target update from(visits) device(device)
    CHECK_EQ(visits, 11 + device);
  }
}

static void the_default_device_is_read_at_every_construct(void) {
  int original = omp_get_default_device(), marks[2] = {50, 60}, mark;
  for (int device = 0; device < 2; device++) {
    mark = marks[device];
#pragma omp target enter data map(to : mark) device(device)
  }
  for (int round = 0; round < 20; round++) {
    int device = round / 5 % 2;
    omp_set_default_device(device);
    CHECK_EQ(on_device(&mark), marks[device]);
  }
#pragma omp parallel for num_threads(2)
  for (int device = 0; device < 2; device++) {
    omp_set_default_device(device);
    CHECK_EQ(on_device(&mark), marks[device]);
#pragma omp target exit data map(release : mark)
  }
  CHECK(!omp_target_is_present(&mark, 0) && !omp_target_is_present(&mark, 1));
  omp_set_default_device(original);
}

static void data_moves_from_device_to_device(void) {
  int source[4] = {1, 2, 3, 4}, target[4] = {0};
  const size_t shape[] = {2, 2}, column[] = {2, 1}, right[] = {0, 1};
#pragma omp target data map(to : source) device(0)
#pragma omp target data map(tofrom : target) device(1)
  {
    void *from = omp_get_mapped_ptr(source, 0), *to = omp_get_mapped_ptr(target, 1);
    memset(source, 0, sizeof source);
    CHECK_EQ(omp_target_memcpy(to, from, sizeof(int), 0, 2 * sizeof(int), 1, 0), 0);
    CHECK_EQ(
        omp_target_memcpy_rect(to, from, sizeof(int), 2, column, right, right, shape, shape, 1, 0),
        0);
  }
  CHECK_INTS(target, 3, 2, 0, 4);
}

static void work_is_split_over_all_devices(void) {
  enum { SHARE = 100 };
  int devices = omp_get_num_devices(), *values = calloc(devices * SHARE, sizeof(int));
  for (int device = 0; device < devices; device++) {
    int start = device * SHARE;
#pragma omp target nowait device(device) map(from : values[start : SHARE])
    for (int i = start; i < start + SHARE; i++)
      values[i] = 2 * i + 1;
  }
#pragma omp taskwait
  for (int i = 0; i < devices * SHARE; i++)
    CHECK_EQ(values[i], 2 * i + 1);
  free(values);
}

MAIN(
    CASE(the_host_is_numbered_after_the_devices),
    CASE(one_variable_has_a_copy_on_each_device),
    CASE(each_device_has_its_own_globals),
    CASE(the_default_device_is_read_at_every_construct),
    CASE(data_moves_from_device_to_device),
    CASE(work_is_split_over_all_devices),
)
