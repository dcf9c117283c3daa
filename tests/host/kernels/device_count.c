#include <omp.h>
#include <stdio.h>

int main(void) {
#pragma omp parallel
  omp_get_thread_num(); // Under OMP_PROC_BIND, this binds the main thread.
#pragma omp target device(1)
  printf("%d ", omp_get_num_procs());
#pragma omp target device(1)
  printf("%d %d %d\n", omp_get_num_devices(), omp_get_initial_device(), omp_get_device_num());
}
