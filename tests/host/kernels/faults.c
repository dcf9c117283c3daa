#include <assert.h>
#include <pyoffload_kernel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void load(long *out, const char *bytes, long index) {
  *out = bytes[index]; // load
}

void store(char *bytes, long index) { // store begins
  bytes[index] = 1;                   // store
}

void scale(float *values, long index) { values[index] *= 2; }
void scale_double(double *values, long index) { values[index] *= 2; }

void follow(long *out, long **pointer) {
  *out = **pointer; // follow
}

void store_through(char **pointer, long index) { (*pointer)[index] = 1; }

void clear(volatile char *bytes, long size) {
  memset((char *)bytes, 0, size); // clear
  bytes[0] = 1;
}

void divide(long *out, long divisor) {
  printf("about to fail\n");
  assert(divisor != 0); // assert
  *out = 1000 / divisor;
}

void leave(int status) { exit(status); }

void spin(void) {
  for (;;)
    continue; // spin
}

void announce_and_spin(void) {
  printf("%d\n", getpid());
  fflush(stdout);
  for (;;)
    pause();
}

void process_id(long *out) { *out = getpid(); }

static long descend(volatile char *above, long depth) {
  volatile char frame[512] = {above[0]};
  return depth ? descend(frame, depth - 1) + frame[0] : 0;
}

/* Group 0 waits, so that with several cores it is a worker that overflows. */
PYOFFLOAD_KERNEL(recurse, char *bytes) {
  if (item.group.x == 0) usleep(200000);
  bytes[0] = descend(bytes, -1);
}

PYOFFLOAD_KERNEL(no_bounds_check, float *values) {
  values[item.global.x] = 1; // grid
}

#ifdef BAD_CONSTRUCTOR
__attribute__((constructor)) static void construct(void) { abort(); }
#endif
