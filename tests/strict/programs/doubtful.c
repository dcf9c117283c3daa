// What may be a bug or may be meant, and so must be a warning.
#include "scenes.h"

static void shared_memory_probe(void) {
  int is_shared = 0;
#pragma omp target map(to : is_shared)
  is_shared = 1;
  show(is_shared);
}

static void halo_corner(void) {
  double *field = filled(N, 0), seen;
#pragma omp target data map(alloc : field[0 : N])
  {
#pragma omp target
    for (int i = 1; i < N - 1; i++)
      field[i] = 1;
#pragma omp target map(from : seen)
    field[0] = field[N - 1], seen = field[1];
  }
  show(seen);
}

static void host_copy_freed_early(void) {
  double *table = filled(N, 1), seen;
#pragma omp target enter data map(to : table[0 : N])
  free(table);
  show(filled(N, 2)[0]);
#pragma omp target map(from : seen)
  seen = table[100];
  show(seen);
}

static void long_allocation(void) {
  double *scratch = filled(1, 0), seen;
#pragma omp target data map(alloc : scratch[0 : 4])
#pragma omp target map(from : seen)
  seen = scratch[3] = 2;
  show(seen);
}

MAIN(SCENE(shared_memory_probe), SCENE(halo_corner), SCENE(host_copy_freed_early),
     SCENE(long_allocation))
