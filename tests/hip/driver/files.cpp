// Stands before libc and libdrm, so that ROCr finds /dev/kfd, render nodes and a topology in sysfs.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "driver.h"

#define NEXT(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

void fatal(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("software amdgpu: ", stderr);
  vfprintf(stderr, format, arguments);
  fputs("\n", stderr);
  abort();
}

const char *setting(const char *name) {
  return getenv((std::string("SOFTWARE_AMDGPU_") + name).c_str());
}

namespace {

// Each device file is a descriptor of one empty file, by which `ioctl` and `mmap` know it.
struct stat device_file;

bool is_device(int descriptor) {
  struct stat file;
  return device_file.st_ino && descriptor >= 0 && !fstat(descriptor, &file) &&
         file.st_ino == device_file.st_ino && file.st_dev == device_file.st_dev;
}

int open_device(const char *failure) {
  if (const char *number = setting(failure)) return errno = atoi(number), -1;
  static const int original = [] {
    start_decoder();
    const int descriptor = memfd_create("software amdgpu", MFD_CLOEXEC);
    fstat(descriptor, &device_file);
    return descriptor;
  }();
  return fcntl(original, F_DUPFD_CLOEXEC, 0);
}

int open_file(const char *path, int flags, va_list rest) {
  if (!strcmp(path, "/dev/kfd")) return open_device("KFD_ERRNO");
  if (!strncmp(path, "/dev/dri/renderD", 16)) return open_device("RENDER_ERRNO");
  const bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  return syscall(SYS_openat, AT_FDCWD, path, flags, creates ? va_arg(rest, int) : 0);
}

std::string redirected(const char *path) {
  constexpr char topology[] = "/sys/devices/virtual/kfd/kfd/topology";
  if (strncmp(path, topology, strlen(topology)) || !setting("TOPOLOGY")) return path;
  return setting("TOPOLOGY") + std::string(path + strlen(topology));
}

} // namespace

EXPORTED int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = open_file(path, flags, rest);
  va_end(rest);
  return descriptor;
}

EXPORTED int open64(const char *, int, ...) __attribute__((alias("open")));

EXPORTED FILE *fopen(const char *path, const char *mode) {
  static const auto next = NEXT(fopen);
  return next(path ? redirected(path).c_str() : path, mode);
}

EXPORTED DIR *opendir(const char *path) {
  static const auto next = NEXT(opendir);
  return next(redirected(path).c_str());
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int descriptor,
                    off_t offset) {
  if (is_device(descriptor)) {
    flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    protection = PROT_READ | PROT_WRITE, descriptor = -1, offset = 0;
  }
  return (void *)syscall(SYS_mmap, address, size, protection, flags, descriptor, offset);
}

EXPORTED int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *arguments = va_arg(rest, void *);
  va_end(rest);
  if (_IOC_TYPE(request) != 'K' || !is_device(descriptor))
    return syscall(SYS_ioctl, descriptor, request, arguments);
  const int failure = serve_request(request, arguments);
  return failure ? (errno = failure, -1) : 0;
}

EXPORTED int drmOpenRender(int) { return open_device("RENDER_ERRNO"); }

#pragma GCC visibility push(default)
extern "C" {

int amdgpu_device_initialize(int, u32 *major, u32 *minor, amdgpu_device_handle *handle) {
  *major = 3, *minor = 57, *handle = reinterpret_cast<amdgpu_device_handle>(&device_file);
  return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle) { return 0; }
int amdgpu_device_get_fd(amdgpu_device_handle) { return open_device("RENDER_ERRNO"); }
const char *amdgpu_get_marketing_name(amdgpu_device_handle) {
  return "Software gfx1100 (not a GPU)";
}

int amdgpu_query_gpu_info(amdgpu_device_handle, amdgpu_gpu_info *info) {
  *info = {};
  info->family_id = 145;           // AMDGPU_FAMILY_GC_11_0_0
  info->gpu_counter_freq = 100000; // In kHz.
  return 0;
}
}
#pragma GCC visibility pop
