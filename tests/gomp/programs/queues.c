/* OpenACC's queues, used correctly and not. */
#include "scenes.h"

#include <malloc.h>
#include <openacc.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

enum { N = 256 };
static int x[N], y[N], z[N];

static void reset(void) {
  for (int i = 0; i < N; i++)
    x[i] = i, y[i] = z[i] = 0;
}

/* Only an ordinary device can read the host's flag. */
static volatile int flags[2];

static void block(int queue, int flag) {
  const uintptr_t address = (uintptr_t)&flags[flag];
  flags[flag] = 0;
#pragma acc serial async(queue) firstprivate(address)
  while (!*(volatile int *)address)
    ;
}

static void queues_run_apart(void) {
  reset();
  block(1, 0);
#pragma acc parallel loop copyout(y) async(2)
  for (int i = 0; i < N; i++)
    y[i] = 7;
#pragma acc wait(2)
  EXPECT(y[9] == 7 && acc_async_test(2) && acc_async_test(3));
  EXPECT(!acc_async_test(1) && !acc_async_test_all());
  flags[0] = 1;
  while (!acc_async_test(1))
    ;
  EXPECT(acc_async_test_all());
}

static void a_queued_wait_does_not_block_the_host(void) {
  reset();
  block(1, 0);
#pragma acc wait(1) async(2)
#pragma acc wait async(3)
#pragma acc parallel loop copyout(y) async(2)
  for (int i = 0; i < N; i++)
    y[i] = 7;
#pragma acc parallel loop copyout(z) async(3)
  for (int i = 0; i < N; i++)
    z[i] = 8;
  usleep(50000);
  EXPECT(y[9] == 0 && z[9] == 0 && !acc_async_test(2) && !acc_async_test(3));
  flags[0] = 1;
#pragma acc wait(2, 3)
  EXPECT(y[9] == 7 && z[9] == 8);
}

/* The pool would hand the freed memory to the next request of its size. */
static void overwrite_what_is_free(void) {
  int *other = acc_malloc(sizeof x + 7);
#pragma acc parallel loop deviceptr(other)
  for (int i = 0; i < N; i++)
    other[i] = -1;
  acc_free(other);
}

static void sum_freed_memory(void) {
  int *scratch = acc_malloc(sizeof x + 7);
  acc_memcpy_to_device(scratch, x, sizeof x);
#pragma acc enter data copyin(x)
#pragma acc parallel loop deviceptr(scratch) present(x) copyout(y) async(1)
  for (int i = 0; i < N; i++)
    y[i] = scratch[i] + x[i];
  acc_free(scratch);
  overwrite_what_is_free();
#pragma acc exit data delete(x)
  overwrite_what_is_free();
  flags[0] = 1;
#pragma acc wait
  EXPECT(y[9] == 18 && !acc_is_present(x, sizeof x));
}

static void free_behind_a_kernel(void) {
  reset();
  block(1, 0);
  sum_freed_memory();
}

static void free_while_queued(void) {
  reset();
  sum_freed_memory();
}

static void waits_order_queues(void) {
  reset();
#pragma acc data copyin(x) create(y, z)
  {
#pragma acc parallel loop async(1)
    for (int i = 0; i < N; i++)
      y[i] = 2 * x[i];
#pragma acc parallel loop async
    for (int i = 0; i < N; i++)
      z[i] = 3 * x[i];
#pragma acc wait async(4)
#pragma acc parallel loop async(2) wait(1, 4)
    for (int i = 0; i < N; i++)
      y[i] += z[i];
    acc_wait_async(2, 3);
#pragma acc update self(y) async(3)
    acc_wait(3);
    EXPECT(y[9] == 45 && z[9] == 0);
#pragma acc parallel loop async(1)
    for (int i = 0; i < N; i++)
      z[i]++;
#pragma acc update self(z) wait(1)
    EXPECT(z[9] == 28);
  }
}

/* The host data changes, but only by the queues' own copies. */
static void round_trips(void) {
  reset();
#pragma acc enter data create(y)
  for (int round = 0; round < 3; round++) {
#pragma acc update device(y) async(1) wait(2)
#pragma acc parallel loop present(y) async(1)
    for (int i = 0; i < N; i++)
      y[i]++;
#pragma acc update self(y[0 : N / 2]) async(2) wait(1)
#pragma acc parallel loop copy(z) async(2)
    for (int i = 0; i < N; i++)
      z[i] += 2;
  }
#pragma acc exit data delete(y) async(2)
  while (!acc_async_test(2))
    ;
  EXPECT(y[9] == 3 && y[N - 1] == 0 && z[9] == 6);
}

static void *use_own_queue(void *given) {
  const int queue = (intptr_t)given;
  int own[N] = {0};
  for (int round = 0; round < 20; round++) {
#pragma acc parallel loop copy(own) async(queue)
    for (int i = 0; i < N; i++)
      own[i] += queue;
  }
#pragma acc wait(queue)
  EXPECT(own[9] == 20 * queue);
  return NULL;
}

static void threads(void) {
  pthread_t all[4];
  for (intptr_t i = 0; i < 4; i++)
    pthread_create(&all[i], NULL, use_own_queue, (void *)(i + 1));
  for (int i = 0; i < 4; i++)
    pthread_join(all[i], NULL);
}

static void fill(int *values, int value, int queue) {
#pragma acc parallel loop copyout(values[0 : N]) async(queue) // fills
  for (int i = 0; i < N; i++)
    values[i] = value;
}

/* A private value is the one at the directive, and each sum starts from the one before. */
static void scalars(void) {
  reset();
  int sum = 0;
  fill(y, 1, 1);
  fill(z, 2, 1);
  for (int step = 1; step <= 3; step++) {
#pragma acc parallel loop reduction(+ : sum) async(1)
    for (int i = 0; i < N; i++)
      sum += step;
  }
#pragma acc wait
  EXPECT(y[9] == 1 && z[9] == 2 && sum == 6 * N);
}

static void held_until_needed(void) {
  reset();
  fill(x, 1, 1);
  fill(y, 2, 2);
#pragma acc wait(1) async(3)
  fill(z, 3, 1);
#pragma acc parallel
  ;
  usleep(50000);
  printf("%d %d %d, ", x[9], y[9], z[9]);
#pragma acc wait(3)
  usleep(50000);
  printf("%d %d %d, ", x[9], y[9], z[9]);
  printf("%d, ", acc_async_test(2));
  while (!acc_async_test(2))
    ;
  printf("%d %d %d\n", x[9], y[9], z[9]);
#pragma acc wait
}

static void changed_before_sent(void) {
  reset();
  for (int round = 0; round < 3; round++) {
#pragma acc parallel loop copyin(x) copyout(y) async(1) // sends
    for (int i = 0; i < N; i++)
      y[i] = x[i];
    x[9] = -round - 1;
#pragma acc wait
  }
  printf("%d\n", y[9]);
}

static void changed_before_returned(void) {
  int *values = calloc(N, sizeof *values);
  fill(values, 1, 1);
  values[9] = 5;
#pragma acc wait
  free(values);
}

static void freed_before_returned(void) {
  int *values = malloc(64 << 20);
  fill(values, 1, 1);
  free(values);
#pragma acc wait
}

static void never_waited(void) {
  int values[N];
  fill(y, 1, 2);
#pragma acc wait(2)
  fill(values, 1, 1);
}

static void shut_down_without_waiting(void) {
  reset();
  fill(y, 1, 1);
  acc_shutdown(acc_get_device_type());
  EXPECT(y[9] == 1);
}

static void exits_on_a_queue(void) {
#pragma acc serial async(1)
  if (!flags[0]) exit(5);
#pragma acc wait
}

static void changed_under_a_routine(void) {
  void *there = acc_malloc(sizeof x);
  acc_memcpy_to_device_async(there, x, sizeof x, 1); // by a routine
  x[0]++;
  acc_wait(1);
}

static void freed_beside_a_queue(void) {
  float *values = calloc(64, sizeof *values);
#pragma acc enter data copyin(values[0 : 64])
#pragma acc parallel copy(y) async(1)
  y[0]++;
#pragma acc exit data delete(values[0 : 64])
  free(values);
#pragma acc wait
}

static void freed_while_mapped(void) {
  float *volatile values = calloc(64, sizeof *values);
  acc_copyin(values, 64 * sizeof *values);
  free(values);
#pragma acc parallel copy(y)
  y[0]++;
}

static void print_memory(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  EXPECT(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  printf("%ld %zu\n", pages, mallinfo2().uordblks);
}

static void repeat(int rounds, int queue) {
  for (int sample = 0; sample < 5; sample++) {
    for (int round = 0; round < rounds; round++) {
#pragma acc parallel copy(y) async(queue)
      y[0]++;
    }
    acc_wait(queue);
    print_memory();
  }
  EXPECT(y[0] == 5 * rounds);
}

static void many_regions(void) { repeat(200000, acc_async_sync); }
/* Their memory is freed although another queue is busy all the while. */
static void many_regions_beside_a_queue(void) {
  block(1, 0);
  repeat(1000, acc_async_sync);
  flags[0] = 1;
}

static void many_queued_regions(void) { repeat(1000, 1); }

PLAY(SCENE(queues_run_apart), SCENE(a_queued_wait_does_not_block_the_host),
     SCENE(free_behind_a_kernel), SCENE(free_while_queued), SCENE(waits_order_queues),
     SCENE(round_trips), SCENE(threads), SCENE(held_until_needed), SCENE(changed_before_sent),
     SCENE(changed_before_returned), SCENE(freed_before_returned), SCENE(never_waited),
     SCENE(shut_down_without_waiting), SCENE(many_regions), SCENE(many_queued_regions),
     SCENE(scalars), SCENE(exits_on_a_queue), SCENE(changed_under_a_routine),
     SCENE(many_regions_beside_a_queue), SCENE(freed_beside_a_queue), SCENE(freed_while_mapped))
