// Each MPI rank offloads, and says which device it used.
#include "scenes.h"

// Declared here, so that the test needs only Open MPI's runtime packages.
int MPI_Init(int *, char ***), MPI_Finalize(void);

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
#pragma omp target data map(to : argc)
  for (int device = 0; device < omp_get_num_devices(); device++)
    if (omp_target_is_present(&argc, device))
      printf("%s on %s %d\n", getenv("OMPI_COMM_WORLD_RANK"), where(), device);
  MPI_Finalize();
}
