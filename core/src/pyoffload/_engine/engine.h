/* One device's mapping table, memory pools and constructs.
 *
 * Any thread may call any function. The engine has one lock, which it never holds during a callback
 * or a native operation. It knows no Python, libomp or vendor. cffi reads this file too, less the
 * lines that start with a hash. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct engine;
struct engine_allocation;
struct engine_journal;

/* The map types are clang's. MEMBER_OF is ignored: OpenMP changes a reference count once for each
 * construct, however many of its items lie in one entry. */
enum engine_map_type {
  MAP_TO = 0x1,
  MAP_FROM = 0x2,
  MAP_ALWAYS = 0x4,
  MAP_DELETE = 0x8,
  MAP_PTR_AND_OBJ = 0x10,
  MAP_TARGET_PARAM = 0x20,
  MAP_RETURN_PARAM = 0x40,
  MAP_FIRSTPRIVATE = 0x80,
  MAP_LITERAL = 0x100,
  MAP_IMPLICIT = 0x200,
  MAP_CLOSE = 0x400,
  MAP_PRESENT = 0x1000,
  MAP_HOLD = 0x2000,
  MAP_ATTACH = 0x4000,
  MAP_NULL_IF_ABSENT = 0x8000,
  /* Ours. A mapper or a strided section turns one WHOLE item into the PART items that follow it.
   * The whole maps nothing, and takes its device address from its first part. */
  MAP_WHOLE = 0x10000000,
  MAP_PART = 0x20000000,
  MAP_BYTES = 0x40000000,   /* With LITERAL: the argument is the item's bytes, not its base. */
  MAP_UNPADDED = 0x8000000, /* The device copy starts its allocation, wherever the host's does. */
  MAP_POINTER = 0x4000000,  /* With PTR_AND_OBJ: the argument leads to the pointer itself. */
};

enum engine_kind { ENGINE_DEVICE, ENGINE_HOST, ENGINE_SHARED, ENGINE_KINDS };
enum engine_direction { ENGINE_TO_DEVICE, ENGINE_TO_HOST, ENGINE_ON_DEVICE };
enum engine_construct { ENGINE_TARGET, ENGINE_ENTER_DATA, ENGINE_EXIT_DATA, ENGINE_UPDATE };

enum engine_status {
  ENGINE_OK,
  ENGINE_CALLBACK_FAILED,
  ENGINE_NATIVE_FAILED,
  ENGINE_CLOSED,
  ENGINE_NEGATIVE_SIZE,
  ENGINE_ABSENT,
  ENGINE_OVERLAP,
  ENGINE_REENTERED, /* A callback needs an entry that its own thread keeps busy. */
  ENGINE_NO_MEMORY,
  ENGINE_NO_HOST_MEMORY,
  ENGINE_NO_SUCH_KIND,
  ENGINE_NOT_ALLOCATED,
  ENGINE_NOT_ASSOCIATED,
  ENGINE_HELD,
};

/* A host range and its device copy, which lies at the host address plus `offset`. */
struct engine_entry {
  uint64_t id, type;
  uintptr_t base, begin, end, offset;
  uint64_t counts[2]; /* The dynamic count, and that of ompx_hold. */
  size_t padding;     /* How far into its allocation the device copy starts. */
  const char *name;
  bool mapped, permanent;
  bool implied; /* It was made only so that a pointer to another entry could be attached. */
};

/* One item of a map clause. The caller fills in the first five fields. */
struct engine_item {
  uintptr_t base; /* With PTR_AND_OBJ or ATTACH, the address of a pointer to the base. */
  uintptr_t begin;
  int64_t size;
  uint64_t type;
  const char *name;

  uintptr_t value; /* After an entry, the base as the device sees it. */
  struct engine_entry *entry, *holder;
  struct engine_allocation *scratch;
  uintptr_t staged;
  unsigned marks;
};

/* What a backend gets for a launch. Plugins repeat this declaration, so fields are only added. */
struct engine_launch {
  uintptr_t kernel;
  uint32_t groups[3], group_size[3]; /* A first extent of 0 leaves the choice to the backend. */
  uint64_t group_memory, trip_count;
  size_t count;
  void *const *values; /* Where each argument's bytes are. */
  const uint32_t *sizes;
  const char *types; /* A letter of Python's struct module for each, with 's' for plain bytes. */
};

enum engine_hidden_argument { ENGINE_HIDDEN_NONE, ENGINE_HIDDEN_FIRST, ENGINE_HIDDEN_LAST };

/* What an OpenMP region on a GPU is owed at each launch. Any other kernel has zeros. */
struct engine_region {
  uint32_t warp_size, mode; /* The mode is as in the kernel's environment. */
  uint32_t default_teams, default_threads, most_teams, most_threads;
  size_t reduction_size; /* The bytes in which its teams combine their results. */
};

struct engine_kernel {
  uintptr_t key;    /* What the caller and the callbacks know it by. */
  uintptr_t native; /* What the native launch knows it by, or 0 if that cannot launch it. */
  enum engine_hidden_argument hidden_argument;
  struct engine_region region; /* For the native launch. */
  uint64_t foreign_types;      /* For the caller: map types that it must rewrite before a launch. */
};

/* The first thing that went wrong in a call. */
struct engine_fault {
  enum engine_status status;
  int detail; /* A native operation's status, or a kind of memory. */
  struct {    /* The item at fault, and the entry in its way. */
    uintptr_t begin, size;
    char name[96];
  } item, entry;
};

/* One call into the engine. The caller zeroes what it does not need. */
struct engine_call {
  struct engine *engine;
  void *client;      /* For the callbacks. With one, they hear of each entry that is made. */
  bool queued;       /* The client queues the copies itself, so they all reach the callback. */
  bool lenient;      /* In an exit or an update, a partial overlap is ignored with a warning. */
  uint64_t claimant; /* Who answers for the references that data constructs take. */

  enum engine_construct construct;
  struct engine_item *items;
  size_t count;
  struct engine_kernel kernel;
  struct engine_launch launch; /* The engine adds the kernel and the arguments. */
  const uint64_t *words;       /* The same arguments, side by side. */

  bool failed;
  struct engine_fault fault;
  unsigned failed_callbacks;

  uintptr_t stream;
  struct engine_allocation *reduction;
  uint64_t launch_environment[2];
  struct engine_entry *leaving;
  struct engine_journal *journal;
  uint64_t map_types; /* Those of all its items. */
  bool blocked, creates, working;
};

/* An allocation that is about to be made or freed, or an association. */
struct engine_memory {
  enum engine_kind kind;
  size_t size;
  uintptr_t host, address;
  const char *name;
  struct engine_allocation *allocation;
};

enum engine_action { ENGINE_ALLOCATE, ENGINE_FREE, ENGINE_ASSOCIATE, ENGINE_DISASSOCIATE };

enum engine_step_kind { ENGINE_STEP_IN, ENGINE_STEP_OUT, ENGINE_STEP_TAKE, ENGINE_STEP_GIVE };
enum { ENGINE_LONG_COPY = 1048576 };

/* A short copy, an allocation from a pool or a release, with its times by CLOCK_MONOTONIC. */
struct engine_step {
  enum engine_step_kind kind;
  size_t size;
  uint64_t began, ended;
  char name[256];
};

/* Each returns 0 on success. After a failure the engine rolls back, and the call fails. */
struct engine_callbacks {
  /* A pool needs a block, or is done with one. `reserve` may return ENGINE_NO_MEMORY. */
  int (*reserve)(struct engine_call *, enum engine_kind, size_t size, uintptr_t *address);
  int (*unreserve)(struct engine_call *, enum engine_kind, uintptr_t address);

  /* The work, where it is observed or has no native operation. It goes on `call->stream`. */
  int (*copy)(struct engine_call *, uintptr_t target, uintptr_t source, size_t size,
              enum engine_direction, struct engine_item *, struct engine_entry *);
  int (*launch)(struct engine_call *);
  int (*wait)(struct engine_call *);
  int (*open_stream)(struct engine_call *);

  /* With ENGINE_SEE_WORK. To allocate it calls `engine_take`, and to free, `engine_give`. */
  int (*memory)(struct engine_call *, enum engine_action, struct engine_memory *);
  /* With ENGINE_JOURNAL, a construct's short steps reach neither that nor `copy`. They come here,
   * before its next callback or its end. */
  int (*steps)(struct engine_call *, const struct engine_step *, size_t count);
  /* With ENGINE_SEE_MATCHES: the items have their entries. */
  int (*matched)(struct engine_call *);
  /* With ENGINE_SEE_ENTRIES or a client: an entry has its memory, and nothing is copied yet. */
  int (*mapped)(struct engine_call *, struct engine_entry *, struct engine_item *);
  /* With ENGINE_SEE_QUEUES: a watched entry is about to go, so its queued work must end. */
  int (*leaving)(struct engine_call *, uint64_t id);
  /* A watched entry has left the table. It may be told twice. */
  int (*unmapped)(struct engine_call *, uint64_t id);

  int (*ignored)(struct engine_call *); /* `call->fault` is what a lenient call passes over. */
  int (*waiting)(struct engine_call *); /* A long wait's chance to be interrupted. */
  int (*idle)(struct engine_call *);    /* The last call into a closed engine has ended. */
};

/* A backend's own functions, or nulls. Each returns 0 on success. With a null stream, `copy` and
 * `launch` finish their work before they return. */
struct engine_native {
  void *state;
  int (*copy)(void *state, void *stream, void *target, const void *source, size_t size,
              int direction);
  int (*launch)(void *state, void *stream, const struct engine_launch *);
  int (*wait)(void *state, void *stream);
};

struct engine_pool_limits {
  bool offered;
  size_t largest, chunks_per_block, size, smallest_block;
};

struct engine_setup {
  const struct engine_callbacks *callbacks;
  struct engine_native native;
  struct engine_pool_limits pools[ENGINE_KINDS];
};

struct engine_statistics {
  uint64_t allocations, reused, requested, in_use, peak_in_use, reserved, peak_reserved;
};

enum engine_option {
  ENGINE_SEE_WORK = 0x1,
  ENGINE_SEE_MATCHES = 0x2,
  ENGINE_SEE_ENTRIES = 0x4,
  ENGINE_SEE_QUEUES = 0x8,
  ENGINE_SEE_CONSTRUCTS = 0x10, /* Tells a caller in C to have Python perform its constructs. */
  ENGINE_STREAMS = 0x20,        /* A construct's work goes on one stream, with one wait. */
  ENGINE_UNIFIED = 0x40,        /* An absent item without CLOSE just uses its host address. */
  ENGINE_JOURNAL = 0x80,
};

/* lifetime.c. A closed engine refuses new work, but still takes back pins and memory. `clear` then
 * unmaps all that is left, and `release` returns every block. Until `destroy`, calls stay safe. */
struct engine *engine_create(const struct engine_setup *);
void engine_set_option(struct engine *, enum engine_option, bool on);
bool engine_has_option(const struct engine *, enum engine_option);
bool engine_is_busy(const struct engine *);
bool engine_is_closed(const struct engine *);
void engine_close(struct engine *);
bool engine_clear(struct engine_call *);
bool engine_release(struct engine_call *);
void engine_destroy(struct engine *);

/* constructs.c. A construct that fails to map leaves the table as it found it. */
bool engine_perform(struct engine_call *);

/* geometry.c. Replaces the clauses' values, or zeros, by the geometry that the launch will have. */
void engine_choose_geometry(const struct engine_region *, struct engine_launch *);

/* work.c */
bool engine_bind(struct engine *, const struct engine_kernel *);
void engine_unbind(struct engine *, uintptr_t key);
bool engine_find_kernel(struct engine *, uintptr_t key, struct engine_kernel *);
bool engine_copies_natively(const struct engine *);
bool engine_copy(struct engine_call *, uintptr_t target, uintptr_t source, size_t size,
                 enum engine_direction);

/* table.c. `translate` returns the device address of a host byte, or 0. */
uintptr_t engine_translate(struct engine_call *, uintptr_t host);
bool engine_associate(struct engine_call *, const struct engine_item *, uintptr_t address);
bool engine_disassociate(struct engine_call *, uintptr_t host);
/* Forgets the references that `call->claimant` still has and, with `revoke`, drops them. */
bool engine_end_claims(struct engine_call *, bool revoke);

/* A pin keeps an entry and its memory, mapped or not. These take one for a watcher, who from then
 * on is the one to report the memory's release. A size of 0 asks where a pointer leads. */
struct engine_entry *engine_watch_range(struct engine_call *, uintptr_t begin, size_t size);
struct engine_entry *engine_watch_next(struct engine *, uintptr_t address);
void engine_watch(struct engine *, struct engine_entry *);
bool engine_unpin(struct engine_call *, struct engine_entry *);
/* Returns the first attached pointer of a pinned entry at or after a host address, or 0. */
uintptr_t engine_next_attachment(struct engine *, struct engine_entry *, uintptr_t address);

/* pool.c. `take` fills in the address and the allocation, and `give` clears the allocation. */
bool engine_take(struct engine_call *, struct engine_memory *);
bool engine_give(struct engine_call *, struct engine_memory *);
/* For a program that keeps only addresses. */
uintptr_t engine_allocate(struct engine_call *, enum engine_kind, size_t size);
bool engine_free(struct engine_call *, uintptr_t address);
/* Returns the start of the host or shared allocation that holds a range, or 0. */
uintptr_t engine_visible(struct engine *, uintptr_t begin, size_t size);
void engine_get_statistics(struct engine *, enum engine_kind, struct engine_statistics *);
