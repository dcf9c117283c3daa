// For clang's SPIR-V, which without a device runtime has only bare regions.
extern "C" int printf(const char *, ...);

#pragma omp declare target
int constructed;
int *destroyed;

struct Digit {
  int digit;
  Digit(int digit) : digit(digit) { constructed = 10 * constructed + digit; }
  ~Digit() {
    if (destroyed) *destroyed = 10 * *destroyed + digit;
  }
};

Digit one(1), two(2);
#pragma omp end declare target

extern "C" int order(int factor) {
  int result = 0;
#pragma omp target teams ompx_bare num_teams(1) thread_limit(1) map(result)
  result = factor * constructed;
  return result;
}

int main() { printf("%d\n", order(2)); }
