// Squares numbers on one GPU, moves them to another, and adds them up there.
#include <omp.h>
#include <stdio.h>

enum { N = 1000 };

#if defined __AMDGPU__
#define VENDOR 1
#elif defined __NVPTX__
#define VENDOR 2
#else
#define VENDOR 0
#endif

int main(void) {
  const char *vendors[] = {"the host", "AMD", "NVIDIA"};
  long *squares = omp_target_alloc(N * sizeof *squares, 0);
  long *moved = omp_target_alloc(N * sizeof *moved, 1);
  long sum = 0;
  int first = 0, second = 0;

#pragma omp target teams distribute parallel for device(0) is_device_ptr(squares) map(first)
  for (long i = 0; i < N; i++) {
    squares[i] = i * i;
    if (i == 0) first = VENDOR;
  }

  omp_target_memcpy(moved, squares, N * sizeof *moved, 0, 0, 1, 0);

#pragma omp target teams distribute parallel for device(1) is_device_ptr(moved) map(second) \
    reduction(+ : sum)
  for (long i = 0; i < N; i++) {
    sum += moved[i];
    if (i == 0) second = VENDOR;
  }

  printf("%s squared, %s added: %ld (%d devices)\n", vendors[first], vendors[second], sum,
         omp_get_num_devices());
  omp_target_free(squares, 0);
  omp_target_free(moved, 1);
}
