/* OpenMP's target constructs as GCC builds them. */
#include "scenes.h"

#include <omp.h>

enum { N = 256 };

int counter = 5;
#pragma omp declare target to(counter)

__attribute__((noinline)) static int next_count(void) { return ++counter; }
#pragma omp declare target to(next_count)

static void declared(void) {
  counter = -1;
  for (int device = 0; device < 2; device++) {
    int seen;
#pragma omp target map(from : seen) device(device)
    seen = next_count();
    EXPECT(seen == 6 && counter == -1);
  }
#pragma omp target update from(counter)
  EXPECT(counter == 6);
}

#ifdef LINKED /* With a link variable, every construct goes through Python. */
int linked[N];
#pragma omp declare target link(linked)
__attribute__((noinline)) static void double_linked(int i) { linked[i] *= 2; }
#pragma omp declare target to(double_linked)
static void links(void) {
  linked[8] = 3;
#pragma omp target data map(tofrom : linked)
  {
#pragma omp target map(linked)
    {
      linked[8] += 1;
      double_linked(8);
      linked[8] += 1;
    }
    EXPECT(linked[8] == 3);
  }
  EXPECT(linked[8] == 9);
}
#else
static void links(void) {}
#endif

static void where(void) {
  for (int device = 0; device <= omp_get_num_devices(); device++) {
    int initial = 0, numbers = 0;
#pragma omp target parallel num_threads(3) reduction(+ : initial, numbers) device(device)
    initial += omp_is_initial_device(), numbers += omp_get_device_num();
    EXPECT(initial == 3 * (device == omp_get_initial_device()) && numbers == 3 * device);
  }
  EXPECT(omp_get_num_devices() == 4 && omp_is_initial_device());
}

static void teams(void) {
  int items[8] = {0}, limit, level;
#pragma omp target teams num_teams(8) thread_limit(2) map(items, limit)
#pragma omp parallel num_threads(5)
  {
#pragma omp atomic
    items[omp_get_team_num()]++;
    limit = omp_get_thread_limit();
  }
  EXPECT(items[0] == 2 && items[7] == 2 && limit == 2);
  EXPECT(omp_get_num_teams() == 1 && omp_get_thread_limit() > 2);
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp target map(from : level)
  level = omp_get_level();
  EXPECT(level == 0);
}

static void tasks(void) {
  int values[N] = {0};
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out : values) shared(values)
    values[9] = 1;
#pragma omp target enter data map(to : values) depend(inout : values) nowait
#pragma omp target map(values) depend(inout : values) nowait
    values[9] += 10;
#pragma omp target exit data map(from : values) depend(inout : values) nowait
  }
  EXPECT(values[9] == 11);
}

static void routines(void) {
  int values[N] = {1}, back = 0;
  int *first = omp_target_alloc(sizeof values, 0), *second = omp_target_alloc(sizeof values, 0);
  omp_target_memcpy(first, values, sizeof values, 0, 0, 0, omp_get_initial_device());
  omp_target_memcpy(second, first, sizeof values, 0, 0, 0, 0);
  omp_target_associate_ptr(values, second, sizeof values, 0, 0);
#pragma omp target map(values)
  values[0]++;
  omp_target_memcpy(&back, second, sizeof back, 0, 0, omp_get_initial_device(), 0);
  EXPECT(back == 2 && values[0] == 1);
  omp_target_disassociate_ptr(values, 0);
  omp_target_free(first, 0), omp_target_free(second, 0);
}

/* Whichever way GCC orders the clauses, a pointer into the array comes before the array. */
static void aliases(void) {
  int values[N] = {0}, *volatile first = values, *before = first, *after = first + 1;
#pragma omp target map(before[ : 0]) map(values) map(after[ : 0])
  values[0] = 1, values[1] = before == after;
  EXPECT(values[0] == 1);
}

static void short_section(void) {
  int *values = calloc(2 * N, sizeof *values);
#pragma omp target teams distribute parallel for map(values[0 : N])
  for (int i = 0; i < 2 * N; i++)
    values[i] = 1; // overruns
  free(values);
}

PLAY(SCENE(declared), SCENE(links), SCENE(where), SCENE(teams), SCENE(tasks), SCENE(routines),
     SCENE(aliases), SCENE(short_section))
