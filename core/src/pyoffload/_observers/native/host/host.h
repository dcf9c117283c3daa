/* What the files of the host's library share. `pyoffload run` preloads it for strict devices. */
#pragma once
#include "../layout.h"

#pragma GCC visibility push(hidden)

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

/* accesses.c */
enum { FRAME_COUNT = 32, FROM_LIBOMP = 1 };

struct thread {
  unsigned depth;                /* Of its instrumented calls. */
  uintptr_t frames[FRAME_COUNT]; /* The stack pointers of the last of them, with FROM_LIBOMP. */
  unsigned owning_depth;         /* The deepest call whose variable is an ended region. */
  unsigned waiting_depth;        /* The deepest call that was under way when work was queued. */
  struct in_flight *in_flight;   /* Null unless it has queued work that it has not waited for. */
};

extern THREAD_LOCAL struct thread thread;
extern bool sees_host;
void mark_host_write(uintptr_t begin, size_t size, uintptr_t site,
                     const struct shadow_region *except);
void check_host_read(uintptr_t begin, size_t size, uintptr_t site);
void forget_results_at(uintptr_t address);
bool host_lacks(uintptr_t address);
void tell_python(void);

INLINE bool uses_cells(void) { return sees_host || shadow->sees_kernels; }

/* regions.c */
extern struct shadow_callbacks callbacks;
void note_release(uintptr_t begin, size_t size, uintptr_t site);
void forget_returned_frames(void);

/* transfers.c */
void set_initial_state(struct shadow_region *);
bool keep_only_losses(struct shadow_region *);
bool is_device_pointer(struct shadow_region *, size_t word);
bool has_host_memory(const struct shadow_region *);
/* Reads at most a page of the device's words, as `word_of` gives them. */
bool read_device_words(struct span, uint32_t *words);

/* tasks.c */
void check_in_flight(uintptr_t begin, size_t size, bool writes, uintptr_t site);
void end_in_flight(void);

/* interposing.c. Returns the function that ours hides. The process ends if a required one is absent. */
void *hidden_function(const char *name, bool required);

#define NEXT(name)                                                                                 \
  ({                                                                                               \
    static void *_Atomic next;                                                                     \
    if (!next) next = hidden_function(#name, true);                                                \
    (__typeof__(name) *)next;                                                                      \
  })

/* Defines a function that does `action` and jumps to the hidden one. Its arguments are at most twelve
 * integers or pointers, `a` to `l`. */
#define FORWARD(name, action)                                                                      \
  uintptr_t name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,     \
                 uintptr_t g, uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k, uintptr_t l) {   \
    action;                                                                                        \
    return NEXT(name)(a, b, c, d, e, f, g, h, i, j, k, l);                                         \
  }

#pragma GCC visibility pop
