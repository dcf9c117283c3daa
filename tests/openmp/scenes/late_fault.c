// Overruns a resident array only once its region has run several times.
int main(void) {
  static int values[4096];
#pragma omp target enter data map(to : values[0 : 4])
  for (int round = 0; round < 5; round++) {
#pragma omp target map(to : values[0 : 4])
    values[round == 4 ? 100 : 0] = round;
  }
}
