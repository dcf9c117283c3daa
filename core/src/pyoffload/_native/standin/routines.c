/* The OpenMP API routines that belong to libomptarget. openmp/_routines.py answers them. */
#include "standin.h"

#include <stdlib.h>

/* Memory for the host's own device number comes from the program's allocator. */
void *pyoffload_malloc(size_t size) { return malloc(size); }
void pyoffload_free(void *address) { free(address); }

/* libomp looks for the first name globally, and for the second in the libraries after itself. */
int __tgt_get_num_devices(void) { return device_count(); }
int omp_get_num_devices(void) { return device_count(); }
int omp_get_initial_device(void) { return device_count(); }
int omp_get_device_num(void) { return device_count(); }

void *omp_target_alloc(size_t size, int device) { return POINTER(FORWARD(size, device)); }
void *llvm_omp_target_alloc_device(size_t size, int device) {
  return POINTER(FORWARD(size, device));
}
void *llvm_omp_target_alloc_host(size_t size, int device) { return POINTER(FORWARD(size, device)); }
void *llvm_omp_target_alloc_shared(size_t size, int device) {
  return POINTER(FORWARD(size, device));
}

/* Closing the runtime has already released whatever a late destructor gives back. */
#define RELEASE(symbol, request)                                                                   \
  void symbol(void *address, int device) {                                                         \
    if (address && !runtime_has_closed())                                                          \
      FORWARD_AS(request, WORD(address), device);                                                  \
  }

RELEASE(omp_target_free, "omp_target_free")
RELEASE(llvm_omp_target_free_device, "omp_target_free")
RELEASE(llvm_omp_target_free_host, "omp_target_free")
RELEASE(llvm_omp_target_free_shared, "omp_target_free")
RELEASE(llvm_omp_target_unlock_mem, "llvm_omp_target_unlock_mem")

void *llvm_omp_target_lock_mem(void *host, size_t size, int device) {
  return POINTER(FORWARD(WORD(host), size, device));
}

/* Only GPU code has dynamic group memory. */
void *llvm_omp_target_dynamic_shared_alloc(void) { return NULL; }

int omp_target_is_present(const void *host, int device) { return FORWARD(WORD(host), device); }

int omp_target_is_accessible(const void *host, size_t size, int device) {
  return FORWARD(WORD(host), size, device);
}

void *omp_get_mapped_ptr(const void *host, int device) {
  return POINTER(FORWARD(WORD(host), device));
}

int omp_target_associate_ptr(const void *host, const void *address, size_t size, size_t offset,
                             int device) {
  return FORWARD(WORD(host), WORD(address), size, offset, device);
}

int omp_target_disassociate_ptr(const void *host, int device) {
  return runtime_has_closed() ? 0 : FORWARD(WORD(host), device);
}

#define COPY_PARAMETERS                                                                            \
  void *target, const void *source, size_t size, size_t target_offset, size_t source_offset,       \
      int target_device, int source_device
#define FORWARD_COPY                                                                               \
  FORWARD_AS("omp_target_memcpy", WORD(target), WORD(source), size, target_offset, source_offset,  \
             target_device, source_device)

int omp_target_memcpy(COPY_PARAMETERS) { return FORWARD_COPY; }

int omp_target_memcpy_async(COPY_PARAMETERS, int depobj_count, void **depobjs) {
  wait_for_depobjs(depobj_count, depobjs);
  return FORWARD_COPY;
}

#define RECT_PARAMETERS                                                                            \
  void *target, const void *source, size_t element_size, int rank, const size_t *volume,           \
      const size_t *target_offsets, const size_t *source_offsets, const size_t *target_shape,      \
      const size_t *source_shape, int target_device, int source_device
#define FORWARD_RECT                                                                               \
  FORWARD_AS("omp_target_memcpy_rect", WORD(target), WORD(source), element_size, rank,             \
             WORD(volume), WORD(target_offsets), WORD(source_offsets), WORD(target_shape),         \
             WORD(source_shape), target_device, source_device)

int omp_target_memcpy_rect(RECT_PARAMETERS) { return FORWARD_RECT; }

int omp_target_memcpy_rect_async(RECT_PARAMETERS, int depobj_count, void **depobjs) {
  wait_for_depobjs(depobj_count, depobjs);
  return FORWARD_RECT;
}

void *omp_target_memset(void *target, int value, size_t size, int device) {
  return POINTER(FORWARD(WORD(target), value, size, device));
}

void *omp_target_memset_async(void *target, int value, size_t size, int device, int depobj_count,
                              void **depobjs) {
  wait_for_depobjs(depobj_count, depobjs);
  return POINTER(FORWARD_AS("omp_target_memset", WORD(target), value, size, device));
}

const char *omp_get_uid_from_device(int device) { return POINTER(FORWARD(device)); }
int omp_get_device_from_uid(const char *uid) { return FORWARD(WORD(uid)); }

void __tgt_set_info_flag(uint32_t flags) { FORWARD(flags); }
int __tgt_print_device_info(int64_t device) { return FORWARD(device); }
void ompx_dump_mapping_tables(void) { forward(__func__, __builtin_return_address(0), NULL, 0); }

/* The runtime starts on first use and closes at exit, whatever the program asks. */
void __tgt_rtl_init(void) {}
void __tgt_rtl_deinit(void) {}
void __tgt_init_all_rtls(void) {}
