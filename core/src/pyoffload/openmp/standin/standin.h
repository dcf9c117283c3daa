/* What the files of the libomptarget stand-in share. Only exports.map makes a name public. */
#pragma once

#include "../../_embedding/native/embedding.h"
#include "../../_engine/engine.h"
#include "bridge.h"

#include <stdatomic.h>

/* Clang's ident_t. */
struct ident {
  int32_t reserved[4];
  const char *source;
};

/* items.c: a construct's map clauses as the compiler's parallel arrays, and as the engine's items. */
struct clauses {
  size_t count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
};

struct item_list {
  struct engine_item *items;
  size_t count, capacity;
  uint64_t types; /* Those of all the clauses. */
  struct engine_item first_items[32];
};

enum { MEMBER_OF_SHIFT = 48 };
#define NON_CONTIGUOUS (UINT64_C(1) << 44)
/* After a problem, the last item of the list is the one at fault. */
enum stride_problem list_items(struct item_list *, const struct clauses *);
void add_part(struct item_list *, struct engine_item, void *mapper);
void free_items(struct item_list *);

/* flang_names.c */
const char *variable_first(const char *name);
bool is_unnamed(const char *name);
void name_fortran_item(struct item_list *); /* The last one. */
const char *name_with_fortran_file(const struct clauses *);

/* constructs.c */
struct kernel_arguments {
  uint32_t version, count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trip_count;
  /* The first version ends here. */
  uint64_t flags;
  uint32_t teams[3], threads[3], group_memory;
};

struct origin {
  void *caller;
  bool nowait;
};

int run_region(struct origin, const struct ident *, int64_t device, int32_t teams, int32_t threads,
               void *region, const struct kernel_arguments *);
void run_data_construct(struct origin, enum engine_construct, const struct ident *, int64_t device,
                        const struct clauses *);

/* strides.c */
enum stride_problem add_runs(struct item_list *, const struct clauses *, struct engine_item,
                             void *mapper);

/* devices.c */
int device_count(void);
struct engine *ready_engine(int64_t number);
struct engine *published_engine(int64_t number);
bool reaches_host_memory(int64_t number);
bool calls_may_go_ahead(void);
uint64_t current_claimant(void);

/* bridge.c: the one way into Python. */
word forward(const char *request, struct origin, const word *words, size_t count);
#define CALLER ((struct origin){__builtin_return_address(0), false})
#define FORWARD_FROM(origin, request, ...)                                                         \
  forward(request, origin, (const word[]){__VA_ARGS__}, LENGTH(((const word[]){__VA_ARGS__})))
#define FORWARD_AS(request, ...) FORWARD_FROM(CALLER, request, __VA_ARGS__)
#define FORWARD(...) FORWARD_AS(__func__, __VA_ARGS__)

/* nowait.c */
void warn_of_dropped_work(void);
/* The stack of the thread that is waiting for what it left queued, or 0. */
extern atomic_uintptr_t abandoned_stack;
bool maps_abandoned_stack(const struct clauses *);

/* registry.c */
bool registry_has_changes(void);
bool registry_is_empty(void);
bool registry_was_used(void);
long registry_total(void);

/* libomp.c */
void hold_libomp(void);
void *libomp_function(const char *name);
void wait_for_tasks(void);
void wait_for_dependences(int count, void *records);
void wait_for_depobjs(int count, void *const *depobjs);

/* ompt.c */
void start_libomp(void);
void involve_tool(server *serve, struct origin);

/* default_device.c */
int64_t resolve_device(int64_t device);
