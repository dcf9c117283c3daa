/* The part of libcuda.so.1 that detection calls: two GPUs on a CUDA 12.2 driver. */
#include <stdio.h>
#include <stdlib.h>

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, FIRST_HANDLE = 40 };

static const struct {
  const char *name;
  int major, minor;
} gpus[] = {
    {"NVIDIA A10", 8, 6},
    {"NVIDIA H100", 9, 0},
};
static int initialised;

int cuInit(unsigned flags) {
  const char *status = getenv("FAKE_CUDA_INIT_STATUS");
  initialised = !flags;
  return status ? atoi(status) : 0;
}

int cuDriverGetVersion(int *version) {
  *version = 12020;
  return 0;
}

int cuDeviceGetCount(int *count) {
  *count = 2;
  return initialised ? 0 : NOT_INITIALIZED;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = FIRST_HANDLE + ordinal;
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  if (device < FIRST_HANDLE || (attribute != 75 && attribute != 76)) return INVALID_VALUE;
  *value = attribute == 75 ? gpus[device - FIRST_HANDLE].major : gpus[device - FIRST_HANDLE].minor;
  return 0;
}

int cuDeviceGetName(char *name, int length, int device) {
  snprintf(name, (size_t)length, "%s", gpus[device - FIRST_HANDLE].name);
  return 0;
}
