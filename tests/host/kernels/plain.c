#include <stdarg.h>
#include <stdio.h>
#include <time.h>

/* More integers and more floats than either ABI has registers for, interleaved. */
void mixed(double *out, signed char a, float b, unsigned char c, double d, short e, float f,
           unsigned short g, double h, int i, float j, unsigned k, double l, long m, float n,
           unsigned long o, double p, signed char q, float r, int s, double t, float u) {
  const double all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u};
  for (unsigned at = 0; at < sizeof all / sizeof *all; at++)
    out[at] = all[at];
}

/* Takes `pairs` times a long and a double. */
void many(double *out, int pairs, ...) {
  va_list rest;
  va_start(rest, pairs);
  while (pairs--) {
    *out++ = va_arg(rest, long);
    *out++ = va_arg(rest, double);
  }
  va_end(rest);
  *out = (unsigned long)__builtin_frame_address(0) % 16;
}

long counter = 10;
/* libc has one too, which an image must not be bound to. */
int opterr = 5;
static long constructed;

__attribute__((constructor)) static void construct(void) { constructed++; }
__attribute__((destructor)) static void destruct(void) {
  if (counter < 0) printf("destructor saw %ld\n", counter);
  fflush(stdout);
}

void count(long *out) {
  out[0] = ++counter;
  out[1] = constructed;
  out[2] = opterr++;
}

/* Says that it has begun, and then waits up to 20 s for an answer. */
void handshake(volatile long *flags) {
  flags[0] = 1;
  for (int i = 0; i < 20000 && !flags[1]; i++)
    nanosleep(&(struct timespec){0, 1000000}, NULL);
  flags[2] = flags[1];
}

void say(int number) { printf("kernel %d\n", number); }
