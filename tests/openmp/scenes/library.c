// A shared library that offloads. Each build has its own STEP, so that mixing them up shows.
#include <omp.h>

#pragma omp begin declare target
__attribute__((visibility("protected"))) int total;
#pragma omp end declare target

// Returns the device's running total, or -1 if the region ran in the host's memory.
int advance(void) {
  int result;
#pragma omp target map(from : result)
  result = total += STEP;
  return total ? -1 : result;
}

int count_devices(void) { return omp_get_num_devices(); }

void scale(double *values, int length, double factor) {
#pragma omp target teams distribute parallel for map(tofrom : values[0 : length])
  for (int i = 0; i < length; i++)
    values[i] *= factor;
}

void keep(double *values, int length) {
#pragma omp target enter data map(to : values[0 : length])
}

// Fails in the middle of a data region, and would then add 1 to each value twice.
void fail_midway(double *values, int length) {
  int absent = 0;
#pragma omp target data map(tofrom : values[0 : length])
  {
#pragma omp target map(present, to : absent)
    absent++;
    for (int round = 0; round < 2; round++) {
#pragma omp target data map(to : values[0 : length])
#pragma omp target map(always, tofrom : values[0 : length])
      for (int i = 0; i < length; i++)
        values[i] += 1;
    }
#pragma omp target device(77)
    absent++;
  }
}

void fail_on_another_thread(void) {
  int absent = 0;
#pragma omp target nowait map(present, to : absent)
  absent++;
#pragma omp taskwait
}

void call_back(void (*function)(void)) { function(); }

// Says through flags[0] that its kernel runs, which ends when flags[1] is set.
void wait_in_a_kernel(volatile int *flags) {
  int rounds = 0;
#pragma omp target is_device_ptr(flags) map(tofrom : rounds)
  for (flags[0] = 1; !flags[1];)
    rounds = 1;
}

// It names no address, so it is the same region at any depth of the stack.
void do_nothing(void) {
#pragma omp target
  {
  }
}
