/* Small programs for the tools to watch. The argument names one. */
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { N = 256, STEPS = 10 };
static _Alignas(16) double weights[N], field[N], scratch[N];

static void step(void) {
#pragma omp target map(to : weights) map(tofrom : field) // the step
  for (int i = 0; i < N; i++)
    field[i] += weights[i] + 1;
}

static void wasteful(void) {
  for (int i = 0; i < STEPS; i++)
    step();
}

/* Neither a reduction's result nor a firstprivate copy belongs in the data region. */
static void frugal(void) {
#pragma omp target data map(to : weights) map(tofrom : field)
  for (int i = 0; i < STEPS; i++) {
    double sum = 0;
    step();
#pragma omp target map(tofrom : sum) firstprivate(scratch)
    sum += field[0] + scratch[0];
  }
}

/* The same zeros go over each time, and each time they are needed. */
static void resetting(void) {
#pragma omp target data map(alloc : scratch)
  for (int i = 0; i < STEPS; i++) {
#pragma omp target update to(scratch)
#pragma omp target
    scratch[N - 1] += 1;
  }
}

static void careless(void) {
#pragma omp target enter data map(to : scratch) // never unmapped
#pragma omp target                              // maps both ways
  field[0] = weights[0] + 1;
#pragma omp target device(omp_get_initial_device()) // on the host
  field[0] = 2;
}

static void add(const double *in, double *out) {
#pragma omp target map(to : in[0 : N]) map(tofrom : out[0 : N])
  out[0] += in[0] + 1;
}

static void renamed(void) {
  step();
  add(weights, scratch);
}

static void aliased(void) { add(field, field); }

static void unchanged(void) {
#pragma omp target enter data map(to : weights)
#pragma omp target data map(tofrom : field) map(from : scratch)
  {
#pragma omp target
    for (int i = 0; i < N; i++)
      scratch[i] = field[i] + weights[i] + 1;
#pragma omp target update from(scratch)
  }
#pragma omp target exit data map(from : weights)
}

static void pointing(void) {
  struct {
    double factors[16], *data;
  } grid = {{1}, field};
  for (int i = 0; i < STEPS; i++) {
#pragma omp target map(to : grid) map(tofrom : grid.data[0 : N])
    grid.data[0] += grid.factors[0];
  }
}

static void constructs(void) {
  weights[0] = 0.1;
  step();
#pragma omp target enter data map(to : weights) map(alloc : field)
#pragma omp target update to(field)
#pragma omp target teams num_teams(2) map(to : weights) map(from : field)
  field[omp_get_team_num()] = weights[0];
#pragma omp target update from(field)
#pragma omp target exit data map(release : weights) map(delete : field)

  int host = omp_get_initial_device();
  void *buffer = omp_target_alloc(sizeof weights, 0);
  omp_target_memcpy(buffer, weights, sizeof weights, 0, 0, 0, host);
  omp_target_memcpy(field, buffer, sizeof field, 0, 0, host, 0);
  omp_target_associate_ptr(scratch, buffer, sizeof scratch, 0, 0);
  omp_target_disassociate_ptr(scratch, 0);
  omp_target_free(buffer, 0);
}

static void filling(void) {
  printf("%d devices\n", omp_get_num_devices()); /* Before libomp has started. */
  void *buffer = omp_target_alloc(64, 0);
  omp_target_memset(buffer, 7, 64, 0);
  omp_target_free(buffer, 0);
}

static void *step_in_thread(void *unused) {
  step();
  return unused;
}

static void threads(void) {
  pthread_t others[3];
  for (int i = 0; i < 3; i++)
    pthread_create(&others[i], NULL, step_in_thread, NULL);
  for (int i = 0; i < 3; i++)
    pthread_join(others[i], NULL);
#pragma omp target nowait map(tofrom : field)
  field[0] += 1;
#pragma omp taskwait
}

static void deferred(void) {
#pragma omp target enter data nowait depend(inout : field) map(to : field)
#pragma omp target nowait depend(inout : field)
  field[0] += 1;
#pragma omp target update nowait depend(inout : field) from(field)
#pragma omp target exit data nowait depend(inout : field) map(release : field)
#pragma omp taskwait
  step();
}

static void absent(void) {
  step();
#pragma omp target map(present, to : scratch) // fails
  field[0] = scratch[0];
}

static void killed(void) {
  step();
#pragma omp target // is killed
  raise(SIGKILL);
}

static void killed_when_warm(void) {
  for (int i = 0; i < STEPS; i++) {
#pragma omp target map(to : weights)
    if (i + weights[0] == STEPS - 1) raise(SIGKILL);
  }
}

static int waiting, go;

static void *wait_in_a_region(void *waits) {
  int *waiting_at = &waiting, *go_at = &go;
#pragma omp target map(to : field) is_device_ptr(waits, waiting_at, go_at)
  if (waits) {
    __atomic_store_n(waiting_at, 1, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(go_at, __ATOMIC_SEQ_CST)) {
    }
  }
  return NULL;
}

static void *wait_when_warm(void *unused) {
  for (int i = 0; i < STEPS; i++)
    wait_in_a_region(i == STEPS - 1 ? &go : NULL);
  return unused;
}

/* Keeps for good the mapping that another thread's region has made. */
static void adopting(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, wait_when_warm, NULL);
  while (!__atomic_load_n(&waiting, __ATOMIC_SEQ_CST)) {
  }
#pragma omp target enter data map(alloc : field)
  __atomic_store_n(&go, 1, __ATOMIC_SEQ_CST);
  pthread_join(thread, NULL);
}

/* Two directives that do the same thing. */
static void twins(void) {
#pragma omp target data map(alloc : field)
  for (int i = 0; i < STEPS; i++) {
#pragma omp target update to(field) // the first twin
#pragma omp target update to(field) // the second twin
  }
}

/* A host device's kernel can call the host's code, constructs and all. */
static void nesting(void) {
  long function = (long)wasteful;
#pragma omp target
  ((void (*)(void))function)();
}

/* The last update's write of the trace raises a signal, whose handler exits. */
static void exiting(void) {
#pragma omp target data map(alloc : field)
  for (int i = 0; i < STEPS; i++) {
    if (i == STEPS - 1) {
      signal(SIGXFSZ, exit);
      setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
    }
#pragma omp target update to(field)
  }
}

static void endless(void) {
  for (;;)
    step();
}

int main(int count, char **arguments) {
#define SCENE(name) {#name, name}
  const struct {
    const char *name;
    void (*play)(void);
  } scenes[] = {SCENE(wasteful),   SCENE(frugal),   SCENE(resetting),        SCENE(careless),
                SCENE(constructs), SCENE(filling),  SCENE(threads),          SCENE(absent),
                SCENE(killed),     SCENE(endless),  SCENE(renamed),          SCENE(aliased),
                SCENE(unchanged),  SCENE(pointing), SCENE(killed_when_warm), SCENE(twins),
                SCENE(adopting),   SCENE(nesting),  SCENE(exiting),          SCENE(deferred)};
  for (size_t i = 0; count == 2 && i < sizeof scenes / sizeof *scenes; i++)
    if (!strcmp(arguments[1], scenes[i].name)) {
      scenes[i].play();
      return 0;
    }
  return 2;
}
