// llvm-fails: 22 19: under map(always, to:), 22 skips the copy and 19 loses the attached pointer
// An attached pointer survives a forced copy of the struct that holds it.
#include "check.h"

struct scaled {
  int factor;
  int *data;
};

static void always_to_keeps_the_device_pointer(void) {
  int data[1] = {5};
  struct scaled scaled = {1, data};
#pragma omp target data map(to : scaled) map(tofrom : scaled.data[0 : 1])
  {
    scaled.factor = 3;
#pragma omp target map(always, to : scaled)
    scaled.data[0] *= scaled.factor;
    CHECK_EQ(data[0], 5);
  }
  CHECK_EQ(data[0], 15);
}

static void always_from_keeps_the_host_pointer(void) {
  int data[1] = {5};
  struct scaled scaled = {1, data};
#pragma omp target data map(to : scaled, scaled.data[0 : 1])
  {
#pragma omp target map(always, from : scaled)
    scaled.factor = scaled.data[0];
    CHECK_EQ(scaled.factor, 5);
    CHECK(scaled.data == data);
  }
}

MAIN(
    CASE(always_to_keeps_the_device_pointer),
    CASE(always_from_keeps_the_host_pointer),
)
