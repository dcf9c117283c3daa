// A mapper gives one region far more items than its thread's stack could list.
#include <pthread.h>
#include <stdio.h>

enum { ROWS = 60000, STACK = 512 << 10 };

typedef struct {
  int *cell;
} row;
#pragma omp declare mapper(row r) map(r, r.cell[0 : 1])

static int cells[ROWS];
static row rows[ROWS];

static void *offload(void *count) {
#pragma omp target map(rows[0 : (long)count])
  ++*rows[0].cell;
  return NULL;
}

int main(void) {
  for (int i = 0; i < ROWS; i++)
    rows[i].cell = cells + i;
  offload((void *)1); // Python starts on the large stack.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, offload, (void *)ROWS)) return 2;
  pthread_join(thread, NULL);
  printf("%d\n", cells[0]);
}
