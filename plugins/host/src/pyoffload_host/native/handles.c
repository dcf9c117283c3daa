/* Opens files and images into a record that the caller already holds. Python may be interrupted
 * as a call returns, and would then lose a result that it had not yet stored. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DESCRIPTOR, DEVICE, INODE };

int pyoffload_open_memory_file(int64_t file[3], const char *name) {
  struct stat status;
  int descriptor = memfd_create(name, MFD_CLOEXEC);
  /* With its own output closed, the program would print into this file. */
  if (descriptor >= 0 && descriptor <= STDERR_FILENO) {
    const int low = descriptor;
    descriptor = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
  }
  if (descriptor >= 0 && fstat(descriptor, &status) == 0)
    file[DEVICE] = status.st_dev, file[INODE] = status.st_ino;
  return file[DESCRIPTOR] = descriptor;
}

/* The program may have closed the descriptor, and opened a file of its own under that number. */
void pyoffload_close_memory_file(int64_t file[3]) {
  struct stat status;
  const int descriptor = __atomic_exchange_n(&file[DESCRIPTOR], -1, __ATOMIC_SEQ_CST);
  if (descriptor >= 0 && fstat(descriptor, &status) == 0 &&
      file[DEVICE] == (int64_t)status.st_dev && file[INODE] == (int64_t)status.st_ino)
    close(descriptor);
}

void pyoffload_open_image(void **handle, const char *path) { *handle = dlopen(path, RTLD_NOW); }

void pyoffload_close_image(void **handle) {
  void *opened = __atomic_exchange_n(handle, NULL, __ATOMIC_SEQ_CST);
  if (opened) dlclose(opened);
}
