// The omp_target_* routines that finish before they return, and LLVM's allocators.
#include "check.h"

// LLVM exports these, but omp.h does not declare them.
void *llvm_omp_target_alloc_device(size_t size, int device);
void *llvm_omp_target_alloc_host(size_t size, int device);
void llvm_omp_target_free_device(void *memory, int device);
void llvm_omp_target_free_host(void *memory, int device);

#define HOST omp_get_initial_device()
#define DEVICE omp_get_default_device()
#define INTS(count) ((count) * sizeof(int))

static void a_kernel_uses_allocated_memory(void) {
  int values[3] = {1, 2, 3}, *buffer = omp_target_alloc(INTS(3), DEVICE);
  CHECK_EQ(omp_target_memcpy(buffer, values, INTS(3), 0, 0, DEVICE, HOST), 0);
#pragma omp target is_device_ptr(buffer)
  buffer[0] = buffer[1] + buffer[2];
  CHECK_EQ(omp_target_memcpy(values, buffer, INTS(3), 0, 0, HOST, DEVICE), 0);
  CHECK_INTS(values, 5, 2, 3);
  omp_target_free(buffer, DEVICE);
}

static void copies_honour_offsets_in_every_direction(void) {
  int source[4] = {1, 2, 3, 4}, result[4] = {0};
  int *first = omp_target_alloc(INTS(4), DEVICE), *second = omp_target_alloc(INTS(4), DEVICE);
  int *staging = omp_target_alloc(INTS(4), HOST);
  CHECK_EQ(omp_target_memcpy(first, source, INTS(2), INTS(1), INTS(2), DEVICE, HOST), 0);
  CHECK_EQ(omp_target_memcpy(second, first, INTS(2), INTS(2), INTS(1), DEVICE, DEVICE), 0);
  CHECK_EQ(omp_target_memcpy(staging, second + 1, INTS(2), 0, INTS(1), HOST, DEVICE), 0);
  CHECK_EQ(omp_target_memcpy(result, staging, INTS(2), INTS(1), 0, HOST, HOST), 0);
  CHECK_INTS(staging, 3, 4);
  CHECK_INTS(result, 0, 3, 4, 0);
  omp_target_free(first, DEVICE);
  omp_target_free(second, DEVICE);
  omp_target_free(staging, HOST);
}

static void nothing_is_allocated_or_freed_for_nothing(void) {
  CHECK(omp_target_alloc(0, DEVICE) == NULL);
  omp_target_free(NULL, DEVICE);
}

static void memset_fills_only_its_range(void) {
  unsigned char bytes[6] = {1, 2, 3, 4, 5, 6};
#pragma omp target data map(tofrom : bytes)
  {
    void *start = omp_get_mapped_ptr(&bytes[1], DEVICE);
    CHECK(omp_target_memset(start, 0xab, 3, DEVICE) == start);
    CHECK_EQ(bytes[1], 2);
  }
  CHECK(omp_target_memset(&bytes[5], 0, 1, HOST) == &bytes[5]);
  CHECK_INTS(bytes, 1, 0xab, 0xab, 0xab, 5, 0);
}

static void a_rectangle_moves_between_different_shapes(void) {
  int source[3][4] = {{0, 1, 2, 3}, {10, 11, 12, 13}, {20, 21, 22, 23}}, target[3][3] = {{0}};
  const size_t volume[] = {2, 2}, source_shape[] = {3, 4}, target_shape[] = {3, 3};
  const size_t source_corner[] = {1, 2}, target_corner[] = {0, 1};
#pragma omp target data map(tofrom : target)
  CHECK_EQ(omp_target_memcpy_rect(omp_get_mapped_ptr(target, DEVICE), source, sizeof(int), 2,
                                  volume, target_corner, source_corner, target_shape, source_shape,
                                  DEVICE, HOST),
           0);
  CHECK_INTS(target[0], 0, 12, 13);
  CHECK_INTS(target[1], 0, 22, 23);
  CHECK_INTS(target[2], 0, 0, 0);
}

static void a_box_comes_out_of_a_cube(void) {
  int cube[3 * 4 * 5], box[2 * 1 * 3] = {0};
  const size_t cube_shape[] = {3, 4, 5}, box_shape[] = {2, 1, 3};
  const size_t corner[] = {1, 2, 1}, origin[] = {0, 0, 0};
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, HOST, DEVICE) >= 3);
  count_from(0, cube, LENGTH(cube));
#pragma omp target data map(to : cube)
  {
    memset(cube, 0, sizeof cube);
    CHECK_EQ(omp_target_memcpy_rect(box, omp_get_mapped_ptr(cube, DEVICE), sizeof(int), 3,
                                    box_shape, origin, corner, box_shape, cube_shape, HOST, DEVICE),
             0);
  }
  CHECK_INTS(box, 31, 32, 33, 51, 52, 53);
}

static void presence_ends_at_the_edges_of_a_section(void) {
  char bytes[8] = {0};
#pragma omp target data map(to : bytes[2 : 4])
  {
    char *start = omp_get_mapped_ptr(&bytes[2], DEVICE);
    CHECK(start != NULL && start != &bytes[2]);
    for (int i = 0; i < 8; i++) {
      int inside = i >= 2 && i < 6;
      CHECK_EQ(omp_target_is_present(&bytes[i], DEVICE) != 0, inside);
      CHECK(omp_get_mapped_ptr(&bytes[i], DEVICE) == (inside ? start + (i - 2) : NULL));
    }
  }
  CHECK(omp_get_mapped_ptr(&bytes[2], DEVICE) == NULL);
  CHECK(omp_get_mapped_ptr(bytes, HOST) == bytes);
  CHECK(omp_target_is_present(bytes, HOST));
}

static void an_association_lasts_until_it_is_undone(void) {
  int values[2] = {1, 2}, result[2] = {0}, *buffer = omp_target_alloc(INTS(4), DEVICE);
  CHECK_EQ(omp_target_associate_ptr(values, buffer, INTS(2), INTS(2), DEVICE), 0);
  CHECK_EQ(omp_target_associate_ptr(values, buffer, INTS(2), INTS(2), DEVICE), 0);
  CHECK(omp_get_mapped_ptr(values, DEVICE) == buffer + 2);
#pragma omp target update to(values)
#pragma omp target map(tofrom : values)
  values[1] += 40;
#pragma omp target exit data map(delete : values)
  CHECK(is_mapped(values));
  CHECK_INTS(values, 1, 2);

  CHECK_EQ(omp_target_disassociate_ptr(values, DEVICE), 0);
  CHECK(!is_mapped(values));
  CHECK_EQ(omp_target_memcpy(result, buffer, INTS(2), 0, INTS(2), HOST, DEVICE), 0);
  CHECK_INTS(result, 1, 42);
  omp_target_free(buffer, DEVICE);
}

static void llvm_host_and_device_allocations(void) {
  int *pinned = llvm_omp_target_alloc_host(INTS(2), DEVICE);
  int *buffer = llvm_omp_target_alloc_device(INTS(2), DEVICE);
  count_from(1, pinned, 2);
#pragma omp target map(to : pinned[0 : 2]) is_device_ptr(buffer)
  for (int i = 0; i < 2; i++)
    buffer[i] = pinned[i] * 10;
  CHECK_EQ(omp_target_memcpy(pinned, buffer, INTS(2), 0, 0, HOST, DEVICE), 0);
  CHECK_INTS(pinned, 10, 20);
  llvm_omp_target_free_device(buffer, DEVICE);
  llvm_omp_target_free_host(pinned, DEVICE);
}

static void omp_alloc_reaches_the_device_allocator(void) {
  int result = 0, *buffer = omp_alloc(INTS(1), llvm_omp_target_device_mem_alloc);
#pragma omp target is_device_ptr(buffer)
  *buffer = 77;
  CHECK_EQ(omp_target_memcpy(&result, buffer, INTS(1), 0, 0, HOST, DEVICE), 0);
  CHECK_EQ(result, 77);
  omp_free(buffer, llvm_omp_target_device_mem_alloc);
}

MAIN(
    CASE(a_kernel_uses_allocated_memory),
    CASE(copies_honour_offsets_in_every_direction),
    CASE(nothing_is_allocated_or_freed_for_nothing),
    CASE(memset_fills_only_its_range),
    CASE(a_rectangle_moves_between_different_shapes),
    CASE(a_box_comes_out_of_a_cube),
    CASE(presence_ends_at_the_edges_of_a_section),
    CASE(an_association_lasts_until_it_is_undone),
    CASE(llvm_host_and_device_allocations),
    CASE(omp_alloc_reaches_the_device_allocator),
)
