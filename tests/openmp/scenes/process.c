// What a program sees of its own process.
#include "scenes.h"
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void offload(void) { printf("%s %s of %d\n", where(), where(), omp_get_num_devices()); }

static void echo_and_exit_7(void) {
  printf("%s ", where());
  for (int c; (c = getchar()) != EOF;)
    putchar(c);
  fputs("to standard error\n", stderr);
  exit(7);
}

static void wait_for_a_signal(void) {
  puts(where());
  fflush(stdout);
  pause();
}

static void print_state(void) {
  printf("%s", setlocale(LC_ALL, NULL));
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
      printf(" %d", number);
  }
  puts("");
}

static void state_before_and_after(void) {
  print_state();
  where();
  print_state();
}

static void in_a_child(void (*play)(void)) {
  int status;
  fflush(stdout);
  if (fork() == 0) {
    play();
    exit(0);
  }
  wait(&status);
  printf("child %d\n", WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
}

static void count_devices(void) { printf("%d devices\n", omp_get_num_devices()); }

static void fork_then_offload(void) {
  in_a_child(offload);
  offload();
}

static void offload_then_fork(void) {
  offload();
  in_a_child(count_devices);
  in_a_child(offload);
  offload();
}

static int kept = 5;

static void fetch_kept(void) {
  kept = 0;
#pragma omp target exit data map(from : kept)
  printf("%d at exit\n", kept);
}

static void offload_at_exit(void) {
  atexit(fetch_kept);
#pragma omp target enter data map(to : kept)
}

static void *offload_for_ever(void *started) {
  for (;;) {
    where();
    __atomic_store_n((int *)started, 1, __ATOMIC_RELEASE);
  }
}

static void exit_while_a_thread_offloads(void) {
  static int started;
  pthread_t thread;
  pthread_create(&thread, NULL, offload_for_ever, &started);
  while (!__atomic_load_n(&started, __ATOMIC_ACQUIRE))
    usleep(1000);
  exit(3);
}

static void *write_in_the_fourth_launch_for_ever(void *started) {
  // Too large for a pool, so that freeing it would unmap it.
  volatile char *memory = omp_target_alloc(sysconf(_SC_PHYS_PAGES) / 8 * getpagesize(), 0);
  for (int round = 0;; round++) {
#pragma omp target is_device_ptr(memory, started)
    while (round == 3) {
      __atomic_store_n((int *)started, 1, __ATOMIC_RELEASE);
      memory[0] = 1;
    }
  }
}

// Destructors come after the runtime's close, and this one gives the kernel time to notice.
static int lingers;
__attribute__((destructor)) static void linger(void) { usleep(lingers * 100000); }

static void exit_during_a_kernel(void) {
  static int started;
  pthread_t thread;
  lingers = 1;
  pthread_create(&thread, NULL, write_in_the_fourth_launch_for_ever, &started);
  while (!__atomic_load_n(&started, __ATOMIC_ACQUIRE))
    usleep(1000);
  exit(5);
}

static void exit_in_a_kernel(void) {
#pragma omp target
  exit(4);
}

static void on_the_host_by_number(void) {
  omp_set_default_device(omp_get_initial_device());
  puts(where());
}

static void default_device(void) {
  int value = 0, holder = -1;
#pragma omp target data map(to : value)
  for (int device = 0; device < omp_get_num_devices(); device++)
    if (omp_target_is_present(&value, device)) holder = device;
  printf("default %d used %d", omp_get_default_device(), holder);
  omp_set_default_device(0);
  printf(" then %d\n", omp_get_default_device());
}

static void move_an_array(void) {
  int samples[4] = {0};
#pragma omp target data map(tofrom : samples)
#pragma omp target map(tofrom : samples)
  samples[0] = 1;
}

static void update_an_unmapped_array(void) {
  int samples[4] = {0};
#pragma omp target update to(samples)
}

void __tgt_set_info_flag(unsigned flags);
void ompx_dump_mapping_tables(void);
int __tgt_print_device_info(long device);

static void ask_for_information(void) {
  int samples[4] = {0};
  where();
#pragma omp target data map(to : samples)
  {
    ompx_dump_mapping_tables();
    __tgt_set_info_flag(32);
#pragma omp target update from(samples[0 : 3])
  }
  __tgt_print_device_info(0);
}

MAIN(SCENE(offload), SCENE(echo_and_exit_7), SCENE(wait_for_a_signal),
     SCENE(state_before_and_after), SCENE(fork_then_offload), SCENE(offload_then_fork),
     SCENE(offload_at_exit), SCENE(exit_while_a_thread_offloads), SCENE(exit_in_a_kernel),
     SCENE(exit_during_a_kernel),
     SCENE(on_the_host_by_number), SCENE(default_device), SCENE(move_an_array),
     SCENE(update_an_unmapped_array), SCENE(ask_for_information))
