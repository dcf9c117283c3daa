// What a translated kernel is made of, besides its arithmetic.
#pragma once
#include "arithmetic.h"

#define ANYWHERE(T) typedef T any_##T __attribute__((aligned(1), may_alias))
ANYWHERE(u8);
ANYWHERE(u16);
ANYWHERE(u32);
ANYWHERE(u64);
ANYWHERE(u128);
ANYWHERE(s8);
ANYWHERE(s16);
ANYWHERE(s32);
ANYWHERE(s64);
ANYWHERE(f32);
ANYWHERE(f64);
#define AT(T, pointer) (*(any_##T *)(pointer))

// A frame starts with where its function resumes, the site of the call and, if that is indirect, its
// target. The result and the parameters follow, each at a multiple of 16.
#define RESUME(frame) AT(u32, frame)
#define CALLER_SITE(frame) AT(u32, frame + 4)
#define TARGET(frame) AT(u64, frame + 8)

#define FUNCTION(name) static u64 name(Block *b, Thread *t, u8 *frame)
#define KERNEL                                                                                    \
  INLINE u64 body(Block *b, Thread *t, u8 *frame, const Uniform *u, const u32 *tid, u32 lane,     \
                  Warp *warp, const u8 *parameters)

#define FAIL(site, cause, value) b->fail(b, t, site, cause, value)
#define POLL(site) if (__builtin_expect(*u->stop, 0)) FAIL(site, PTX_STOPPED, 0)
#define PAUSE(number, wait) RESUME(frame) = number; return by_way_of(wait, number, PAUSE_BITS)
#define CALL(number, call) { u64 wait = call; if (wait) { PAUSE(number, wait); } }

#define ENTER(size)                                                                               \
  const Uniform *u = &b->uniform;                                                                 \
  const u32 *tid = t->tid, lane = t->lane;                                                        \
  Warp *warp = t->warp;                                                                           \
  POLL(CALLER_SITE(frame));                                                                       \
  if (frame + (size) > t->frame + b->launch->frame_size ||                                        \
      (char *)__builtin_frame_address(0) < b->stack_floor)                                        \
    FAIL(CALLER_SITE(frame), PTX_STACK_OVERFLOW, 0)

// Lanes are active together only if they came by the same calls. So each function puts the number
// of its pause in front of the path so far, and paths compare in the order of the text. The low 10
// bits of the place stay, and still tell instructions apart when a deep path has lost its end.
INLINE u64 by_way_of(u64 wait, u64 number, u32 bits) {
  if ((wait & 15) != ACTIVE) return wait;
  return ((number << (64 - bits) | wait >> bits) & ~ones(42)) | (wait & ones(42));
}

// Takes local memory, and returns its offset.
INLINE u32 push(Block *b, Thread *t, u32 site, u64 size, u32 alignment) {
  u64 offset = (((u64)t->local + t->top + alignment - 1) & -(u64)alignment) - (u64)t->local;
  if (size > b->launch->local_size || offset + size > b->launch->local_size)
    FAIL(site, PTX_STACK_OVERFLOW, 0);
  t->top = offset + size;
  return offset;
}

INLINE void pop(Thread *t, u64 top) {
  if (top < t->top) t->top = top;
}

// Being cold, it costs the code around it no registers.
__attribute__((cold, noinline)) static u8 *look_up_access(Block *b, Thread *t, u32 site,
                                                          enum ptx_space space, u64 address,
                                                          u64 size, u64 alignment) {
  return b->resolve(b, t, site, space, address, size, alignment);
}

// Rotating moves the bits of a misaligned offset to the top, so one comparison checks both.
INLINE u8 *checked(Block *b, Thread *t, const Uniform *u, u32 site, enum ptx_space space,
                   u64 address, u64 size, u64 alignment) {
  const Reach *reach = &u->reaches[site];
  u64 offset = address - reach->begin, bits = __builtin_ctzll(alignment);
  if (space == PTX_LOCAL) {
    u64 local = address - (u64)t->local;
    if (local < t->top && local + size <= t->top && !(address % alignment)) return (u8 *)address;
  } else if (__builtin_expect((offset >> bits | offset << (-bits & 63)) < reach->count, 1)) {
    return (u8 *)(address + reach->shift);
  }
  return look_up_access(b, t, site, space, address, size, alignment);
}

// A volatile or atomic access moves a vector in one piece, as libraries expect of a GPU.
typedef u8 Whole16 __attribute__((vector_size(16), may_alias));
#define WHOLE_1 u8
#define WHOLE_2 u16
#define WHOLE_4 u32
#define WHOLE_8 u64
#define WHOLE_16 Whole16
#define LOAD_WHOLE(size, to, from)                                                                \
  *(WHOLE_##size *)(to) = *(volatile WHOLE_##size *)(from), __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define STORE_WHOLE(size, to, from)                                                               \
  __atomic_thread_fence(__ATOMIC_RELEASE), *(volatile WHOLE_##size *)(to) = *(WHOLE_##size *)(from)

// Replaces the value at a pointer by an expression of `old`, which keeps the value before.
#define UPDATE(T, pointer, expression)                                                            \
  T *place = (T *)(pointer), old = __atomic_load_n(place, __ATOMIC_RELAXED);                      \
  while (!__atomic_compare_exchange_n(place, &old, expression, 1, __ATOMIC_SEQ_CST,               \
                                      __ATOMIC_RELAXED))
// Only one native thread ever sees a block's shared memory.
#define UPDATE_SHARED(T, pointer, expression) T *place = (T *)(pointer), old = *place; *place = expression

// A number or count that does not fit becomes one that is still invalid.
INLINE u32 barrier(u32 number, u32 threads) {
  return (number < 0xffff ? number : 0xffff) | (threads < 0xffff ? threads : 0xffff) << 16;
}

enum Shuffle { SHUFFLE_up, SHUFFLE_down, SHUFFLE_bfly, SHUFFLE_idx };

// Returns the lane to read, or -1 if that is out of range.
INLINE s32 source_lane(enum Shuffle mode, s32 lane, u32 operand, u32 bounds) {
  s32 step = operand & 31, segment = bounds >> 8 & 31;
  s32 first = lane & segment, edge = first | (bounds & 31 & ~segment);
  if (mode == SHUFFLE_up) return lane - step >= edge ? lane - step : -1;
  s32 source = mode == SHUFFLE_down   ? lane + step
               : mode == SHUFFLE_bfly ? lane ^ step
                                      : first | (step & ~segment);
  return source <= edge ? source : -1;
}

static inline u32 matching(const Warp *warp, u32 lane) {
  u32 lanes = 0;
  for (int i = 0; i < 32; i++)
    lanes |= (u32)(warp->taken[i] == warp->taken[lane]) << i;
  return lanes;
}

// The functions that a driver provides.
FUNCTION(driver_malloc) {
  return AT(u64, frame + 16) = b->allocate(b, AT(u64, frame + 32)), RETURNED;
}

FUNCTION(driver_free) {
  return b->release(b, t, CALLER_SITE(frame), AT(u64, frame + 16)), RETURNED;
}

FUNCTION(driver_vprintf) {
  u64 format = AT(u64, frame + 32), arguments = AT(u64, frame + 48);
  return AT(s32, frame + 16) = b->print(b, t, CALLER_SITE(frame), format, arguments), RETURNED;
}

FUNCTION(driver_assertfail) {
  u64 text = AT(u64, frame + 16), file = AT(u64, frame + 32);
  return b->assertion(b, t, CALLER_SITE(frame), text, file, AT(u32, frame + 48)), RETURNED;
}

// The two forms of `Code`.
#define RUN_LANES                                                                                 \
  void run(Block *b, Warp *warp, u32 lanes) {                                                     \
    const Uniform u = b->uniform;                                                                 \
    const u8 *parameters = b->launch->parameters;                                                 \
    for (Thread *threads = warp->threads; lanes; lanes &= lanes - 1) {                            \
      u32 lane = __builtin_ctz(lanes);                                                            \
      Thread *t = threads + lane;                                                                 \
      warp->waits[lane] = body(b, t, t->frame, &u, t->tid, lane, warp, parameters);               \
    }                                                                                             \
  }

#define RUN_BLOCK(parameter_size)                                                                 \
  void run(Block *b, Warp *warp, u32 lanes) {                                                     \
    const Uniform u = b->uniform;                                                                 \
    u8 parameters[parameter_size + 1] __attribute__((aligned(16))), *frame = b->threads->frame;   \
    __builtin_memcpy(parameters, b->launch->parameters, parameter_size);                          \
    Thread *threads = b->threads;                                                                 \
    for (u32 z = 0, row = 0; z < u.ntid[2]; z++)                                                  \
      for (u32 y = 0; y < u.ntid[1]; y++, row += u.ntid[0])                                       \
        for (u32 x = 0; x < u.ntid[0]; x++)                                                       \
          body(b, threads + row + x, frame, &u, (u32[]){x, y, z}, (row + x) % 32, 0, parameters); \
  }
