/* Stands before libgomp's constructs and data routines, and passes each on. A plugin is told of
   neither libraries, nor source lines, nor variables, and this is where they can be seen. */
#include "gomp.h"

#include <stdarg.h>

enum { ASYNC_SYNC = -2, DEFAULT_DEVICE = -1, HOST_FALLBACK = -2 };
enum { TARGET_EXIT_DATA = 2 };
enum { KIND_ALLOC = 0, KIND_TO = 1, KIND_FROM = 2, KIND_DELETE = 7, KIND_RELEASE = 0x17 };
enum { KIND_DETACH = 0x51, KIND_FORCE = 0x80 };
/* The tagged arguments of GOACC_parallel_keyed. */
enum { LAUNCH_DIMENSIONS = 1, LAUNCH_ASYNC = 2, LAUNCH_WAIT = 3, LAUNCH_OPERAND = 0xffff };
#define LAUNCH_TAG(code, operand) ((unsigned)(code) << 28 | (operand))

#define CLAUSES size_t count, void **addresses, size_t *sizes, unsigned short *kinds
#define WITH_CLAUSES .count = count, .addresses = addresses, .sizes = sizes, .kinds = kinds
/* OpenACC's flags arrive inverted. */
#define OPENACC(flags) .is_openacc = true, .on_host = ~(flags) & 1, .caller = WORD(CALLER)
#define OPENMP(number) .device = number, .on_host = (number) == HOST_FALLBACK, .caller = WORD(CALLER)

#define HIDDEN_FOR(name, caller) (refresh_binaries(), hidden_function(__COUNTER__, #name, caller))
#define HIDDEN(name) HIDDEN_FOR(name, CALLER)
#define CALL(hidden, name) ((__typeof__(name) *)(hidden)->address)
/* Runs `call` as the construct. */
#define PERFORM(hidden, record, call)                                                           \
  do {                                                                                             \
    const struct construct *outer = current;\
    const bool is_observed = begin(hidden, record);                                             \
    call;                                                                                          \
    if (is_observed) FORWARD_IF_OPEN("end", 0);\
    current = outer;                                                                              \
  } while (0)

static atomic_bool observed;
static _Thread_local const struct construct *current;

void pyoffload_gomp_observe(void) { observed = true; }
const struct construct *current_construct(void) { return current; }

static void synchronize(void) {
  static atomic_ulong known;
  const unsigned long changes = refresh_binaries();
  if (changes == known) return;
  FORWARD_IF_OPEN("synchronize", 0);
  known = changes;
}

static bool begin(const struct hidden_function *hidden, const struct construct *construct) {
  struct libgomp *libgomp = hidden->libgomp;
  if (current && construct->is_routine) return false; /* It is libgomp's own call. */
  current = construct;
  if (!libgomp) return false;
  count_devices(libgomp);
  if (libgomp != served_libgomp()) {
    if (construct->kind == TARGET && !construct->on_host)
      refuse_region(libgomp, binary_at(POINTER(construct->region)));
    return false;
  }
  synchronize();
  if (construct->kind == UPDATE && construct->is_openacc && !construct->count &&
      !construct->on_host)
    FORWARD_IF_OPEN("empty update", construct->caller);
  return observed && construct->kind != OTHER && FORWARD_IF_OPEN("begin", WORD(construct));
}

EXPORTED void GOACC_wait(int async, int waits, ...);

/* C cannot pass variable arguments on, so a `wait` clause becomes a directive for each queue. */
static void wait_for(const struct construct *construct, int waits, va_list *queues) {
  const struct hidden_function *hidden = HIDDEN_FOR(GOACC_wait, POINTER(construct->caller));
  const struct construct *outer = current;
  current = construct;
  while (waits-- > 0) {
    const int queue = va_arg(*queues, int);
    if (!construct->on_host) CALL(hidden, GOACC_wait)(construct->async, 1, queue);
  }
  current = outer;
}

#define WAIT_FOR_THE_REST(construct, waits)                                                        \
  do {                                                                                             \
    va_list queues;                                                                                \
    va_start(queues, waits);                                                                       \
    if (waits) wait_for(construct, waits, &queues);                                                \
    va_end(queues);                                                                                \
  } while (0)

void GOACC_wait(int async, int waits, ...) {
  const struct construct construct = {OTHER, OPENACC(-1), .async = async};
  WAIT_FOR_THE_REST(&construct, waits);
  if (!waits) CALL(HIDDEN(GOACC_wait), GOACC_wait)(async, 0);
}

EXPORTED void GOACC_parallel_keyed(int flags, void (*region)(void *), CLAUSES, ...) {
  const struct hidden_function *hidden = HIDDEN(GOACC_parallel_keyed);
  struct construct construct = {TARGET, OPENACC(flags), .async = ASYNC_SYNC, .region = WORD(region),
                                WITH_CLAUSES};
  unsigned extents[3] = {0};
  va_list rest;
  va_start(rest, kinds);
  for (unsigned tag; (tag = va_arg(rest, unsigned));) {
    const unsigned operand = tag & LAUNCH_OPERAND;
    if (tag == LAUNCH_TAG(LAUNCH_ASYNC, operand)) {
      construct.async = operand == LAUNCH_OPERAND ? va_arg(rest, int) : (int)operand;
    } else if (tag == LAUNCH_TAG(LAUNCH_WAIT, operand)) {
      wait_for(&construct, operand, &rest);
    } else if (tag == LAUNCH_TAG(LAUNCH_DIMENSIONS, operand)) {
      for (int axis = 0; axis < 3; axis++)
        if (operand >> axis & 1) extents[axis] = va_arg(rest, unsigned);
    } else {
      die("an OpenACC region has the unknown argument %#x; build with GCC 12 to 14", tag);
    }
  }
  va_end(rest);
  PERFORM(hidden, &construct,
          CALL(hidden, GOACC_parallel_keyed)(
              flags, region, count, addresses, sizes, kinds, LAUNCH_TAG(LAUNCH_DIMENSIONS, 7),
              extents[0], extents[1], extents[2], LAUNCH_TAG(LAUNCH_ASYNC, LAUNCH_OPERAND),
              construct.async, 0));
}

static enum construct_kind direction_of(size_t count, const unsigned short *kinds) {
  for (size_t i = 0; i < count; i++) {
    const int kind = kinds[i] & 0xff & ~KIND_FORCE;
    if (kind == KIND_FROM || kind == KIND_DELETE || kind == KIND_RELEASE || kind == KIND_DETACH)
      return EXIT_DATA;
  }
  return ENTER_DATA;
}

#define QUEUED_DIRECTIVE(name, kind)                                                               \
  EXPORTED void name(int flags, CLAUSES, int async, int waits, ...) {                              \
    const struct hidden_function *hidden = HIDDEN(name);                                           \
    const struct construct construct = {kind, OPENACC(flags), .async = async, WITH_CLAUSES};       \
    WAIT_FOR_THE_REST(&construct, waits);                                                          \
    PERFORM(hidden, &construct,                                                                    \
            CALL(hidden, name)(flags, count, addresses, sizes, kinds, async, 0));                  \
  }

QUEUED_DIRECTIVE(GOACC_enter_data, ENTER_DATA)
QUEUED_DIRECTIVE(GOACC_exit_data, EXIT_DATA)
QUEUED_DIRECTIVE(GOACC_enter_exit_data, direction_of(count, kinds))
QUEUED_DIRECTIVE(GOACC_update, UPDATE)

#define SYNCHRONOUS_DIRECTIVE(name, kind)                                                          \
  EXPORTED void name(int flags, CLAUSES) {                                                         \
    const struct hidden_function *hidden = HIDDEN(name);                                           \
    const struct construct construct = {kind, OPENACC(flags), .async = ASYNC_SYNC, WITH_CLAUSES};  \
    PERFORM(hidden, &construct, CALL(hidden, name)(flags, count, addresses, sizes, kinds));        \
  }

SYNCHRONOUS_DIRECTIVE(GOACC_data_start, START_DATA)
SYNCHRONOUS_DIRECTIVE(GOACC_declare, direction_of(count, kinds))

EXPORTED void GOACC_data_end(void) {
  const struct hidden_function *hidden = HIDDEN(GOACC_data_end);
  const struct construct construct = {END_DATA, OPENACC(-1), .async = ASYNC_SYNC};
  PERFORM(hidden, &construct, CALL(hidden, GOACC_data_end)());
}

/* One form serves them all: an argument that a routine lacks is passed on unread, and so is a
   result. Another library may have a function of such a name, so only a call that was linked to
   libgomp's version of the symbol comes here. */
#define ROUTINE(name, version, construct_kind, map_kind, queue) \
  __asm__(".symver routine_" #name ", " #name "@OACC_" #version); \
  EXPORTED void *routine_##name(void *address, size_t size, int async) {                                     \
    const struct hidden_function *hidden = HIDDEN(name);                                           \
    const struct construct construct = {construct_kind, OPENACC(-1), .is_routine = true,           \
                                        .async = queue, .count = 1, .addresses = &address,         \
                                        .sizes = &size, .kinds = &(unsigned short){map_kind}};     \
    void *result;                                                                                  \
    PERFORM(hidden, &construct, result = CALL(hidden, routine_##name)(address, size, async));                \
    return result;                                                                                 \
  }

#define ROUTINES(name, version, construct_kind, map_kind)                                                   \
  ROUTINE(name, version, construct_kind, map_kind, ASYNC_SYNC)                                              \
  ROUTINE(name##_async, 2.5, construct_kind, map_kind, async)

ROUTINES(acc_copyin, 2.0, ENTER_DATA, KIND_TO)
ROUTINES(acc_create, 2.0, ENTER_DATA, KIND_ALLOC)
ROUTINES(acc_copyout, 2.0, EXIT_DATA, KIND_FROM)
ROUTINES(acc_copyout_finalize, 2.5, EXIT_DATA, KIND_FROM)
ROUTINES(acc_delete, 2.0, EXIT_DATA, KIND_RELEASE)
ROUTINES(acc_delete_finalize, 2.5, EXIT_DATA, KIND_DELETE)
ROUTINES(acc_update_device, 2.0, UPDATE, KIND_TO)
ROUTINES(acc_update_self, 2.0, UPDATE, KIND_FROM)
ROUTINE(acc_present_or_copyin, 2.0, ENTER_DATA, KIND_TO, ASYNC_SYNC)
ROUTINE(acc_present_or_create, 2.0, ENTER_DATA, KIND_ALLOC, ASYNC_SYNC)
ROUTINE(acc_pcopyin, 2.0.1, ENTER_DATA, KIND_TO, ASYNC_SYNC)
ROUTINE(acc_pcreate, 2.0.1, ENTER_DATA, KIND_ALLOC, ASYNC_SYNC)
/* A library that was just opened may start by asking after its `declare` variables. */
ROUTINE(acc_is_present, 2.0, OTHER, KIND_ALLOC, ASYNC_SYNC)
ROUTINE(acc_deviceptr, 2.0, OTHER, KIND_ALLOC, ASYNC_SYNC)

/* With no `async_run` in the plugin, libgomp waits for a `nowait` region. */
EXPORTED void GOMP_target_ext(int device, void (*region)(void *), CLAUSES, unsigned flags,
                              void **depend, void **limits) {
  const struct hidden_function *hidden = HIDDEN(GOMP_target_ext);
  const struct construct construct = {TARGET, OPENMP(device), .deferred = depend,
                                      .region = WORD(region), WITH_CLAUSES};
  PERFORM(hidden, &construct,
          CALL(hidden, GOMP_target_ext)(device, region, count, addresses, sizes, kinds, flags,
                                        depend, limits));
}

EXPORTED void GOMP_target_data_ext(int device, CLAUSES) {
  const struct hidden_function *hidden = HIDDEN(GOMP_target_data_ext);
  const struct construct construct = {START_DATA, OPENMP(device), WITH_CLAUSES};
  PERFORM(hidden, &construct,
          CALL(hidden, GOMP_target_data_ext)(device, count, addresses, sizes, kinds));
}

EXPORTED void GOMP_target_end_data(void) {
  const struct hidden_function *hidden = HIDDEN(GOMP_target_end_data);
  const struct construct construct = {END_DATA, OPENMP(DEFAULT_DEVICE)};
  PERFORM(hidden, &construct, CALL(hidden, GOMP_target_end_data)());
}

#define STANDALONE_DIRECTIVE(name, kind)                                                           \
  EXPORTED void name(int device, CLAUSES, unsigned flags, void **depend) {                         \
    const struct hidden_function *hidden = HIDDEN(name);                                           \
    const struct construct construct = {kind, OPENMP(device), .deferred = depend, WITH_CLAUSES};   \
    PERFORM(hidden, &construct,                                                                    \
            CALL(hidden, name)(device, count, addresses, sizes, kinds, flags, depend));            \
  }

STANDALONE_DIRECTIVE(GOMP_target_update_ext, UPDATE)
STANDALONE_DIRECTIVE(GOMP_target_enter_exit_data,
                     (flags & TARGET_EXIT_DATA) ? EXIT_DATA : ENTER_DATA)

_Static_assert(__COUNTER__ <= MOST_HIDDEN_FUNCTIONS, "each use of HIDDEN needs a place");
