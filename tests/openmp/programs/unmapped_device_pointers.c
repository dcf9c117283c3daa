// llvm-fails: 19: use_device_ptr turns an unmapped pointer into null
// A pointer with no mapped target keeps its value.
#include "check.h"

static void a_kernel_receives_the_host_value(void) {
  int target = 0, *pointer = &target;
  uintptr_t seen = 0;
#pragma omp target map(from : seen)
  seen = (uintptr_t)pointer;
  CHECK(seen == (uintptr_t)&target);
}

static void use_device_ptr_leaves_an_unmapped_pointer_alone(void) {
  int value = 0, *pointer = &value;
#pragma omp target data use_device_ptr(pointer)
  CHECK(pointer == &value);
}

MAIN(
    CASE(a_kernel_receives_the_host_value),
    CASE(use_device_ptr_leaves_an_unmapped_pointer_alone),
)
