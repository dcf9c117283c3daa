// The object is older than the first offload call, so it is destroyed after all that the call loads.
#include <cstdio>

static struct Resident {
  int value = 40;

  ~Resident() {
    int *address = &value;
#pragma omp target
    ++*address;
#pragma omp target exit data map(from : value)
    std::printf("resident %d\n", value);
  }
} resident;

int main() {
#pragma omp target enter data map(to : resident.value)
  std::puts("main ends");
}
