// Output from kernels, which must appear in program order among the host's. Only a comparison
// of the whole output can tell, so the lines are numbered.
#include "check.h"

static void host_and_device_lines_interleave(void) {
  for (int line = 1; line < 7; line += 2) {
    printf("%d host\n", line);
#pragma omp target
    printf("%d %s\n", line + 1, omp_is_initial_device() ? "host" : "device");
  }
}

static void a_kernel_formats_its_own_copy(void) {
  char word[] = "mapped";
  double number = 2.5;
  int written = 0;
#pragma omp target data map(to : word)
  {
    strcpy(word, "stale");
#pragma omp target map(from : written)
    written = printf("7 %s %.2f %lld\n", word, number, 1LL << 40);
  }
  CHECK_EQ(written, strlen("7 mapped 2.50 1099511627776\n"));
}

static void a_line_is_shared_without_a_flush(void) {
  printf("8 host, ");
#pragma omp target
  printf("device, ");
  printf("host\n");
}

MAIN(
    CASE(host_and_device_lines_interleave),
    CASE(a_kernel_formats_its_own_copy),
    CASE(a_line_is_shared_without_a_flush),
)
