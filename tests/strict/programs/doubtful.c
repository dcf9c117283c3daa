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

static void working_copy(void) {
  double *sums = filled(N, 1), total = 0;
#pragma omp target map(to : sums[0 : N]) map(from : total)
  for (int i = 1; i < N; i++)
    total = sums[i] += sums[i - 1];
  show(total / sums[5]);
}

static void no_copy_by_default(void) {
  double values[N] = {0};
#pragma omp target defaultmap(to)
  values[1] = 2;
  show(values[1]);
}

static void every_other_sent(void) {
  double *values = filled(N, 1), seen;
#pragma omp target data map(to : values[0 : N])
  {
    values[0] = values[1] = 2;
#pragma omp target update to(values[0 : 4 : 2])
#pragma omp target map(from : seen)
    seen = values[0] + values[1];
  }
  show(seen);
}

static void every_other_fetched(void) {
  double *values = filled(N, 1);
#pragma omp target enter data map(to : values[0 : N])
#pragma omp target
  values[0] = values[1] = 2;
#pragma omp target update from(values[0 : 4 : 2])
  show(values[0] + values[1]);
}

static void show_second(const double *values) { show(values[1]); }

// The first read may be meant. The second, on the same line, is a bug.
static void warned_then_wrong(void) {
  double *values = filled(N, 1), last;
#pragma omp target map(to : values[0 : N]) map(from : last)
  last = values[1] = 2;
  show_second(values);
#pragma omp target data map(to : values[0 : N])
  {
#pragma omp target
    values[1] = last;
    show_second(values);
  }
}

MAIN(SCENE(shared_memory_probe), SCENE(halo_corner), SCENE(host_copy_freed_early),
     SCENE(long_allocation), SCENE(working_copy), SCENE(no_copy_by_default),
     SCENE(every_other_sent), SCENE(every_other_fetched), SCENE(warned_then_wrong))
