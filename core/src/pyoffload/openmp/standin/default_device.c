/* The default device, which is libomp's except under `pyoffload run --bind local-rank`.
   OMP_DEFAULT_DEVICE cannot do that job: libomp reads it before the devices can be counted. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static const char *const RANK_VARIABLES[] = {
    "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",          "FLUX_TASK_LOCAL_ID",        "SLURM_LOCALID",
};

static long local_rank;
static atomic_bool program_chose_zero;

static void read_local_rank(void) {
  if (!getenv("PYOFFLOAD_RUN_BIND")) return;
  for (size_t i = 0; i < LENGTH(RANK_VARIABLES); i++) {
    char *text = getenv(RANK_VARIABLES[i]), *end;
    if (!text) continue;
    local_rank = strtol(text, &end, 10);
    if (end == text || *end || local_rank < 0)
      die("--bind local-rank found %s=%s, which is not a rank; correct or unset it",
          RANK_VARIABLES[i], text);
    return;
  }
  pyoffload_warn(
      "--bind local-rank found no local rank (such as %s or SLURM_LOCALID), so the default "
      "device is 0; start the program with mpirun or srun",
      RANK_VARIABLES[0]);
}

int pyoffload_default_device(void) {
  static int (*_Atomic ask_libomp)(void);
  static pthread_once_t rank_read = PTHREAD_ONCE_INIT;
  if (!ask_libomp) ask_libomp = libomp_function("omp_get_default_device");
  int device = ask_libomp ? ask_libomp() : 0;
  if (device != 0 || program_chose_zero || !registry_was_used()) return device;
  pthread_once(&rank_read, read_local_rank);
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
