// Many host threads offloading at once. The first case also races to start the runtime.
#include "check.h"

#include <pthread.h>

enum { THREADS = 8, ROUNDS = 25 };

static void offload_own_data(int seed) {
  for (int round = 0; round < ROUNDS; round++) {
    int input[2] = {seed, round}, output = 0;
#pragma omp target map(to : input) map(from : output)
    {
      output = 1000 * input[0] + input[1];
      input[0] = -1;
    }
    CHECK_EQ(output, 1000 * seed + round);
    CHECK_EQ(input[0], seed);
  }
}

static void openmp_threads_map_their_own_data(void) {
#pragma omp parallel for num_threads(THREADS)
  for (int thread = 0; thread < THREADS; thread++)
    offload_own_data(thread);
}

static void *start_thread(void *seed) {
  offload_own_data(*(int *)seed);
  return NULL;
}

static void posix_threads_map_their_own_data(void) {
  pthread_t threads[THREADS];
  int seeds[THREADS];
  count_from(0, seeds, THREADS);
  for (int i = 0; i < THREADS; i++)
    CHECK_EQ(pthread_create(&threads[i], NULL, start_thread, &seeds[i]), 0);
  for (int i = 0; i < THREADS; i++)
    CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static void no_reference_to_a_shared_mapping_is_lost(void) {
  int total = 0;
#pragma omp target enter data map(to : total)
#pragma omp parallel for num_threads(THREADS)
  for (int i = 0; i < THREADS * ROUNDS; i++) {
#pragma omp target enter data map(to : total)
#pragma omp target map(tofrom : total)
    {
#pragma omp atomic
      total++;
    }
#pragma omp target exit data map(from : total)
  }
  CHECK_EQ(total, 0);
#pragma omp target exit data map(from : total)
  CHECK_EQ(total, THREADS * ROUNDS);
  CHECK(!is_mapped(&total));
}

// Whichever thread creates the mapping, the others must not run before its copy has landed.
static void threads_race_to_map_one_input(void) {
  static int table[1 << 16];
  count_from(1, table, LENGTH(table));
#pragma omp parallel for num_threads(THREADS)
  for (int i = 0; i < THREADS * ROUNDS; i++) {
    int index = LENGTH(table) - 1 - i, seen = 0;
#pragma omp target map(to : table) map(from : seen)
    seen = table[index];
    CHECK_EQ(seen, index + 1);
  }
  CHECK(!is_mapped(table));
}

static void threads_allocate_and_copy(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device();
#pragma omp parallel for num_threads(THREADS)
  for (int i = 0; i < THREADS * ROUNDS; i++) {
    int value = i, *buffer = omp_target_alloc(sizeof value, device);
    CHECK_EQ(omp_target_memcpy(buffer, &value, sizeof value, 0, 0, device, host), 0);
#pragma omp target is_device_ptr(buffer)
    *buffer *= 3;
    CHECK_EQ(omp_target_memcpy(&value, buffer, sizeof value, 0, 0, host, device), 0);
    CHECK_EQ(value, 3 * i);
    omp_target_free(buffer, device);
  }
}

MAIN(
    CASE(openmp_threads_map_their_own_data),
    CASE(posix_threads_map_their_own_data),
    CASE(no_reference_to_a_shared_mapping_is_lost),
    CASE(threads_race_to_map_one_input),
    CASE(threads_allocate_and_copy),
)
