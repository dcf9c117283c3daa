/* Starts and ends a strict device's process. Its main thread only hands out channels. */
#define _GNU_SOURCE
#include "process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <unistd.h>

enum { NEW_CHANNEL, INTERRUPT, QUIT };
enum { PARENT_CHECK_MILLISECONDS = 100, UNLIMITED_STACK = 256 << 20 };

/* A host address must not be valid here by accident. The kernel maps libraries and heaps below
 * the room that it keeps for the stack, so a vast stack limit moves them far from the parent's. */
static void restart_at_other_addresses(char *program, char *parent) {
  struct rlimit stack;
  getrlimit(RLIMIT_STACK, &stack);
  char size[32];
  snprintf(size, sizeof size, "%lu",
           (unsigned long)(stack.rlim_cur == RLIM_INFINITY ? UNLIMITED_STACK : stack.rlim_cur));
  const rlim_t vast = (uintptr_t)&stack / 16;
  stack.rlim_cur = vast < stack.rlim_max ? vast : stack.rlim_max;
  setrlimit(RLIMIT_STACK, &stack);
  personality(personality(0xffffffff) & ~ADDR_NO_RANDOMIZE); /* Debuggers set it. */
  execl(program, program, parent, size, (char *)NULL);
  perror(program);
  _exit(127);
}

static void restore_stack_size(size_t size) {
  struct rlimit stack;
  getrlimit(RLIMIT_STACK, &stack);
  stack.rlim_cur = size;
  setrlimit(RLIMIT_STACK, &stack);
  pthread_attr_t defaults;
  pthread_attr_init(&defaults);
  pthread_attr_setstacksize(&defaults, size);
  pthread_setattr_default_np(&defaults);
  pthread_attr_destroy(&defaults);
}

/* Holding one of the application's pipes would keep its reader waiting. */
static void close_inherited_files(void) {
  fcntl(CONTROL, F_SETFD, FD_CLOEXEC);
  DIR *open_files = opendir("/proc/self/fd");
  if (!open_files) return;
  for (struct dirent *entry; (entry = readdir(open_files));) {
    const int descriptor = atoi(entry->d_name);
    if (descriptor > CONTROL && descriptor != dirfd(open_files)) close(descriptor);
  }
  closedir(open_files);
}

/* PR_SET_PDEATHSIG would fire when the spawning thread ends. The end of the stream is not enough
 * either, because a child that the parent forked keeps the socket open. */
static int await_request(pid_t parent) {
  struct pollfd control = {.fd = CONTROL, .events = POLLIN};
  while (getppid() == parent)
    if (poll(&control, 1, PARENT_CHECK_MILLISECONDS) > 0) return 1;
  return 0;
}

static void start_channel(int socket) {
  pthread_t thread;
  if (socket < 0 || pthread_create(&thread, NULL, serve_channel, (void *)(intptr_t)socket) != 0) {
    fputs("pyoffload: a strict device has run out of threads or descriptors\n", stderr);
    _exit(1);
  }
  pthread_detach(thread);
}

int main(int count, char **arguments) {
  if (count == 2) restart_at_other_addresses(arguments[0], arguments[1]);
  if (count != 3) return 2;
  restore_stack_size(strtoul(arguments[2], NULL, 10));
  close_inherited_files();
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  /* The terminal sends these to the parent too, and it decides. */
  signal(SIGINT, SIG_IGN);
  signal(SIGQUIT, SIG_IGN);
  report_crashes();

  struct message request;
  int descriptors[2];
  while (await_request(atoi(arguments[1])) && receive(CONTROL, &request, descriptors)) {
    if (request.operation == NEW_CHANNEL) start_channel(descriptors[0]);
    if (request.operation == INTERRUPT) pthread_kill((pthread_t)request.first, SIGXCPU);
    if (request.operation == QUIT) return 0;
  }
  _exit(0); /* The parent is gone, and a kernel may still be running. */
}
