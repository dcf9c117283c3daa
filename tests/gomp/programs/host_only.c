/* OpenMP with no offloading, which asks after devices all the same. */
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

int main(void) {
  int threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : threads)
  threads++;
  const int devices = omp_get_num_devices();
  printf("%d threads, %d devices, %s Python\n", threads, devices,
         dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? "with" : "no");
}
