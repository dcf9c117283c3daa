// Regions that libomp's helper threads launch, in an image that has a vtable.
#include <cstdio>

#pragma omp begin declare target
struct Shape {
  virtual int sides() const { return 0; }
};
struct Square : Shape {
  int sides() const override { return 4; }
};
#pragma omp end declare target

int main() {
  int sides = 0, total = 0;
#pragma omp target map(sides) nowait depend(out : sides)
  {
    Square square;
    const Shape *volatile shape = &square;
    sides = shape->sides();
  }
#pragma omp target teams distribute parallel for reduction(+ : total) map(to : sides) nowait \
depend(in : sides)
  for (int i = 0; i < 100; i++)
    total += sides;
#pragma omp taskwait
  Square here;
  const Shape *volatile shape = &here;
  printf("%d %d %d\n", sides, total, shape->sides());
}
