/* Preloaded, this makes the kernel look older than Linux 5.14 to madvise. */
#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int madvise(void *address, size_t size, int advice) {
  if (advice < 22) return syscall(SYS_madvise, address, size, advice);
  errno = EINVAL;
  return -1;
}
