int main(void) {
  float totals[64] = {0};
#pragma omp target map(from : totals)
  for (int i = 0; i < 32; i++)
    totals[i] = i;
  return totals[31] != 31;
}
