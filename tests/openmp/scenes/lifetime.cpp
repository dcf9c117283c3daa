// A library whose static object offloads while it is loaded and while it is unloaded.
#include <cstdio>

static struct Resident {
  int value = 40;

  Resident() {
#pragma omp target enter data map(to : value)
  }

  ~Resident() {
#pragma omp target exit data map(from : value)
    std::printf("resident %d\n", value);
    std::fflush(stdout);
  }
} resident;

extern "C" int advance() {
  int *value = &resident.value;
#pragma omp target
  ++*value;
  return resident.value;
}
