#include <omp.h>
#include <stdio.h>

int main(void) {
  int done[6][24] = {0}, count = 0;
#pragma omp target teams num_teams(6) thread_limit(24)
#pragma omp parallel
  done[omp_get_team_num()][omp_get_thread_num()] = 1;
  for (int i = 0; i < 6 * 24; i++)
    count += done[i / 24][i % 24];
  printf("%d\n", count);
}
