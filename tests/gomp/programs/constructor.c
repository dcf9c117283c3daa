/* A library that waits for a queue as it is opened, while the loader holds its lock. */
#include <stdio.h>

__attribute__((constructor)) static void start(void) {
  static float values[64];
#pragma acc parallel loop copy(values) async(1)
  for (int i = 0; i < 64; i++)
    values[i] += 2;
#pragma acc wait
  printf("%g\n", values[0]);
}
