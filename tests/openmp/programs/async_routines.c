// The omp_target_*_async routines, ordered by taskwait and by dependence objects.
#include "check.h"

#include <unistd.h>

#define HOST omp_get_initial_device()
#define DEVICE omp_get_default_device()

// Stores 1, 2, ... in the device's copy, late enough that a routine which does not wait shows.
static void count_slowly_on_device(int *values, int length) {
#pragma omp target nowait map(present, alloc : values[0 : length]) depend(out : values[0])
  {
    usleep(30000);
    for (int i = 0; i < length; i++)
      values[i] = i + 1;
  }
}

static void taskwait_completes_a_copy(void) {
  int source[3] = {1, 2, 3}, target[3] = {0};
#pragma omp target data map(tofrom : target)
  {
    CHECK_EQ(omp_target_memcpy_async(omp_get_mapped_ptr(target, DEVICE), source, 2 * sizeof(int), 0,
                                     sizeof(int), DEVICE, HOST, 0, NULL),
             0);
#pragma omp taskwait
    CHECK_INTS(target, 0, 0, 0);
  }
  CHECK_INTS(target, 2, 3, 0);
}

static void a_copy_waits_for_each_dependence(void) {
  int values[4] = {0}, result[4] = {0};
  omp_depend_t halves[2];
#pragma omp depobj(halves[0]) depend(in : values[0])
#pragma omp depobj(halves[1]) depend(in : values[2])
#pragma omp target data map(to : values)
  {
    count_slowly_on_device(&values[0], 2);
    count_slowly_on_device(&values[2], 2);
    CHECK_EQ(omp_target_memcpy_async(result, omp_get_mapped_ptr(values, DEVICE), sizeof values, 0,
                                     0, HOST, DEVICE, 2, halves),
             0);
#pragma omp taskwait
  }
#pragma omp depobj(halves[0]) destroy
#pragma omp depobj(halves[1]) destroy
  CHECK_INTS(result, 1, 2, 1, 2);
  CHECK_INTS(values, 0, 0, 0, 0);
}

static void a_kernel_waits_for_a_copy(void) {
  int source = 21, target = 0;
  omp_depend_t written;
#pragma omp depobj(written) depend(out : target)
#pragma omp target data map(tofrom : target)
  {
    CHECK_EQ(omp_target_memcpy_async(omp_get_mapped_ptr(&target, DEVICE), &source, sizeof(int), 0,
                                     0, DEVICE, HOST, 1, &written),
             0);
#pragma omp target nowait map(alloc : target) depend(inout : target)
    target *= 2;
#pragma omp taskwait
  }
#pragma omp depobj(written) destroy
  CHECK_EQ(target, 42);
}

static void a_rectangle_waits_for_a_kernel(void) {
  int grid[9] = {0}, corner[4] = {0};
  const size_t grid_shape[] = {3, 3}, corner_shape[] = {2, 2};
  const size_t start[] = {1, 1}, origin[] = {0, 0};
  omp_depend_t read;
#pragma omp depobj(read) depend(in : grid[0])
#pragma omp target data map(to : grid)
  {
    count_slowly_on_device(grid, 9);
    CHECK_EQ(omp_target_memcpy_rect_async(corner, omp_get_mapped_ptr(grid, DEVICE), sizeof(int), 2,
                                          corner_shape, origin, start, corner_shape, grid_shape,
                                          HOST, DEVICE, 1, &read),
             0);
#pragma omp taskwait
  }
#pragma omp depobj(read) destroy
  CHECK_INTS(corner, 5, 6, 8, 9);
  CHECK(omp_target_memcpy_rect_async(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, HOST, DEVICE,
                                     0, NULL) >= 3);
}

static void a_memset_waits_for_a_kernel(void) {
  int values[3] = {0};
  omp_depend_t written;
#pragma omp depobj(written) depend(inout : values[0])
#pragma omp target data map(tofrom : values)
  {
    void *middle = omp_get_mapped_ptr(&values[1], DEVICE);
    count_slowly_on_device(values, 3);
    CHECK(omp_target_memset_async(middle, 0xff, sizeof(int), DEVICE, 1, &written) == middle);
#pragma omp taskwait
  }
#pragma omp depobj(written) destroy
  CHECK_INTS(values, 1, -1, 3);
}

MAIN(
    CASE(taskwait_completes_a_copy),
    CASE(a_copy_waits_for_each_dependence),
    CASE(a_kernel_waits_for_a_copy),
    CASE(a_rectangle_waits_for_a_kernel),
    CASE(a_memset_waits_for_a_kernel),
)
