/* Tells the parent where the device's process died. _strict/diagnosis.py reads the report. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <unistd.h>

#include "process.h"

enum { UNKNOWN, READ, WRITE };
enum { SIGNAL_STACK = 256 << 10, MOST_FRAMES = 64, SECONDS_TO_DIE = 2 };

/* The return addresses of the calls in progress follow it. */
struct report {
  int64_t signal, code;
  uint64_t address, access, thread, instruction, stack, registers[31];
};

static void read_context(struct report *report, const mcontext_t *context) {
#if defined(__x86_64__)
  enum { PAGE_FAULT = 14, WAS_WRITE = 2 };
  report->instruction = context->gregs[REG_RIP];
  report->stack = context->gregs[REG_RSP];
  memcpy(report->registers, context->gregs, REG_RSP * sizeof(greg_t));
  if (context->gregs[REG_TRAPNO] == PAGE_FAULT)
    report->access = context->gregs[REG_ERR] & WAS_WRITE ? WRITE : READ;
#else
  report->instruction = context->pc;
  report->stack = context->sp;
  memcpy(report->registers, context->regs, sizeof report->registers);
#endif
}

/* After a call to an address with no code, which the unwinder cannot step out of. */
static uint64_t return_address(const struct report *report) {
#if defined(__x86_64__)
  return *(const uint64_t *)report->stack;
#else
  return report->registers[30];
#endif
}

static void unblock(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void set_deadline(void) {
  signal(SIGALRM, SIG_IGN); /* This discards one that was sent to the job. */
  signal(SIGALRM, SIG_DFL);
  unblock(SIGALRM);
  alarm(SECONDS_TO_DIE);
}

/* The steps go from the safest to the least safe, and an alarm ends any that hangs. */
static void report_and_exit(int signal, siginfo_t *info, void *context) {
  static atomic_flag reporting = ATOMIC_FLAG_INIT;
  /* Another process sent it, probably to the whole job. The application decides what it means. */
  if ((info->si_code == SI_USER || info->si_code == SI_QUEUE) && info->si_pid != getpid()) return;
  if (atomic_flag_test_and_set(&reporting))
    for (;;)
      pause();
  set_deadline();
  struct report report = {.signal = signal,
                          .code = info->si_code,
                          .address = (uintptr_t)info->si_addr,
                          .thread = (uintptr_t)pthread_self()};
  read_context(&report, &((ucontext_t *)context)->uc_mcontext);
  send(CONTROL, &report, sizeof report, MSG_NOSIGNAL);
  fflush(stdout);
  if (signal == SIGSEGV && report.address == report.instruction)
    send(CONTROL, &(uint64_t){return_address(&report)}, sizeof(uint64_t), MSG_NOSIGNAL);
  void *frames[MOST_FRAMES];
  send(CONTROL, frames, backtrace(frames, MOST_FRAMES) * sizeof *frames, MSG_NOSIGNAL);
  _exit(128 + signal);
}

void report_crashes(void) {
  void *frame;
  backtrace(&frame, 1); /* Its first call loads the unwinder, which a signal handler cannot. */
  const struct sigaction action = {.sa_sigaction = report_and_exit,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGXCPU};
  for (unsigned i = 0; i < sizeof fatal / sizeof *fatal; i++) {
    sigaction(fatal[i], &action, NULL);
    unblock(fatal[i]); /* The process starts with every signal blocked, and the rest stay so. */
  }
}

struct thread {
  void *(*run)(void *);
  void *argument;
  stack_t stack_before;
  char signal_stack[SIGNAL_STACK];
};

static void end_thread(void *given) {
  struct thread *thread = given;
  sigaltstack(&thread->stack_before, NULL);
  free(thread);
}

static void *begin_thread(void *given) {
  struct thread *thread = given;
  void *result;
  sigaltstack(&(stack_t){.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK},
              &thread->stack_before);
  pthread_cleanup_push(end_thread, thread);
  result = thread->run(thread->argument);
  pthread_cleanup_pop(1);
  return result;
}

/* Stands before libc's, so that every thread, libomp's too, can report that its stack overflowed. */
int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
  __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
  struct thread *thread = malloc(sizeof *thread);
  if (!thread) return EAGAIN;
  thread->run = run;
  thread->argument = argument;
  const int error = create(id, attributes, begin_thread, thread);
  if (error) free(thread);
  return error;
}
