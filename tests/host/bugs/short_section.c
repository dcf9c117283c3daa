int main(void) {
  static double values[1024];
  double sum = 0;
#pragma omp target map(to : values[0 : 1000]) map(tofrom : sum)
  for (int i = 0; i <= 1000; i++)
    sum += values[i]; // bug
  return 0;
}
