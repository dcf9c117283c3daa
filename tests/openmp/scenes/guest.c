// What a program may do to its own process while the runtime lives in it.
#define _GNU_SOURCE
#include "scenes.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void close_from(int first) {
  for (int descriptor = first; descriptor < 256; descriptor++)
    close(descriptor);
}

// The files are left open, so they are written only as the process ends.
static void reuse_descriptors(void) {
  int kept = 1;
#pragma omp target data map(tofrom : kept)
  for (int round = 0; round < 2; round++) {
#pragma omp target map(alloc : kept)
    kept *= 3;
    fflush(NULL);
    close_from(3);
    for (int i = 0; i < 12; i++) {
      char name[32];
      snprintf(name, sizeof name, "own%d.txt", i);
      fputs("the program's", fopen(name, "w"));
    }
  }
  printf("%d %s\n", kept, where());
}

static void close_and_leave(void) {
  puts(where());
  close_from(3);
}

static void clear_the_environment(void) {
  clearenv();
  const char *place = where();
  printf("%s of %d, %s\n", place, omp_get_num_devices(),
         getenv("PYOFFLOAD_RUN_PYTHON") ? "changed" : "still clear");
}

static void close_standard_streams(void) {
  close_from(0);
  int right = 1;
  for (int i = 0; i < 3; i++) {
    right &= !strcmp(where(), "device");
    for (int descriptor = 0; descriptor < 3; descriptor++)
      right &= fcntl(descriptor, F_GETFD) < 0;
  }
  exit(!right);
}

static void exec_a_waiter(void) {
  where();
  execl("/proc/self/exe", "guest", "wait_for_every_child", NULL);
}

static void wait_for_every_child(void) {
  while (wait(NULL) > 0)
    continue;
  puts("alone");
}

static void fill_the_disk(void) {
  where();
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){1500, 1500});
  for (int i = 0; i < 50; i++)
    where();
  puts(where());
}

static void start_on_a_full_disk(void) {
  omp_get_max_threads(); // libomp writes a file as it starts.
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, 10});
  puts(where());
}

static void await_input(void) {
  puts(where());
  fflush(stdout);
  getchar();
  puts(where());
}

static volatile sig_atomic_t signals;
static void count(int number) { signals += number > 0; }

// Each line of input is a signal that it has been sent.
static void handle_signals(void) {
  for (int number = 1; number <= SIGRTMIN; number++)
    if (number != SIGCHLD) signal(number, count);
  for (int seen = 0;; seen++) {
    while (signals < seen)
      usleep(1000);
    printf("%s %d\n", where(), signals);
    fflush(stdout);
    if (getchar() == EOF) return;
  }
}

static int total;

static void queue_regions(void) {
  for (int i = 0; i < 40; i++) {
#pragma omp target nowait depend(inout : total) map(tofrom : total)
    {
      usleep(1000);
      if (++total == 40) puts("all ran");
    }
  }
}

static void queue_after_a_region(void) {
  where();
  queue_regions();
}

static void queue_with_a_local(void) {
  int local[256] = {0};
  queue_regions();
  // Held up until the program has gone.
#pragma omp target nowait depend(inout : total)
  sleep(2);
#pragma omp target nowait depend(inout : total) map(from : local)
  memset(local, 0xff, sizeof local);
}

static void *queue_and_stay(void *queued) {
  for (int i = 0; i < 5000; i++) {
#pragma omp target nowait depend(inout : total) map(tofrom : total)
    usleep(1000);
  }
  __atomic_store_n((int *)queued, 1, __ATOMIC_RELEASE);
  pause();
  return NULL;
}

static void leave_another_threads_queue(void) {
  static int queued;
  pthread_t thread;
  where();
  pthread_create(&thread, NULL, queue_and_stay, &queued);
  while (!__atomic_load_n(&queued, __ATOMIC_ACQUIRE))
    usleep(1000);
}

static void start_python(int mode) {
  void *python = dlopen(getenv("LIBPYTHON"), RTLD_NOW | mode);
  ((void (*)(void))dlsym(python, "Py_Initialize"))();
  ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))("print('python', flush=True)");
}

static void python_after_offloading(void) {
  where();
  start_python(RTLD_GLOBAL);
}

static void python_before_offloading(void) {
  start_python(RTLD_LOCAL);
  puts(where());
}

static void open_by_run_path(void) {
  where();
  puts(dlopen("libneighbour.so", RTLD_NOW) ? "found" : dlerror());
}

static void offload_in_a_child(void) { exit(system(getenv("CHILD")) != 0); }

MAIN(SCENE(reuse_descriptors), SCENE(close_and_leave), SCENE(close_standard_streams),
     SCENE(exec_a_waiter), SCENE(wait_for_every_child), SCENE(fill_the_disk), SCENE(await_input), SCENE(start_on_a_full_disk),
     SCENE(handle_signals), SCENE(queue_regions), SCENE(queue_after_a_region),
     SCENE(queue_with_a_local), SCENE(leave_another_threads_queue), SCENE(python_after_offloading),
     SCENE(python_before_offloading), SCENE(open_by_run_path), SCENE(offload_in_a_child),
     SCENE(clear_the_environment))
