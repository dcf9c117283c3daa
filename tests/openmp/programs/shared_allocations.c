// needs: shared-allocations
// Memory from LLVM's shared allocator has one address that both host and device can use.
#include "check.h"

// LLVM exports these, but omp.h does not declare them.
void *llvm_omp_target_alloc_shared(size_t size, int device);
void llvm_omp_target_free_shared(void *memory, int device);

static void check_both_sides_see(int *shared) {
  count_from(1, shared, 3);
#pragma omp target is_device_ptr(shared)
  shared[0] = shared[1] * shared[2];
  CHECK_INTS(shared, 6, 2, 3);
}

static void the_routine_gives_shared_memory(void) {
  int *shared = llvm_omp_target_alloc_shared(3 * sizeof(int), omp_get_default_device());
  check_both_sides_see(shared);
  llvm_omp_target_free_shared(shared, omp_get_default_device());
}

static void omp_alloc_gives_shared_memory(void) {
  int *shared = omp_alloc(3 * sizeof(int), llvm_omp_target_shared_mem_alloc);
  check_both_sides_see(shared);
  omp_free(shared, llvm_omp_target_shared_mem_alloc);
}

MAIN(
    CASE(the_routine_gives_shared_memory),
    CASE(omp_alloc_gives_shared_memory),
)
