/* The image that each device loads beside its copies of GCC's binaries. It starts their regions,
   and answers the routines that ask where they are. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

enum { ACC_DEVICE_NOT_HOST = 4, HOST_FALLBACK = -2, THREAD_LIMIT_IN_NEXT_WORD = 0x280 };

/* Python fills in these two. */
struct {
  int32_t type, number, count;
} identity;
char libgomp_path[4096];

/* Where libgomp may store the address of a `link` variable, for a GPU's code to follow. */
void *unread_pointer;

typedef void region(void *arguments);
typedef void target_construct(int device, region *, size_t count, void **addresses, size_t *sizes,
                              unsigned short *kinds, unsigned flags, void **depend, void **clauses);

/* The arguments follow `count` or, if that is negative, are in the array that follows it. */
#define GATHER(arguments, count)                                                                   \
  void *own[count > 0 ? count : 1], **arguments = own;                                             \
  va_list rest;                                                                                    \
  va_start(rest, count);                                                                           \
  if (count < 0) arguments = va_arg(rest, void **);                                                \
  for (intptr_t i = 0; i < count; i++)                                                             \
    own[i] = va_arg(rest, void *);                                                                 \
  va_end(rest)

void openacc_region(region *code, intptr_t thread_limit, intptr_t count, ...) {
  (void)thread_limit;
  GATHER(arguments, count);
  code(arguments);
}

/* A region starts a task with settings of its own, and only libgomp's host fallback can make one. */
void openmp_region(region *code, intptr_t thread_limit, intptr_t count, ...) {
  static target_construct *_Atomic target;
  if (!target) target = dlsym(dlopen(libgomp_path, RTLD_LAZY), "GOMP_target_ext");
  GATHER(arguments, count);
  void *clauses[] = {(void *)THREAD_LIMIT_IN_NEXT_WORD, (void *)thread_limit, NULL};
  target(HOST_FALLBACK, code, 0, arguments, NULL, NULL, 0, NULL, clauses);
}

/* A copy's import of NAME is bound to on_device_NAME. Those that end in _ are Fortran's. */
int on_device_acc_on_device(int type) {
  return type == ACC_DEVICE_NOT_HOST || type == identity.type;
}
int on_device_acc_on_device_h_(const int *type) { return on_device_acc_on_device(*type); }

#define ANSWER(name, value)                                                                        \
  int on_device_##name(void) { return value; }                                                     \
  int on_device_##name##_(void) { return value; }

ANSWER(omp_is_initial_device, 0)
ANSWER(omp_get_device_num, identity.number)
ANSWER(omp_get_num_devices, identity.count)
ANSWER(omp_get_initial_device, identity.count)
