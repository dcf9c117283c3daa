#include <omp.h>

int main(void) {
  const int device = omp_get_default_device();
  int *scratch = omp_target_alloc(400, device), seen = 0;
  omp_target_free(scratch, device);
#pragma omp target is_device_ptr(scratch) map(from : seen)
  seen = scratch[50]; // bug
  (void)seen;
}
