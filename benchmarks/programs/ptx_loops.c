// Plain C or, with -fopenmp, two target regions.
void saxpy(const float *x, float *y, int n) {
#pragma omp target teams distribute parallel for is_device_ptr(x, y)
  for (int i = 0; i < n; i++)
    y[i] += 2 * x[i];
}

void sum(const float *x, float *y, int n) {
  float total = 0;
#pragma omp target teams distribute parallel for is_device_ptr(x) reduction(+ : total)
  for (int i = 0; i < n; i++)
    total += x[i];
  *y += total;
}

void product(const float *x, float *y, int n) {
  for (int row = 0; row < n; row++)
    for (int column = 0; column < n; column++) {
      float total = 0;
      for (int k = 0; k < n; k++)
        total += x[row * n + k] * x[k * n + column];
      y[row * n + column] = total;
    }
}
