/* The functions that libgomp looks up in a plugin. It is compiled once for each name that libgomp
   opens, with PLUGIN as 0 or 1. A failure is fatal in Python, so none is returned. */
#include "../native/gomp.h"

/* With NATIVE_EXEC, libgomp hands over the host version of a region. With no SHARED_MEM, it copies. */
enum { NATIVE_EXEC = 2, OPENMP = 4, OPENACC = 8 };

#define HOOK(name) EXPORTED GOMP_OFFLOAD_##name
#define WORK pyoffload_gomp_work
#define ASK(request, ...) WORK.forward(request, false, WORDS(__VA_ARGS__))
#define ASK_IF_OPEN(request, ...) WORK.forward(request, true, WORDS(__VA_ARGS__))

/* libgomp does not say on which device an OpenACC region runs, but it tells each thread's. */
static _Thread_local int threads_device;

static int numbered(int device) { return WORK.offer(PLUGIN)->first + device; }

unsigned HOOK(version)(void) { return WORK.version(CALLER); }
/* With none, a release that is not served asks for no function that is missing here. */
unsigned HOOK(get_caps)(void) {
  return WORK.can_serve(CALLER) ? NATIVE_EXEC | OPENMP | OPENACC : 0;
}
int HOOK(get_type)(void) { return WORK.offer(PLUGIN)->type; }
int HOOK(get_num_devices)(void) { return WORK.count(PLUGIN, CALLER); }
EXPORTED const char *GOMP_OFFLOAD_get_name(void) { return WORK.offer(PLUGIN)->name; }

bool HOOK(init_device)(int device) {
  WORK.open(numbered(device));
  return true;
}

/* The device stays open until exit, so that tools hear of what was left mapped. */
bool HOOK(fini_device)(void) { return true; }

/* Later releases pass more, for reverse offload and indirect calls. */
int HOOK(load_image)(int device, unsigned version, const void *table, struct address_range **out) {
  (void)version;
  return WORK.load(numbered(device), table, out);
}

bool HOOK(unload_image)(int device, unsigned version, const void *table) {
  (void)version;
  WORK.unload(numbered(device), table);
  return true;
}

EXPORTED void *GOMP_OFFLOAD_alloc(int device, size_t size) {
  return WORK.allocate(numbered(device), size);
}

bool HOOK(free)(int device, void *address) {
  WORK.release(numbered(device), address);
  return true;
}

#define COPY(name, direction, queue, ...)                                                          \
  bool HOOK(name)(int device, void *to, const void *from, size_t size, ##__VA_ARGS__) {            \
    WORK.copy(numbered(device), queue, to, from, size, direction);                                 \
    return true;                                                                                   \
  }

COPY(host2dev, ENGINE_TO_DEVICE, NULL)
COPY(dev2host, ENGINE_TO_HOST, NULL)
COPY(dev2dev, ENGINE_ON_DEVICE, NULL)
COPY(openacc_async_host2dev, ENGINE_TO_DEVICE, queue, struct queue *queue)
COPY(openacc_async_dev2host, ENGINE_TO_HOST, queue, struct queue *queue)

void HOOK(run)(int device, void *region, void *data, void **clauses) {
  WORK.run_openmp(numbered(device), region, data, clauses);
}

EXPORTED void *GOMP_OFFLOAD_openacc_create_thread_data(int device) {
  threads_device = numbered(device);
  return NULL;
}

void HOOK(openacc_destroy_thread_data)(void) {}

void HOOK(openacc_async_exec)(void *region, size_t count, void **host, void **device,
                              unsigned *extents, void *mapping, struct queue *queue) {
  (void)extents, (void)mapping;
  WORK.run_openacc(threads_device, queue, region, count, host, device);
}

void HOOK(openacc_exec)(void *region, size_t count, void **host, void **device) {
  WORK.run_openacc(threads_device, NULL, region, count, host, device);
}

EXPORTED struct queue *GOMP_OFFLOAD_openacc_async_construct(int device) {
  return POINTER(ASK("open queue", numbered(device)));
}

bool HOOK(openacc_async_destruct)(struct queue *queue) {
  WORK.close_queue(queue);
  return true;
}

int HOOK(openacc_async_test)(struct queue *queue) { return WORK.test(queue); }

bool HOOK(openacc_async_synchronize)(struct queue *queue) {
  ASK_IF_OPEN("wait", WORD(queue));
  return true;
}

bool HOOK(openacc_async_serialize)(struct queue *earlier, struct queue *later) {
  ASK_IF_OPEN("follow", WORD(later), WORD(earlier));
  return true;
}

void HOOK(openacc_async_queue_callback)(struct queue *queue, void *function, void *data) {
  ASK_IF_OPEN("call", WORD(queue), WORD(function), WORD(data));
}

/* The result is a union of a size and a string, which both ABIs return as one word. */
word HOOK(openacc_get_property)(int device, int property) {
  return ASK("property", numbered(device), property);
}
