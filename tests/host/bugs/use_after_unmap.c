int main(void) {
  int values[100] = {0}, *host = values, *stale = 0, seen = 0;
#pragma omp target data map(to : values)
#pragma omp target data use_device_ptr(host)
  stale = host;
#pragma omp target is_device_ptr(stale) map(from : seen)
  seen = stale[50]; // bug
  (void)seen;
}
