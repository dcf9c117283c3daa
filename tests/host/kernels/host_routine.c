#include <omp.h>

int main(void) {
#pragma omp target
  omp_target_free(omp_target_alloc(8, 0), 0);
}
