// llvm-fails: 22 19: it leaves a captured `this` pointing at the host's object
// Lambdas that capture `this`, or are themselves mapped.
#include "check.h"

struct Counter {
  int count = 0;

  void add_on_device(int amount) {
    auto add = [this](int value) { count += value; };
#pragma omp target
    add(amount);
  }
};

static void this_leads_to_the_device_copy() {
  Counter counter;
#pragma omp target data map(tofrom : counter)
  {
    counter.add_on_device(4);
    CHECK_EQ(counter.count, 0);
  }
  CHECK_EQ(counter.count, 4);
}

static void a_mapped_lambda_comes_back_with_its_host_captures() {
  int total = 0;
  auto add = [&total](int value) { total += value; };
#pragma omp target data map(tofrom : total)
  {
#pragma omp target map(tofrom : add)
    add(5);
    CHECK_EQ(total, 0);
  }
  add(1);
  CHECK_EQ(total, 6);
}

MAIN(
    CASE(this_leads_to_the_device_copy),
    CASE(a_mapped_lambda_comes_back_with_its_host_captures),
)
