/* The other routines of libomptarget. openmp/_routines.py answers those that are forwarded. */
#include "standin.h"

/* libomp looks for the first name globally, and for the second in the libraries after itself. */
int __tgt_get_num_devices(void) { return device_count(); }
int omp_get_num_devices(void) { return device_count(); }
int omp_get_initial_device(void) { return device_count(); }
int omp_get_device_num(void) { return device_count(); }

void llvm_omp_target_unlock_mem(void *host, int device) {
  if (host && !runtime_has_closed()) FORWARD(WORD(host), device);
}

void *llvm_omp_target_lock_mem(void *host, size_t size, int device) {
  return POINTER(FORWARD(WORD(host), size, device));
}

/* Only GPU code has dynamic group memory. */
void *llvm_omp_target_dynamic_shared_alloc(void) { return NULL; }

const char *omp_get_uid_from_device(int device) { return POINTER(FORWARD(device)); }
int omp_get_device_from_uid(const char *uid) { return FORWARD(WORD(uid)); }

void __tgt_set_info_flag(uint32_t flags) { FORWARD(flags); }
int __tgt_print_device_info(int64_t device) { return FORWARD(device); }
void ompx_dump_mapping_tables(void) { forward(__func__, CALLER, NULL, 0); }

/* The runtime starts on first use and closes at exit, whatever the program asks. */
void __tgt_rtl_init(void) {}
void __tgt_rtl_deinit(void) {}
void __tgt_init_all_rtls(void) {}

/* Programs may look this up. No construct is ever replayed. */
long pyoffload_replay_count(void) { return 0; }
