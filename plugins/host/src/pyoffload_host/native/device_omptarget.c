/* What takes libomptarget's place in a strict device's process, which has no devices of its own. */
#include <stdio.h>
#include <stdlib.h>

/* The parent writes the application's count here, so kernels see what they would in process. */
int pyoffload_device_count;

int __tgt_get_num_devices(void) { return pyoffload_device_count; }
int omp_get_num_devices(void) { return pyoffload_device_count; }
int omp_get_initial_device(void) { return pyoffload_device_count; }
int omp_get_device_num(void) { return pyoffload_device_count; }
void *llvm_omp_target_dynamic_shared_alloc(void) { return NULL; }

/* A library that an image depends on may hold target regions of its own. */
void __tgt_register_lib(void) {}
void __tgt_unregister_lib(void) {}
void __tgt_register_requires(void) {}

static void refuse(const char *routine) {
  fprintf(stderr, "pyoffload: a kernel called %s, which only the host can call\n", routine);
  abort();
}

/* An image can name these without calling them. libomp must not find the llvm_omp_target_
 * allocators, which it would use on a kernel's behalf. */
#define HOST_ONLY(routine) \
  void routine(void) { refuse(#routine); }

HOST_ONLY(__tgt_interop_get)
HOST_ONLY(__tgt_interop_init)
HOST_ONLY(__tgt_interop_destroy)
HOST_ONLY(__tgt_interop_release)
HOST_ONLY(__tgt_interop_use)
HOST_ONLY(__tgt_mapper_num_components)
HOST_ONLY(__tgt_push_mapper_component)
HOST_ONLY(__tgt_target_data_begin_mapper)
HOST_ONLY(__tgt_target_data_begin_nowait_mapper)
HOST_ONLY(__tgt_target_data_end_mapper)
HOST_ONLY(__tgt_target_data_end_nowait_mapper)
HOST_ONLY(__tgt_target_data_update_mapper)
HOST_ONLY(__tgt_target_data_update_nowait_mapper)
HOST_ONLY(__tgt_target_kernel)
HOST_ONLY(omp_get_mapped_ptr)
HOST_ONLY(omp_target_alloc)
HOST_ONLY(omp_target_associate_ptr)
HOST_ONLY(omp_target_disassociate_ptr)
HOST_ONLY(omp_target_free)
HOST_ONLY(omp_target_is_accessible)
HOST_ONLY(omp_target_is_present)
HOST_ONLY(omp_target_memcpy)
HOST_ONLY(omp_target_memcpy_async)
HOST_ONLY(omp_target_memcpy_rect)
HOST_ONLY(omp_target_memcpy_rect_async)
HOST_ONLY(omp_target_memset)
HOST_ONLY(omp_target_memset_async)
