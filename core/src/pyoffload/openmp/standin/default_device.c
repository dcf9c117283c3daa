/* The default device, which is libomp's except under `pyoffload run --bind local-rank`.
   OMP_DEFAULT_DEVICE cannot do that job: libomp reads it before the devices can be counted. */
#include "standin.h"

#include <stdatomic.h>

static atomic_bool program_chose_zero;

int pyoffload_default_device(void) {
  static int (*_Atomic ask_libomp)(void);
  if (!ask_libomp) ask_libomp = libomp_function("omp_get_default_device");
  int device = ask_libomp ? ask_libomp() : 0;
  if (device != 0 || program_chose_zero || !registry_was_used()) return device;
  const long local_rank = pyoffload_local_rank();
  int count = local_rank ? device_count() : 0;
  return count ? local_rank % count : 0;
}

int64_t resolve_device(int64_t device) {
  return device == -1 ? pyoffload_default_device() : device;
}

int omp_get_default_device(void) { return pyoffload_default_device(); }

void omp_set_default_device(int device) {
  void (*tell_libomp)(int) = libomp_function("omp_set_default_device");
  if (device == 0) program_chose_zero = true;
  if (tell_libomp) tell_libomp(device);
}
