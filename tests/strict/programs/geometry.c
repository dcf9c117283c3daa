// Regions that count on the teams and threads that they ask for, as ports from CUDA do.
#include "scenes.h"

enum { TEAMS = 70, THREADS = 48 };

static void one_item_each(void) {
  int done[TEAMS * THREADS] = {0}, count = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(tofrom : done) // asks
#pragma omp parallel
  done[omp_get_team_num() * THREADS + omp_get_thread_num()] +=
      omp_get_num_teams() == TEAMS && omp_get_num_threads() == THREADS;
  for (int i = 0; i < TEAMS * THREADS; i++)
    count += done[i] == 1;
  show(count);
}

static void barriers_and_tasks(void) {
  int right = 0;
#pragma omp target teams num_teams(5) thread_limit(THREADS) reduction(+ : right)
  {
    int shared[THREADS], seen[THREADS];
#pragma omp parallel num_threads(2 * THREADS)
    {
      const int own = omp_get_thread_num();
      shared[own] = own;
#pragma omp barrier
#pragma omp task
      seen[own] = shared[THREADS - 1 - own] + omp_get_team_num();
    }
    for (int i = 0; i < THREADS; i++)
      right += seen[i] == THREADS - 1 - i + omp_get_team_num();
  }
  show(right);
}

// Each iteration runs once, in the team that the schedule names.
static void loops(void) {
  long wrong = 0;
  for (unsigned trips = 1; trips < 40; trips += 6) {
    int visits[40] = {0}, team[40] = {0}, last = -1;
#pragma omp target teams distribute parallel for num_teams(7) thread_limit(5) lastprivate(last) \
    map(last)
    for (unsigned i = 0; i < trips; i++)
      visits[i]++, last = i;
#pragma omp target teams distribute num_teams(7) dist_schedule(static, 3)
    for (long i = 0; i < trips; i++)
      visits[i]++, team[i] = omp_get_team_num();
    for (unsigned i = 0; i < 40; i++)
      wrong += visits[i] != (i < trips ? 2 : 0) || (i < trips && team[i] != (int)(i / 3 % 7));
    wrong += last != (int)trips - 1;
  }
  show(wrong);
}

static void from_host_threads(void) {
  int total = 0;
#pragma omp parallel num_threads(3) reduction(+ : total)
#pragma omp target teams num_teams(4) thread_limit(6) reduction(+ : total)
#pragma omp parallel reduction(+ : total)
  total += omp_get_team_num() + 1;
  show(total);
}

MAIN(SCENE(one_item_each), SCENE(barriers_and_tasks), SCENE(loops), SCENE(from_host_threads))
