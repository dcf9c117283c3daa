// Programs that go wrong. A `// <- name` comment marks the line that the message must give.
#include "scenes.h"
#include <stdint.h>

static int pressure[8];

static void absent_in_a_region(void) {
  puts("before");
#pragma omp target map(present, to : pressure[0 : 4]) // <- absent_in_a_region
  pressure[0] = 1;
  puts("after");
}

static void absent_in_an_update(void) {
#pragma omp target update from(present : pressure) // <- absent_in_an_update
}

static void absent_on_exit(void) {
#pragma omp target exit data map(present, from : pressure) // <- absent_on_exit
}

static void overlapping_sections(void) {
#pragma omp target enter data map(to : pressure[0 : 4])
#pragma omp target enter data map(to : pressure[2 : 6]) // <- overlapping_sections
}

static void too_large(void) {
  volatile size_t length = (size_t)1 << 58;
  int *pressure = calloc(1, sizeof *pressure);
#pragma omp target enter data map(alloc : pressure[0 : length]) // <- too_large
}

static void negative_length(void) {
  volatile long length = -4;
#pragma omp target enter data map(to : pressure[0 : length]) // <- negative_length
}

static void no_such_device(void) {
#pragma omp target device(77) // <- no_such_device
  pressure[0] = 1;
}

static void allocation_on_no_such_device(void) { omp_target_alloc(8, 77); }

static void free_twice(void) {
  void *memory = omp_target_alloc(8, 0);
  omp_target_free(memory, 0);
  omp_target_free(memory, 0);
}

static void failures_with_a_result(void) {
  void *memory = omp_target_alloc(64, 0);
  int host = omp_get_initial_device();
  printf("%d", omp_target_alloc((size_t)1 << 60, 0) == NULL);
  printf(" %d", omp_target_alloc(SIZE_MAX, 0) == NULL);
  printf(" %d", omp_target_memcpy(NULL, pressure, 4, 0, 0, 0, host) != 0);
  printf(" %d", omp_target_disassociate_ptr(pressure, 0) != 0);
  printf(" %d", omp_target_associate_ptr(pressure, memory, 8, 0, host) != 0);
  omp_target_associate_ptr(pressure, memory, 8, 0, 0);
  printf(" %d\n", omp_target_associate_ptr(pressure, memory, 8, 8, 0) != 0);
}

static void interop(void) {
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync : object)
}

int __tgt_target_kernel(void *, int64_t, int32_t, int32_t, void *, void *);
void __tgt_register_lib(void *);

static void newer_kernel_arguments(void) {
  uint32_t arguments[32] = {4};
  __tgt_target_kernel(NULL, -1, -1, 0, NULL, arguments);
}

static void unregistered_region(void) {
  uint32_t arguments[32] = {3};
  __tgt_target_kernel(NULL, -1, -1, 0, pressure, arguments);
}

static void newer_entries(void) {
  static uint64_t entry[7] = {0, 0x10002, 1, 1};
  static void *descriptor[] = {NULL, NULL, entry, entry + 7};
  __tgt_register_lib(descriptor);
  where();
}

static void endless_kernel(void) {
#pragma omp target // <- endless_kernel
  for (volatile int spin = 1; spin;) {
  }
}

MAIN(SCENE(absent_in_a_region), SCENE(absent_in_an_update), SCENE(absent_on_exit),
     SCENE(overlapping_sections), SCENE(too_large), SCENE(negative_length), SCENE(no_such_device),
     SCENE(allocation_on_no_such_device), SCENE(free_twice), SCENE(failures_with_a_result),
     SCENE(interop), SCENE(newer_kernel_arguments), SCENE(unregistered_region),
     SCENE(newer_entries), SCENE(endless_kernel))
