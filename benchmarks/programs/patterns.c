/* Everyday ways to offload, in which addresses and sizes do not simply repeat.
 * `patterns NAME` checks the result, and prints the seconds that an iteration takes. */
#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 1024, THREADS = 4, LIVE = 100000 };

static long rounds;
static double started;

static double *zeros(long length) { return calloc(length, sizeof(double)); }

static void increment(double *values, long length) {
#pragma omp target map(tofrom : values[0 : length])
  for (long i = 0; i < length; i++)
    values[i] += 1;
}

static void advance(double *next, const double *last) {
#pragma omp target
  for (int i = 0; i < LENGTH; i++)
    next[i] = last[i] + 1;
}

static bool same(void) {
  double *values = zeros(LENGTH);
  for (long round = 0; round < rounds; round++)
    increment(values, LENGTH);
  return values[0] == rounds;
}

static bool data_in_loop(void) {
  double *values = zeros(LENGTH);
  for (long round = 0; round < rounds; round++) {
#pragma omp target data map(tofrom : values[0 : LENGTH])
    increment(values, LENGTH);
  }
  return values[0] == rounds;
}

static bool moving(void) {
  double *values = zeros(rounds + LENGTH);
  for (long round = 0; round < rounds; round++)
    increment(values + round, LENGTH);
  return values[LENGTH] == LENGTH;
}

static bool rows(void) {
  enum { ROWS = 500, COLUMNS = 64 };
  double *matrix = zeros(ROWS * COLUMNS);
#pragma omp target data map(tofrom : matrix[0 : ROWS * COLUMNS])
  for (long round = 0; round < rounds; round++)
    increment(matrix + round % ROWS * COLUMNS, COLUMNS);
  return matrix[0] == rounds / ROWS;
}

static bool shrinking(void) {
  double *values = zeros(LENGTH);
  for (long round = 0; round < rounds; round++)
    increment(values, LENGTH - round % LENGTH);
  return values[0] == rounds;
}

static bool fresh(void) {
  double sum = 0;
  for (long round = 0; round < rounds; round++) {
    double *values = zeros(LENGTH);
    increment(values, LENGTH);
    sum += values[0];
    free(values);
  }
  return sum == rounds;
}

static bool swap(void) {
  double *even = zeros(LENGTH), *odd = zeros(LENGTH);
#pragma omp target data map(tofrom : even[0 : LENGTH], odd[0 : LENGTH])
  for (long round = 0; round < rounds; round++)
    advance(round % 2 ? even : odd, round % 2 ? odd : even);
  return even[0] == rounds;
}

static bool ten_launches(bool with_scratch) {
  double *even = zeros(LENGTH), *odd = zeros(LENGTH), scratch[16];
#pragma omp target data map(tofrom : even[0 : LENGTH], odd[0 : LENGTH])
  for (long round = 0; round < rounds; round++) {
#pragma omp target enter data map(alloc : scratch) if (with_scratch)
    for (int step = 0; step < 10; step++)
      advance(step % 2 ? even : odd, step % 2 ? odd : even);
#pragma omp target exit data map(release : scratch) if (with_scratch)
  }
  return even[0] == 10 * rounds;
}

static bool noscratch(void) { return ten_launches(false); }
static bool scratch(void) { return ten_launches(true); }

static bool chain(void) {
  double *values = zeros(LENGTH);
#pragma omp target data map(tofrom : values[0 : LENGTH])
  {
    for (long round = 0; round < rounds; round++) {
#pragma omp target nowait depend(inout : values[0])
      for (int i = 0; i < LENGTH; i++)
        values[i] += 1;
    }
#pragma omp taskwait
  }
  return values[0] == rounds;
}

static bool api(void) {
  double *values = zeros(LENGTH);
  const size_t size = LENGTH * sizeof *values;
  const int host = omp_get_initial_device();
  for (long round = 0; round < rounds; round++) {
    double *copy = omp_target_alloc(size, 0);
    omp_target_memcpy(copy, values, size, 0, 0, 0, host);
#pragma omp target is_device_ptr(copy)
    for (int i = 0; i < LENGTH; i++)
      copy[i] += 1;
    omp_target_memcpy(values, copy, size, 0, 0, host, 0);
    omp_target_free(copy, 0);
  }
  return values[0] == rounds;
}

static bool memcpy8(void) {
  long *copy = omp_target_alloc(sizeof *copy, 0), last = 0;
  const int host = omp_get_initial_device();
  for (long round = 1; round <= rounds; round++)
    omp_target_memcpy(copy, &round, sizeof round, 0, 0, 0, host);
  omp_target_memcpy(&last, copy, sizeof last, 0, 0, host, 0);
  return last == rounds;
}

static bool present(void) {
  long found = 0;
  for (long round = 0; round < rounds; round++)
    found += omp_target_is_present(&found, 0);
  return !found;
}

static bool usedev(void) {
  double *values = zeros(LENGTH), *const on_host = values;
  long translated = 0;
#pragma omp target data map(tofrom : values[0 : LENGTH])
  for (long round = 0; round < rounds; round++) {
#pragma omp target data use_device_ptr(values)
    translated += values != on_host;
  }
  return translated == rounds;
}

static bool member(void) {
  struct {
    int length;
    double *cells;
  } field = {LENGTH, zeros(LENGTH)};
#pragma omp target data map(to : field) map(tofrom : field.cells[0 : LENGTH])
  for (long round = 0; round < rounds; round++) {
#pragma omp target map(to : field) map(tofrom : field.cells[0 : LENGTH])
    for (int i = 0; i < field.length; i++)
      field.cells[i] += 1;
  }
  return field.cells[0] == rounds;
}

static void *run_pattern(void *pattern) { return ((bool (*)(void))pattern)() ? pattern : NULL; }

static bool on_threads(bool (*pattern)(void)) {
  pthread_t threads[THREADS];
  bool right = true;
  rounds /= THREADS;
  for (int i = 0; i < THREADS; i++)
    pthread_create(&threads[i], NULL, run_pattern, (void *)pattern);
  for (int i = 0; i < THREADS; i++) {
    void *result;
    pthread_join(threads[i], &result);
    right &= result != NULL;
  }
  rounds *= THREADS;
  return right;
}

static bool threads(void) { return on_threads(same); }
static bool threads_data(void) { return on_threads(data_in_loop); }

/* Each of many slots has a live mapping in its first half. Regions map parts of either half. */
static bool scattered(void) {
  enum { HALF = 64 };
  double *slots = zeros(LIVE * 2L * HALF), total = 0;
  memset(slots, 0, LIVE * 2L * HALF * sizeof *slots);
  for (long slot = 0; slot < LIVE; slot++) {
#pragma omp target enter data map(to : slots[slot * 2 * HALF : HALF])
  }
  started = omp_get_wtime();
  for (long round = 0; round < rounds; round++) {
    const long half = random() % (2 * LIVE), length = 1 + random() % HALF;
    increment(slots + half * HALF + random() % (HALF - length + 1), length);
    total -= half % 2 * length;
  }
  const double timed = omp_get_wtime() - started;
  for (long i = 0; i < LIVE * 2L * HALF; i++)
    total += slots[i];
  started = omp_get_wtime() - timed;
  return total == 0;
}

int main(int count, char **arguments) {
#define PATTERN(name, rounds) {#name, name, rounds}
  static const struct {
    const char *name;
    bool (*run)(void);
    long rounds;
  } patterns[] = {
      PATTERN(same, 20000),    PATTERN(data_in_loop, 20000), PATTERN(moving, 20000),
      PATTERN(rows, 40000),    PATTERN(shrinking, 20000),    PATTERN(fresh, 20000),
      PATTERN(swap, 40000),    PATTERN(noscratch, 4000),     PATTERN(scratch, 4000),
      PATTERN(chain, 10000),   PATTERN(api, 20000),          PATTERN(memcpy8, 400000),
      PATTERN(usedev, 100000), PATTERN(present, 1000000),    PATTERN(member, 40000),
      PATTERN(threads, 40000), PATTERN(threads_data, 40000), PATTERN(scattered, 50000),
  };
  increment(zeros(1), 1); /* Start-up has a row of its own. */
  for (size_t i = 0; count == 2 && i < sizeof patterns / sizeof *patterns; i++) {
    if (strcmp(arguments[1], patterns[i].name) != 0) continue;
    rounds = patterns[i].rounds;
    started = omp_get_wtime();
    const bool right = patterns[i].run();
    printf("%g\n", (omp_get_wtime() - started) / rounds);
    return !right;
  }
  return 2;
}
