// With -DLIBRARY, a stand-in for MPI that has no hooks. Otherwise, a program that receives from it.
#include <string.h>

int MPI_Sendrecv(const void *sent, int count, void *type, int to, int tag, void *received, int room,
                 void *its_type, int from, int its_tag, void *group, int *status);

#ifdef LIBRARY
int MPI_Sendrecv(const void *sent, int count, void *type, int to, int tag, void *received, int room,
                 void *its_type, int from, int its_tag, void *group, int *status) {
  memcpy(received, sent, count * sizeof(double));
  *status = to + tag + room + from + its_tag;
  return type || its_type || group;
}
#else
#include "scenes.h"

// The halo gets the values that it had before, which no checksum can show.
static void halo_received(void) {
  double *halo = filled(N, 1), *neighbour = filled(N, 1);
  int status;
#pragma omp target data map(to : halo[0 : N])
  {
#pragma omp target
    halo[0] = 2;
    show(MPI_Sendrecv(neighbour, N, NULL, 1, 2, halo, N, NULL, 3, 4, NULL, &status));
    show(halo[0] + status);
#pragma omp target update to(halo[0 : N])
  }
}

MAIN(SCENE(halo_received))
#endif
