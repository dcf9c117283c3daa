/* Serves one request at a time. The parent opens a channel for each thread that is waiting. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process.h"
#include "launch.h"

enum { THREAD, MAP, PROTECT, OPEN, FIND, CLOSE, READ, WRITE, LAUNCH };

struct reply {
  uint64_t first, second;
  const void *bytes;
  size_t size;
};

static int read_all(int socket, void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t step = recv(socket, (char *)bytes + done, size - done, MSG_WAITALL);
    if (step == 0 || (step < 0 && errno != EINTR)) return 0;
    if (step > 0) done += step;
  }
  return 1;
}

static int write_all(int socket, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t step = send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
    if (step < 0 && errno != EINTR) return 0;
    if (step > 0) done += step;
  }
  return 1;
}

int receive(int socket, struct message *request, int descriptors[2]) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
  struct msghdr header = {.msg_iov = &(struct iovec){request, sizeof *request},
                          .msg_iovlen = 1,
                          .msg_control = control,
                          .msg_controllen = sizeof control};
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
  if (size <= 0) return 0;
  descriptors[0] = descriptors[1] = -1;
  const struct cmsghdr *passed = CMSG_FIRSTHDR(&header);
  if (passed) memcpy(descriptors, CMSG_DATA(passed), passed->cmsg_len - CMSG_LEN(0));
  return read_all(socket, (char *)request + size, sizeof *request - size);
}

/* Maps the file at `path` as the device's memory, all of it inaccessible. Returns errno. */
static int map_memory(void *address, size_t size, const char *path) {
  const int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return errno;
  const void *mapped = mmap(address, size, PROT_NONE, MAP_SHARED | MAP_NORESERVE, file, 0);
  const int error = mapped == address ? 0 : mapped == MAP_FAILED ? errno : EEXIST;
  close(file);
  return error;
}

/* Replies with the first error of mprotect and of madvise. */
static struct reply protect(const void *bytes, size_t size) {
  const struct change {
    void *start;
    size_t size;
    int protection, advice; /* Without advice, the protection applies. */
  } *changes = bytes;
  struct reply errors = {0};
  for (const struct change *at = changes; at < changes + size / sizeof *changes; at++) {
    if (!at->advice && mprotect(at->start, at->size, at->protection) && !errors.first)
      errors.first = errno;
    if (at->advice && madvise(at->start, at->size, at->advice) && !errors.second)
      errors.second = errno;
  }
  return errors;
}

/* Replies with the handle and the load address, or with the linker's message. */
static struct reply open_library(const char *path, int mode) {
  void *handle = dlopen(path, mode);
  struct link_map *library;
  if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &library) == 0)
    return (struct reply){.first = (uintptr_t)handle, .second = library->l_addr};
  const char *error = dlerror();
  return (struct reply){.bytes = error, .size = strlen(error)};
}

static struct reply answer(const struct message *request, char *bytes) {
  void *address = (void *)(uintptr_t)request->first;
  switch (request->operation) {
  case THREAD: return (struct reply){.first = (uintptr_t)pthread_self()};
  case MAP: return (struct reply){.first = map_memory(address, request->second, bytes)};
  case PROTECT: return protect(bytes, request->size);
  case OPEN: return open_library(bytes, request->first);
  case FIND: return (struct reply){.first = (uintptr_t)dlsym(address, bytes)};
  case CLOSE: dlclose(address); break;
  case READ: /* The request brings room for the answer, so that a bad address faults here. */
    return (struct reply){.bytes = memcpy(bytes, address, request->size), .size = request->size};
  case WRITE: memcpy(address, bytes, request->size); break;
  case LAUNCH: pyoffload_launch((const struct frame *)bytes); break;
  }
  return (struct reply){0};
}

/* Output goes wherever the parent's goes now, which may have changed since we started. */
static void adopt_output(const int descriptors[2]) {
  for (int i = 0; i < 2; i++) {
    if (descriptors[i] <= STDERR_FILENO) continue;
    dup2(descriptors[i], STDOUT_FILENO + i);
    close(descriptors[i]);
  }
}

void *serve_channel(void *given) {
  const int socket = (intptr_t)given;
  struct message request;
  int descriptors[2];
  for (int open = 1; open && receive(socket, &request, descriptors);) {
    adopt_output(descriptors);
    char *bytes = calloc(request.size + 1, 1);
    if (!bytes) abort();
    if ((open = read_all(socket, bytes, request.size))) {
      const struct reply reply = answer(&request, bytes);
      const struct message head = {request.operation, reply.first, reply.second, reply.size};
      pyoffload_flush_output();
      open = write_all(socket, &head, sizeof head) && write_all(socket, reply.bytes, reply.size);
    }
    free(bytes);
  }
  close(socket);
  return NULL;
}
