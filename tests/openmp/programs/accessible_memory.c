// needs: unified-shared-memory
// llvm-fails: 22: omp_target_is_accessible denies host memory
// needs-clang: 22
// Under unified shared memory all of the host's memory is accessible.
#pragma omp requires unified_shared_memory
#include "check.h"

static void heap_and_stack_are_accessible(void) {
  int on_stack = 0, *on_heap = malloc(64);
  CHECK(omp_target_is_accessible(&on_stack, sizeof on_stack, omp_get_default_device()));
  CHECK(omp_target_is_accessible(on_heap, 64, omp_get_default_device()));
  free(on_heap);
}

static void the_host_can_access_its_own_memory(void) {
  int value = 0;
  CHECK(omp_target_is_accessible(&value, sizeof value, omp_get_initial_device()));
}

MAIN(
    CASE(heap_and_stack_are_accessible),
    CASE(the_host_can_access_its_own_memory),
)
