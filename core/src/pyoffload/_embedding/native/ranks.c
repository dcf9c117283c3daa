/* The MPI rank's number on its node, under `pyoffload run --bind local-rank`. */
#include "embedding.h"

#include <pthread.h>
#include <stdlib.h>

static const char *const RANK_VARIABLES[] = {
    "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",          "FLUX_TASK_LOCAL_ID",        "SLURM_LOCALID",
};

static long local_rank;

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

long pyoffload_local_rank(void) {
  static pthread_once_t read = PTHREAD_ONCE_INIT;
  pthread_once(&read, read_local_rank);
  return local_rank;
}
