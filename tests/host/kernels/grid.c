#include <pthread.h>
#include <pyoffload_kernel.h>
#include <stdbool.h>
#include <stddef.h>
#include <time.h>

PYOFFLOAD_KERNEL(indices, long *out) {
  const long width = item.groups.x * item.group_size.x, height = item.groups.y * item.group_size.y;
  long *own = out + 7 * ((item.global.z * height + item.global.y) * width + item.global.x);
  const long all[] = {
      item.group.z, item.group.y, item.group.x, item.local.z, item.local.y, item.local.x, 1};
  for (int i = 0; i < 7; i++)
    own[i] += all[i];
}

PYOFFLOAD_KERNEL(mixed, double *__restrict out, signed char a, const float b, unsigned short c,
                 double d, bool e, size_t f, const int g[], void (*h)(int, int)) {
  const double all[] = {(double)a, b, (double)c, d, (double)e, (double)f, (double)g[0], (double)!h};
  for (int i = 0; i < 8; i++)
    out[i] = all[i];
}

#define EIGHT(p) int p##0, int p##1, int p##2, int p##3, int p##4, int p##5, int p##6, int p##7
PYOFFLOAD_KERNEL(widest, long *out, EIGHT(a), EIGHT(b), EIGHT(c), EIGHT(d), EIGHT(e), EIGHT(f),
                 EIGHT(g), int h0, int h1, int h2, int h3, int h4, int h5, int h6) {
#define SUM(p) p##0 + p##1 + p##2 + p##3 + p##4 + p##5 + p##6
  out[0] = SUM(a) + SUM(b) + SUM(c) + SUM(d) + SUM(e) + SUM(f) + SUM(g) + SUM(h) + a7 + b7 + c7 +
           d7 + e7 + f7 + g7;
  out[1] = h6;
}

long launches;
PYOFFLOAD_KERNEL(no_parameters) { launches++; }

/* Each group waits up to 20 s until `expected` groups are running, and records its thread. */
PYOFFLOAD_KERNEL(meet, long *out, long *arrived, long expected) {
  const struct timespec pause = {0, 1000000};
  __atomic_add_fetch(arrived, 1, __ATOMIC_SEQ_CST);
  for (int i = 0; i < 20000; i++) {
    if (__atomic_load_n(arrived, __ATOMIC_SEQ_CST) >= expected) {
      out[item.group.x] = (long)pthread_self();
      return;
    }
    nanosleep(&pause, NULL);
  }
}
