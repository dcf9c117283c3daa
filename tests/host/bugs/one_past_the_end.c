int main(void) {
  _Alignas(16) float values[8] = {0};
#pragma omp target map(tofrom : values[0 : 5]) // bug
  for (int i = 0; i <= 5; i++)
    values[i] += 1;
  return values[4] != 1;
}
