/* Prints the seconds that HIP alone takes to launch and wait, on an idle software GPU:
 * hip_launch CODE_OBJECT, which is this file built for the GPU. */
#ifdef __AMDGPU__
__attribute__((amdgpu_kernel)) void empty(void) {}
#else
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include "api.h"

enum { CALLS = 5000 };

hipError_t hipModuleLoad(hipModule_t *, const char *);

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static bool run(hipFunction_t kernel, hipStream_t stream) {
  return !hipModuleLaunchKernel(kernel, 1, 1, 1, 256, 1, 1, 0, stream, NULL, NULL) &&
         !hipStreamSynchronize(stream);
}

int main(int argc, char **argv) {
  hipModule_t module;
  hipFunction_t kernel;
  hipStream_t stream;
  if (argc != 2 || hipModuleLoad(&module, argv[1]) ||
      hipModuleGetFunction(&kernel, module, "empty") ||
      hipStreamCreateWithFlags(&stream, hipStreamNonBlocking) || !run(kernel, stream))
    return 1;
  *(bool *)dlsym(dlopen(NULL, RTLD_NOW), "software_amdgpu_is_idle") = true;
  const double start = now();
  for (int i = 0; i < CALLS; i++)
    if (!run(kernel, stream)) return 1;
  printf("%g\n", (now() - start) / CALLS);
}
#endif
