/* Starts and ends a strict device's process. Its main thread only hands out channels. */
#define _GNU_SOURCE
#include "process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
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
  /* Where the application has closed one of its streams, a channel must not take the number. */
  for (int filler = 0; filler >= 0 && filler <= STDERR_FILENO;)
    if ((filler = open("/dev/null", O_RDWR)) > STDERR_FILENO) close(filler);
  DIR *open_files = opendir("/proc/self/fd");
  if (!open_files) return;
  for (struct dirent *entry; (entry = readdir(open_files));) {
    const int descriptor = atoi(entry->d_name);
    if (descriptor > CONTROL && descriptor != dirfd(open_files)) close(descriptor);
  }
  closedir(open_files);
}

/* The application may close every descriptor that it does not know. It then connects here. */
static int listen_for_parent(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const char *name = getenv("PYOFFLOAD_RUN_SOCKET");
  if (!name) return -1;
  const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%.100s", name);
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (bind(listener, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0 &&
      listen(listener, 8) == 0)
    return listener;
  close(listener);
  return -1;
}

static bool accept_parent(int listener, pid_t parent) {
  struct ucred peer;
  const int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  const bool accepted =
      getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
      peer.pid == parent && dup3(connection, CONTROL, O_CLOEXEC) == CONTROL;
  close(connection);
  return accepted;
}

/* An exec closes the sockets too, and leaves the parent's number. It also ends the address space
 * that an open map describes, which then reads as empty. */
static int open_map_of(pid_t parent) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/maps", (int)parent);
  return open(path, O_RDONLY | O_CLOEXEC);
}

static bool is_same_program(int map) {
  char byte;
  return pread(map, &byte, 1, 0) == 1;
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
  const pid_t parent = atoi(arguments[1]);
  const int map = open_map_of(parent);
  report_crashes();

  /* PR_SET_PDEATHSIG would fire when the spawning thread ends. The end of the stream is not enough
   * either, because a child that the parent forked keeps the socket open. */
  struct pollfd sockets[] = {{CONTROL, POLLIN, 0}, {listen_for_parent(), POLLIN, 0}};
  while (getppid() == parent && (sockets[0].fd == CONTROL || is_same_program(map))) {
    if (poll(sockets, 2, PARENT_CHECK_MILLISECONDS) <= 0) continue;
    struct message request;
    int descriptors[2];
    if (!sockets[0].revents) {
      if (accept_parent(sockets[1].fd, parent)) sockets[0].fd = CONTROL;
    } else if (!receive(CONTROL, &request, descriptors)) {
      sockets[0].fd = -1;
    } else {
      if (request.operation == NEW_CHANNEL) start_channel(descriptors[0]);
      if (request.operation == INTERRUPT) pthread_kill((pthread_t)request.first, SIGXCPU);
      if (request.operation == QUIT) return 0;
    }
  }
  _exit(0); /* The parent is gone, and a kernel may still be running. */
}
