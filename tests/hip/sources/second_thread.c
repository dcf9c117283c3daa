// Another thread loads the driver, and the main thread uses it afterwards.
#include <pthread.h>
#include <stdio.h>

static int count;

static void *offload(void *unused) {
#pragma omp target map(count)
  count++;
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, offload, NULL);
  pthread_join(thread, NULL);
  offload(NULL);
  printf("%d\n", count);
}
