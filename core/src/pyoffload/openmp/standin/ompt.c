/* Finds the program's OMPT tool, which registers with libomp. openmp/_ompt.py calls it. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>

typedef void *lookup_function(const char *name);

/* ompt_start_tool_result_t. libomp keeps the pointer. */
struct client {
  int (*initialize)(lookup_function *lookup, int initial_device, void *data);
  void (*finalize)(void *data);
  uint64_t data;
};

static lookup_function *libomp_lookup;
static _Thread_local struct origin last_origin;

/* libomp calls this only if a tool has started. */
static int initialize(lookup_function *lookup, int initial_device, void *data) {
  (void)initial_device, (void)data;
  libomp_lookup = lookup;
  return 1;
}

static void finalize(void *data) { (void)data; }

/* Starts libomp, and makes this thread known to it. As it starts a tool it counts the devices,
   which comes back to the stand-in, so Python must not be the one that sets it off. */
void start_libomp(void) {
  int (*thread_number)(struct ident *) = libomp_function("__kmpc_global_thread_num");
  if (thread_number) thread_number(NULL);
}

static void connect_tool(server *serve) {
  static struct client client = {initialize, finalize, 0};
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static atomic_bool tried;
  if (tried || !libomp_function("__kmpc_global_thread_num")) return;
  start_libomp();
  void (*connect)(struct client *) = libomp_function("ompt_libomp_connect");
  pthread_mutex_lock(&lock);
  if (!tried && connect) {
    connect(&client);
    if (libomp_lookup) serve("attach_ompt_tool", NULL, (const word[]){WORD(libomp_lookup)}, 1);
  }
  tried = true;
  pthread_mutex_unlock(&lock);
}

void involve_tool(server *serve, struct origin origin) {
  connect_tool(serve);
  if (libomp_lookup) {
    last_origin = origin;
    start_libomp(); /* It has task data only for the threads that it knows. */
  }
}

/* Where the program made this thread's latest request, or null on a thread that made none. */
uintptr_t pyoffload_ompt_caller(void) { return WORD(last_origin.caller); }
bool pyoffload_ompt_is_nowait(void) { return last_origin.nowait; }
