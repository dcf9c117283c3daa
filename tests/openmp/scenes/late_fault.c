// Overruns a resident array only once its region is being replayed.
#include "../programs/check.h"

int main(void) {
  static int values[4096];
  long (*replays)(void) = (long (*)(void))dlsym(RTLD_DEFAULT, "pyoffload_replay_count");
#pragma omp target enter data map(to : values[0 : 4])
  for (int round = 0; round < 5; round++) {
    const int index = replays() ? 100 : 0;
    if (index) {
      puts("replayed");
      fflush(stdout);
    }
#pragma omp target map(to : values[0 : 4])
    values[index] = round;
  }
}
