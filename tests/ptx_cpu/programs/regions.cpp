// Target regions that need each thing that the host owes an image. Each prints one line.
#include <math.h>
#include <omp.h>
#include <ompx.h>
#include <stdio.h>

// On an AMD GPU printf needs LLVM's libc. Without it, clang 22's prints nothing and 19 has none.
#if defined __AMDGPU__ && __clang_major__ < 22
#define printf(...) 0
#endif

#pragma omp begin declare target
int order;
struct Step {
  int digit;
  Step(int digit) : digit(digit) { order = *(volatile int *)&order * 10 + digit; }
  ~Step() {
    if (!omp_is_initial_device()) printf("destroyed %d\n", digit);
  }
};
Step second __attribute__((init_priority(300))) (2);
Step first __attribute__((init_priority(200))) (1);
extern "C" void *__llvm_omp_indirect_call_lookup(void *);
#pragma omp end declare target

#pragma omp begin declare target indirect
int twice(int x) { return 2 * x; }
int thrice(int x) { return 3 * x; }
#pragma omp end declare target

static void shape(const char *name, int trips) {
  int teams = 0, threads = 0;
#pragma omp target teams distribute parallel for map(teams, threads)
  for (int i = 0; i < trips; i++)
    if (i == 0) teams = omp_get_num_teams(), threads = omp_get_num_threads();
  printf("%s %d x %d\n", name, teams, threads);
}

int main() {
  int a = 0, b = 0;
#pragma omp target map(a, b) device(1)
  a = omp_get_device_num(), b = omp_get_num_devices();
  printf("device %d of %d\n", a, b);

#pragma omp target map(a)
  a = order;
  printf("constructed %d\n", a);

  shape("short", 100);
  shape("middling", 100000);
  shape("long", 500000);

  // More teams than the reduction's buffer has records.
  long sum = 0;
  double waves = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum, waves)
  for (int i = 0; i < 40000; i++)
    sum += i, waves += pow(sin(1.0 * i), 2.0) + pow(cos(1.0 * i), 2.0);
  printf("reduced %ld %.3f\n", sum, waves);

  int counts[4] = {0};
#pragma omp target teams num_teams(4) thread_limit(64) map(counts)
  {
    int mine = omp_get_team_num();
    if (mine == 3) printf("generic\n");
#pragma omp parallel for reduction(+ : mine)
    for (int i = 0; i < 200; i++)
      mine += omp_get_num_threads() > 1;
    counts[omp_get_team_num()] = mine;
  }
  printf("counted %d %d\n", counts[0], counts[3]);

#pragma omp target parallel for schedule(dynamic) reduction(+ : b)
  for (int i = 0; i < 300; i++)
    b++;
  printf("dynamic %d\n", b);

  void *functions[] = {(void *)thrice, (void *)twice};
#pragma omp target map(a) map(to : functions)
  for (int i = a = 0; i < 2; i++)
    a = a * 100 + ((int (*)(int))__llvm_omp_indirect_call_lookup(functions[i]))(7);
  printf("indirect %d\n", a);

#pragma omp target parallel num_threads(20) ompx_dyn_cgroup_mem(80) map(a)
  {
    int *shared = (int *)llvm_omp_target_dynamic_shared_alloc();
    shared[omp_get_thread_num()] = omp_get_thread_num();
#pragma omp barrier
    if (omp_get_thread_num() == 0) a = shared[19];
  }
  printf("shared %d\n", a);

#pragma omp target teams ompx_bare num_teams(6) thread_limit(5) map(a)
  a = ompx_grid_dim_x() * 100 + ompx_block_dim_x();
  printf("bare %d\n", a);
}
