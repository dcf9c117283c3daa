#pragma omp declare target
// Each appends a digit. The destructors write where `watch` says, since the image is then gone.
static int constructed;
static int *destroyed;

struct Digit {
  int digit;
  Digit(int digit) : digit(digit) { constructed = 10 * constructed + digit; }
  ~Digit() {
    if (destroyed) *destroyed = 10 * *destroyed + digit;
  }
};

Digit one(1), two(2), three(3);
#pragma omp end declare target

extern "C" {

int watch(int *on_device) {
  int order;
#pragma omp target is_device_ptr(on_device) map(from : order)
  destroyed = on_device, order = constructed;
  return order;
}

void scale(double *values, long length, double factor) {
#pragma omp target map(values[0 : length])
  for (long i = length; i--;)
    values[i] *= factor;
}

// The records of this section would also make sense in the other compilers' unit.
void fetch_block(char *result) {
  char grid[4][6] = {};
#pragma omp target data map(to : grid)
  {
#pragma omp target
    for (int i = 0; i < 24; i++)
      grid[i / 6][i % 6] = 'a' + i;
#pragma omp target update from(grid[1 : 2 : 1][2 : 2 : 2])
  }
  for (int i = 0; i < 24; i++)
    result[i] = grid[i / 6][i % 6] ? grid[i / 6][i % 6] : '.';
}

#if __clang_major__ >= 23
long absent_pointer(int *pointer) {
  long address;
#pragma omp target data use_device_ptr(fb_nullify : pointer)
  address = (long)pointer;
  return address;
}
#endif
}
