// needs-clang: 22
// Device identifiers, and locked host memory.
#include "check.h"

// Under their plain names these come from libomp, and only from version 22 on.
static void identifiers_lead_back_to_their_devices(void) {
  const char *(*uid_of)(int) = dlvsym(RTLD_DEFAULT, "omp_get_uid_from_device", "VERS1.0");
  int (*device_of)(const char *) = dlvsym(RTLD_DEFAULT, "omp_get_device_from_uid", "VERS1.0");
  for (int device = 0; device <= omp_get_num_devices(); device++)
    CHECK_EQ(device_of(uid_of(device)), device);
  CHECK_EQ(device_of("no such device"), omp_invalid_device);
}

void *llvm_omp_target_lock_mem(void *memory, size_t size, int device);
void llvm_omp_target_unlock_mem(void *memory, int device);

static void locked_memory_maps_as_any_other(void) {
  int values[2] = {1, 2};
  CHECK(llvm_omp_target_lock_mem(values, sizeof values, 0) != NULL);
#pragma omp target map(tofrom : values) device(0)
  values[0] += values[1];
  llvm_omp_target_unlock_mem(values, 0);
  CHECK_INTS(values, 3, 2);
}

MAIN(
    CASE(identifiers_lead_back_to_their_devices),
    CASE(locked_memory_maps_as_any_other),
)
