// Like HIP, this driver tears itself down in exit handlers, and any later call of it crashes.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static int dead, started;

static void tear_down(void) {
  dead = 1;
  puts("driver ends");
}

static void stop_worker(void) {
  dead = 1;
  puts("worker ends");
}

static void *work(void *unused) {
  atexit(stop_worker);
  return unused;
}

__attribute__((constructor)) static void load(void) { atexit(tear_down); }

void driver_call(void) {
  if (dead) abort();
  if (started++) return;
  pthread_t worker;
  pthread_create(&worker, NULL, work, NULL);
  pthread_join(worker, NULL);
}
