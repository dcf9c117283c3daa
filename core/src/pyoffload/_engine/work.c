/* Copies and launches: by the backend's native operations if nothing observes, else by callback. */
#include "internal.h"

struct stream {
  struct stream *next;
  uintptr_t handle;
};

struct binding {
  struct range range;
  struct engine_kernel kernel;
};

static struct binding *binding_of(struct engine *engine, uintptr_t key) {
  struct range *range = range_at_or_after(&engine->kernels, key);
  return range && range->begin == key ? (struct binding *)range : NULL;
}

bool engine_bind(struct engine *engine, const struct engine_kernel *kernel) {
  lock(engine);
  struct binding *binding = binding_of(engine, kernel->key);
  if (!binding && !engine->closed && (binding = malloc(sizeof *binding))) {
    binding->range = (struct range){.begin = kernel->key, .end = kernel->key + 1};
    if (!range_insert(&engine->kernels, &binding->range)) free(binding), binding = NULL;
  }
  if (binding) binding->kernel = *kernel;
  unlock(engine);
  return binding || engine->closed;
}

void engine_unbind(struct engine *engine, uintptr_t key) {
  lock(engine);
  struct binding *binding = binding_of(engine, key);
  if (binding) range_remove(&engine->kernels, &binding->range);
  unlock(engine);
  free(binding);
}

bool engine_find_kernel(struct engine *engine, uintptr_t key, struct engine_kernel *kernel) {
  lock(engine);
  const struct binding *binding = binding_of(engine, key);
  if (binding) *kernel = binding->kernel;
  unlock(engine);
  return binding;
}

bool uses_stream(const struct engine_call *call) {
  return call->stream || (has(call->engine, ENGINE_STREAMS) && !call->queued);
}

static bool take_stream(struct engine_call *call) {
  struct engine *engine = call->engine;
  if (call->stream || !uses_stream(call)) return true;
  lock(engine);
  struct stream *idle = engine->idle_streams;
  if (idle) engine->idle_streams = idle->next;
  unlock(engine);
  if (!idle) return CALL_BACK(call, open_stream);
  call->stream = idle->handle;
  free(idle);
  return true;
}

static bool native_succeeded(struct engine_call *call, int status) {
  if (!status) return true;
  if (call->failed) return false;
  fail(call, ENGINE_NATIVE_FAILED, NULL);
  call->fault.detail = status;
  return false;
}

bool engine_copies_natively(const struct engine *engine) {
  return engine->setup.native.copy && !has(engine, ENGINE_SEE_WORK);
}

bool finish_work(struct engine_call *call) {
  struct engine *engine = call->engine;
  if (!call->stream) return !call->failed;
  const struct engine_native *native = &engine->setup.native;
  /* After a failure the backend's own `synchronize` leaves the stream empty and usable. */
  if (call->failed || !native->wait || !engine_copies_natively(engine) ||
      !native_succeeded(call, native->wait(native->state, (void *)call->stream)))
    (void)INSIST(call, wait);
  struct stream *idle = malloc(sizeof *idle);
  lock(engine);
  if (idle) *idle = (struct stream){engine->idle_streams, call->stream};
  if (idle) engine->idle_streams = idle;
  unlock(engine);
  call->stream = 0;
  return !call->failed;
}

void forget_streams(struct engine *engine) {
  for (struct stream *idle; (idle = engine->idle_streams); free(idle))
    engine->idle_streams = idle->next;
}

static bool submit_copy(struct engine_call *call, uintptr_t target, uintptr_t source, size_t size,
                        enum engine_direction direction, struct engine_item *item,
                        struct entry *entry) {
  const struct engine_native *native = &call->engine->setup.native;
  const bool is_short = call->journal && native->copy && size < ENGINE_LONG_COPY;
  const char *name = is_short && item && item->name ? item->name
                     : is_short && entry            ? entry->name
                                                    : "";
  const uint64_t began = is_short ? begin_step(call, name) : 0;
  if (!began && (call->queued || !engine_copies_natively(call->engine)))
    return CALL_BACK(call, copy, target, source, size, direction, item, (void *)entry);
  const int status = native->copy(native->state, (void *)call->stream, (void *)target,
                                  (void *)source, size, direction);
  if (began && !status) /* The construct's own end tells of a failure. */
    end_step(call, began, direction == ENGINE_TO_HOST ? ENGINE_STEP_OUT : ENGINE_STEP_IN, size,
             name);
  return native_succeeded(call, status);
}

bool engine_copy(struct engine_call *call, uintptr_t target, uintptr_t source, size_t size,
                 enum engine_direction direction) {
  if (begin_call(call) && size) submit_copy(call, target, source, size, direction, NULL, NULL);
  return end_call(call);
}

bool copy_range(struct engine_call *call, uintptr_t target, uintptr_t source, size_t size,
                enum engine_direction direction, struct engine_item *item, struct entry *entry) {
  return take_stream(call) && submit_copy(call, target, source, size, direction, item, entry);
}

/* Copies the item's size from `begin`, as far as that lies in the entry. It leaves out attached
 * pointers, so that each side keeps its own. */
bool copy_item(struct engine_call *call, struct engine_item *item, struct entry *entry,
               uintptr_t begin, enum engine_direction direction) {
  const uintptr_t end =
      begin + item->size < entry->range.end ? begin + item->size : entry->range.end;
  if (begin < entry->range.begin) begin = entry->range.begin;
  while (begin < end) {
    const struct range *pointer = range_at_or_after(&entry->attachments, begin);
    const uintptr_t stop = pointer && pointer->begin < end ? pointer->begin : end;
    const uintptr_t address = begin + entry->public.offset;
    const bool in = direction == ENGINE_TO_DEVICE;
    if (begin < stop && !copy_range(call, in ? address : begin, in ? begin : address, stop - begin,
                                    direction, item, entry))
      return false;
    begin = stop < end ? pointer->end : end;
  }
  return true;
}

/* The value is staged in the item, which outlives a copy on a stream. */
bool store_pointer(struct engine_call *call, struct engine_item *item, struct entry *holder,
                   uintptr_t address, uintptr_t value) {
  item->staged = value;
  return copy_range(call, address, (uintptr_t)&item->staged, POINTER_SIZE, ENGINE_TO_DEVICE, item,
                    holder);
}

bool launch_kernel(struct engine_call *call) {
  const enum engine_hidden_argument hidden = call->kernel.hidden_argument;
  const struct engine_item *const end = call->items + call->count;
  size_t room = 1; /* Not one for each item: a mapper can make millions. */
  for (const struct engine_item *item = call->items; item < end; item++)
    room += !!(item->type & MAP_TARGET_PARAM);
  uint64_t words[room];
  void *values[room];
  uint32_t sizes[room];
  char types[room + 1];
  size_t count = hidden == ENGINE_HIDDEN_FIRST;
  for (const struct engine_item *item = call->items; item < end; item++) {
    if (!(item->type & MAP_TARGET_PARAM)) continue;
    const bool is_bytes = item->type & MAP_BYTES;
    words[count] = item->value;
    values[count] = is_bytes ? (void *)item->begin : &words[count];
    sizes[count] = is_bytes ? (size_t)item->size : sizeof *words;
    types[count++] = is_bytes ? 's' : item->type & MAP_LITERAL ? 'Q' : 'P';
  }
  const size_t at = hidden == ENGINE_HIDDEN_LAST ? count++ : 0;
  if (hidden != ENGINE_HIDDEN_NONE) /* All ones says that there is no launch environment. */
    words[at] = UINT64_MAX, values[at] = &words[at], sizes[at] = sizeof *words, types[at] = 'P';
  types[count] = 0;
  struct engine_launch *launch = &call->launch;
  launch->kernel = call->kernel.native;
  launch->count = count, launch->values = values, launch->sizes = sizes, launch->types = types;
  call->words = words;

  const struct engine_native *native = &call->engine->setup.native;
  if (!take_stream(call)) return false;
  /* Python knows whether the backend can give group memory, and raises if it cannot. */
  if (!native->launch || !launch->kernel || launch->group_memory ||
      has(call->engine, ENGINE_SEE_WORK))
    return CALL_BACK(call, launch);
  const struct engine_region *region = &call->kernel.region;
  if (region->warp_size) engine_choose_geometry(region, launch);
  if (region->reduction_size && !make_launch_environment(call, &words[at])) return false;
  return native_succeeded(call, native->launch(native->state, (void *)call->stream, launch));
}
