/* The plugin's work: in a device's engine if it is synchronous and unobserved, else in Python. */
#include "gomp.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The words of GOMP_target_ext's last argument. */
enum { CLAUSE_DEVICES = 0x7f, CLAUSE_HAS_WORD = 0x80, CLAUSE_NAME = 0xff00, THREAD_LIMIT = 0x200 };
enum { CLAUSE_VALUE_SHIFT = 16 };
/* In place of a count of arguments: they are in the array that follows. */
enum { IN_ARRAY = -1 };

static struct offer offers[PLUGINS];
static struct {
  struct engine *_Atomic engine;
  atomic_bool is_busy;
} devices[MOST_DEVICES];

void pyoffload_gomp_offer(int plugin, int type, const char *name, int count) {
  offers[plugin] = (struct offer){type, plugin ? offers[0].count : 0, count, ""};
  snprintf(offers[plugin].name, sizeof offers->name, "%s", name);
}

void pyoffload_gomp_publish(int number, void *engine) { devices[number].engine = engine; }
void pyoffload_gomp_set_busy(int number, bool busy) { devices[number].is_busy = busy; }

int offered_devices(void) { return offers[0].count + offers[1].count; }

void withdraw_devices(void) {
  for (int number = 0; number < MOST_DEVICES; number++)
    devices[number].engine = NULL;
}

/* A forked child must not touch an engine, whose lock another thread may have held. */
__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, withdraw_devices);
}

static unsigned version(const void *caller) { return interface_version(libgomp_at(caller)); }
static bool can_serve(const void *caller) { return is_served_release(libgomp_at(caller)); }
static const struct offer *offer(int plugin) { return &offers[plugin]; }

static int count(int plugin, const void *caller) {
  struct libgomp *libgomp = libgomp_at(caller);
  if (libgomp && !libgomp->has_loaded_plugin) {
    libgomp->has_loaded_plugin = true;
    if (accept_libgomp(libgomp)) FORWARD("start", WORD(libgomp->path), libgomp->release);
  }
  return libgomp && libgomp->refusal ? 0 : offers[plugin].count;
}

static void examine_exit(int status, void *unused) {
  (void)unused;
  const struct construct *construct = current_construct();
  /* libgomp's own errors end the program so, and name no line. */
  if (status && construct) FORWARD_IF_OPEN("ended inside", WORD(construct));
  /* A queued region that calls exit cannot wait for its own queue, or for the lock that libgomp
     holds while the program waits for that. */
  if (!FORWARD_IF_OPEN("is on queue", 0)) return;
  fflush(NULL);
  _exit(status);
}

static void come_before_libgomp(void) {
  watch_for_exit();
  on_exit(examine_exit, NULL);
}

static void open_device(int number) {
  /* libgomp has registered its exit handler by now, and ours must run before that. */
  static pthread_once_t watched = PTHREAD_ONCE_INIT;
  pthread_once(&watched, come_before_libgomp);
  FORWARD("open", number);
}

/* `table` is a host table that Python made, with variables only. */
static int load(int number, const void *table, struct address_range **ranges) {
  const struct address_range *const *bounds = table;
  const size_t variables = bounds[3] - bounds[2];
  if (!(*ranges = calloc(variables, sizeof **ranges))) die("out of memory while loading variables");
  FORWARD("load", number, WORD(table), WORD(*ranges));
  return variables;
}

static void unload(int number, const void *table) {
  FORWARD_IF_OPEN("unload", number, WORD(table));
}

static void *allocate(int number, size_t size) {
  struct engine_call call = {.engine = devices[number].engine};
  if (!call.engine || devices[number].is_busy)
    return POINTER(FORWARD("allocate", number, size, WORD(current_construct())));
  const uintptr_t address = engine_allocate(&call, ENGINE_DEVICE, size ? size : 1);
  if (call.failed) FORWARD("allocation failed", number, WORD(&call), WORD(current_construct()));
  return POINTER(address);
}

static void release(int number, void *address) {
  struct engine_call call = {.engine = devices[number].engine};
  if (!address) return;
  if (!call.engine || devices[number].is_busy)
    FORWARD_IF_OPEN("free", number, WORD(address));
  else if (!engine_free(&call, WORD(address)))
    FORWARD("failed", number, WORD(&call));
}

static void copy(int number, struct queue *queue, void *to, const void *from, size_t size,
                 enum engine_direction direction) {
  struct engine_call call = {.engine = devices[number].engine};
  if (!size) return;
  if (queue || !call.engine)
    FORWARD("copy", number, WORD(queue), WORD(to), WORD(from), size, direction,
            WORD(current_construct()));
  else if (!engine_copy(&call, WORD(to), WORD(from), size, direction))
    FORWARD("failed", number, WORD(&call));
}

static void launch(int number, struct queue *queue, uintptr_t kernel, void *region,
                   word thread_limit, word count, void *arguments) {
  const struct binary *binary = binary_at(region);
  const uintptr_t shift = binary ? binary->shifts[number] : 0;
  struct engine_call call = {.engine = devices[number].engine, .construct = ENGINE_TARGET};
  if (queue || !shift || !call.engine || !engine_find_kernel(call.engine, kernel, &call.kernel)) {
    FORWARD("launch", number, WORD(queue), kernel, WORD(region), thread_limit, count,
            WORD(arguments));
    return;
  }
  /* An engine is published only for a device that can read this thread's stack. */
  const uintptr_t values[] = {WORD(region) + shift, thread_limit, IN_ARRAY, WORD(arguments)};
  struct engine_item items[LENGTH(values)];
  for (size_t i = 0; i < LENGTH(values); i++)
    items[i] = (struct engine_item){.base = values[i], .type = MAP_LITERAL | MAP_TARGET_PARAM};
  call.items = items;
  call.count = LENGTH(items);
  if (!engine_perform(&call)) FORWARD("failed", number, WORD(&call));
}

static word thread_limit_in(void **clauses) {
  while (clauses && *clauses) {
    const word key = WORD(*clauses++);
    const word value = key & CLAUSE_HAS_WORD ? WORD(*clauses++) : key >> CLAUSE_VALUE_SHIFT;
    if ((key & (CLAUSE_NAME | CLAUSE_DEVICES)) == THREAD_LIMIT) return value > 0 ? value : 0;
  }
  return 0;
}

static void run_openmp(int number, void *region, void *data, void **clauses) {
  launch(number, NULL, OPENMP_KERNEL, region, thread_limit_in(clauses), IN_ARRAY, data);
}

/* From GCC 13 on, libgomp has put the arguments on the device. Before, the plugin gathers them. */
static void run_openacc(int number, struct queue *queue, void *region, size_t count, void **host,
                        void **device) {
  if (served_libgomp()->release >= 13) {
    launch(number, queue, OPENACC_KERNEL, region, 0, IN_ARRAY, device);
    return;
  }
  void *arguments[count + 1];
  for (size_t i = 0; i < count; i++)
    arguments[i] = device[i] ? device[i] : host[i];
  launch(number, queue, OPENACC_KERNEL, region, 0, count, arguments);
}

/* libgomp tests a queue before each `wait`, to save the work. That is not the program's test, and
   must not set a held queue going. */
static int test(struct queue *queue) {
  if (runtime_has_closed()) return true;
  return !current_construct() && FORWARD("test", WORD(queue));
}

static void close_queue(struct queue *queue) {
  FORWARD_IF_OPEN("close queue", WORD(queue), program_is_ending());
}

const struct plugin_work pyoffload_gomp_work = {
    .version = version,
    .can_serve = can_serve,
    .offer = offer,
    .count = count,
    .open = open_device,
    .load = load,
    .unload = unload,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .run_openmp = run_openmp,
    .run_openacc = run_openacc,
    .test = test,
    .close_queue = close_queue,
    .forward = forward,
};
