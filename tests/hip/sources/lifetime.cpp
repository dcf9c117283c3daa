// An image's constructor and destructor, a variable, and calls that need a deep stack.
#include <omp.h>

#include <cstdio>

#pragma omp begin declare target
int constructions, constructed_on = -1, depth = 40;

struct Witness {
  Witness() {
    constructions = *(volatile int *)&constructions + 1;
    constructed_on = omp_get_device_num();
  }
  ~Witness() { *(volatile int *)&constructions = 0; }
} witness;

// Together these frames outgrow the stack that HIP gives by itself.
__attribute__((noinline)) int descend(int levels) {
  volatile int frame[32];
  frame[levels % 32] = levels;
  return levels ? descend(levels - 1) + frame[levels % 32] : 0;
}
#pragma omp end declare target

static void report(const char *when) {
  const int last = omp_get_num_devices() - 1;
  int count = 0, is_own = 0, sum = 0;
#pragma omp target update to(depth) device(last)
#pragma omp target map(count, is_own, sum) device(last)
  count = constructions, is_own = constructed_on == omp_get_device_num(), sum = descend(depth);
  printf("%s: constructed %d time, knew its device %d, sum %d\n", when, count, is_own, sum);
}

int main() {
  report("main");
  depth = 50;
  static struct Late {
    ~Late() { report("exit"); }
  } late;
}
