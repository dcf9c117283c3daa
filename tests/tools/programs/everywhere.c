/* A bare kernel needs no device runtime, so one binary can carry it for every vendor. */
#include <stdio.h>

enum { N = 64 };

int main(void) {
  _Alignas(16) int in[N] = {20}, out[N] = {0};
#pragma omp target data map(to : in)
  for (int pass = 0; pass < 2; pass++) {
#pragma omp target teams ompx_bare num_teams(1) thread_limit(1) map(tofrom : out)
    {
      out[0] += in[0];
    }
    in[0]++;
#pragma omp target update to(in)
  }
  printf("%d\n", out[0]);
  return 0;
}
