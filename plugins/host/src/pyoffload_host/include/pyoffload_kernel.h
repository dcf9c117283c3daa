/* Grid kernels for pyoffload's host devices, in C or C++.
 *
 *   PYOFFLOAD_KERNEL(saxpy, float a, const float *x, float *y, int n) {
 *     long i = item.global.x;
 *     if (i < n) y[i] = a * x[i] + y[i];
 *   }
 *
 * The body runs once for each item of each group, and `item` says which. Groups run in parallel.
 * The items of one group run in a loop that is compiled with the body, so there is no barrier.
 * Parameters are pointers, integers and floating-point numbers, at most 64 of them.
 */
#ifndef PYOFFLOAD_KERNEL_H
#define PYOFFLOAD_KERNEL_H

#include <stdint.h>

typedef struct {
  long x, y, z;
} pyoffload_xyz;

typedef struct {
  pyoffload_xyz global;     /* group * group_size + local */
  pyoffload_xyz local;      /* the item's place in its group */
  pyoffload_xyz group;      /* the group's place in the grid */
  pyoffload_xyz group_size; /* as launched */
  pyoffload_xyz groups;     /* as launched */
} pyoffload_item;

#define PYOFFLOAD_KERNEL(name, ...)                                                               \
  PYOFFLOAD_BODY_(name, __VA_ARGS__);                                                             \
  PYOFFLOAD_EXPORT_ const char name##_pyoffload_types[];                                          \
  PYOFFLOAD_EXPORT_ const char name##_pyoffload_parameters[];                                     \
  PYOFFLOAD_EXPORT_ pyoffload_groups_ name;                                                       \
  const char name##_pyoffload_types[] = {PYOFFLOAD_EACH_(PYOFFLOAD_CODE_, __VA_ARGS__) 0};        \
  const char name##_pyoffload_parameters[] = PYOFFLOAD_TEXT_(__VA_ARGS__);                        \
  static inline void name##_row_(const pyoffload_slot_ *slots_, pyoffload_item item) {            \
    const long first_ = item.group.x * item.group_size.x, end_ = first_ + item.group_size.x;      \
    (void)slots_;                                                                                 \
    for (item.global.x = first_; item.global.x < end_; item.global.x++) {                         \
      item.local.x = item.global.x - first_;                                                      \
      name##_body_(PYOFFLOAD_EACH_(PYOFFLOAD_LOAD_, __VA_ARGS__) item);                           \
    }                                                                                             \
  }                                                                                               \
  __attribute__((flatten)) void name(const pyoffload_grid_ *grid_, const pyoffload_slot_ *given_, \
                                     long first_, long end_) {                                    \
    /* A private copy, which the compiler knows that the body cannot change. */                   \
    pyoffload_slot_ slots_[sizeof name##_pyoffload_types];                                        \
    __builtin_memcpy(slots_, given_, sizeof slots_ - sizeof *slots_);                             \
    pyoffload_item item = pyoffload_first_row_(grid_, first_);                                    \
    for (; first_ < end_; first_ += pyoffload_next_row_(&item)) name##_row_(slots_, item);        \
  }                                                                                               \
  PYOFFLOAD_BODY_(name, __VA_ARGS__)

/* The rest is private. Compiled kernels hold these layouts, so they never change. */

typedef struct {
  pyoffload_xyz groups, group_size;
} pyoffload_grid_;

/* One argument. Integers arrive widened to 64 bits. */
typedef union {
  int64_t integer;
  float f;
  double d;
  void *pointer;
} pyoffload_slot_;

/* Runs the groups from `first` up to `end`, counted with x fastest. */
typedef void pyoffload_groups_(const pyoffload_grid_ *, const pyoffload_slot_ *, long first,
                               long end);

static inline pyoffload_item pyoffload_first_row_(const pyoffload_grid_ *grid, long number) {
  const pyoffload_xyz count = grid->groups, size = grid->group_size;
  const pyoffload_xyz group = {number % count.x, number / count.x % count.y,
                               number / count.x / count.y};
  const pyoffload_item item = {
      {0, group.y * size.y, group.z * size.z}, {0, 0, 0}, group, size, count};
  return item;
}

static inline int pyoffload_wraps_(long *index, long count) {
  if (++*index < count) return 0;
  *index = 0;
  return 1;
}

/* Steps to the next row of items, and returns 1 if that begins another group. */
static inline int pyoffload_next_row_(pyoffload_item *item) {
  const int done = pyoffload_wraps_(&item->local.y, item->group_size.y) &&
                   pyoffload_wraps_(&item->local.z, item->group_size.z);
  if (done && pyoffload_wraps_(&item->group.x, item->groups.x) &&
      pyoffload_wraps_(&item->group.y, item->groups.y))
    item->group.z++;
  item->global.y = item->group.y * item->group_size.y + item->local.y;
  item->global.z = item->group.z * item->group_size.z + item->local.z;
  return done;
}

#define PYOFFLOAD_TEXT_(...) #__VA_ARGS__
#define PYOFFLOAD_BODY_(name, ...) \
  static inline void name##_body_( \
      __VA_ARGS__ __VA_OPT__(, ) const pyoffload_item item __attribute__((unused)))

/* A declaration such as `float a` reveals its type as the parameter of a function type.
 * CODE_ gives the type's letter in Python's struct module, and LOAD_ reads it from a slot. */
#ifdef __cplusplus
#include <type_traits>

#define PYOFFLOAD_EXPORT_ extern "C" __attribute__((visibility("default")))
#define PYOFFLOAD_CODE_(declaration, n) pyoffload_code_(static_cast<void (*)(declaration)>(0)),
#define PYOFFLOAD_LOAD_(declaration, n) \
  pyoffload_load_(static_cast<void (*)(declaration)>(0), slots_ + n),

template <class T>
constexpr char pyoffload_code_(void (*)(T)) {
  static_assert(std::is_scalar<T>::value && sizeof(T) <= 8, "pass this parameter by pointer");
  return std::is_pointer<T>::value          ? 'P'
         : std::is_floating_point<T>::value ? "....f...d"[sizeof(T)]
         : std::is_unsigned<T>::value       ? ".BH.I...Q"[sizeof(T)]
                                            : ".bh.i...q"[sizeof(T)];
}

template <class T>
inline T pyoffload_load_(void (*)(T), const pyoffload_slot_ *slot) {
  T value;
  __builtin_memcpy(&value, slot, sizeof value);
  return value;
}
#else
#define PYOFFLOAD_EXPORT_ extern __attribute__((visibility("default")))
#define PYOFFLOAD_CODE_(declaration, n)                                                         \
  _Generic((void (*)(declaration))0, void (*)(float): 'f', void (*)(double): 'd',               \
      void (*)(_Bool): 'B', void (*)(char): (char)-1 > 0 ? 'B' : 'b',                           \
      void (*)(signed char): 'b', void (*)(unsigned char): 'B', void (*)(short): 'h',           \
      void (*)(unsigned short): 'H', void (*)(int): 'i', void (*)(unsigned): 'I',               \
      void (*)(long): 'q', void (*)(unsigned long): 'Q', void (*)(long long): 'q',              \
      void (*)(unsigned long long): 'Q', default: 'P'),
#define PYOFFLOAD_LOAD_(declaration, n)                                                         \
  _Generic((char(*)[PYOFFLOAD_FIRST_(PYOFFLOAD_CODE_(declaration, n))])0,                       \
      char(*)['f']: slots_[n].f, char(*)['d']: slots_[n].d, char(*)['P']: slots_[n].pointer,    \
      default: slots_[n].integer),
#define PYOFFLOAD_FIRST_(...) PYOFFLOAD_HEAD_(__VA_ARGS__)
#define PYOFFLOAD_HEAD_(first, ...) first
#endif

/* Applies `macro` to each argument and its position. Each rescan takes one more step. */
#define PYOFFLOAD_EACH_(macro, ...) \
  __VA_OPT__(PYOFFLOAD_SCAN64_(PYOFFLOAD_STEP_(macro, 0, __VA_ARGS__, )))
#define PYOFFLOAD_STEP_(macro, n, first, ...) \
  macro(first, n) __VA_OPT__(PYOFFLOAD_AGAIN_ PYOFFLOAD_CALL_(macro, n + 1, __VA_ARGS__))
#define PYOFFLOAD_AGAIN_() PYOFFLOAD_STEP_
#define PYOFFLOAD_CALL_ ()
#define PYOFFLOAD_SCAN64_(...) PYOFFLOAD_SCAN21_(PYOFFLOAD_SCAN21_(PYOFFLOAD_SCAN21_(__VA_ARGS__)))
#define PYOFFLOAD_SCAN21_(...) \
  PYOFFLOAD_SCAN5_(PYOFFLOAD_SCAN5_(PYOFFLOAD_SCAN5_(PYOFFLOAD_SCAN5_(__VA_ARGS__))))
#define PYOFFLOAD_SCAN5_(...) \
  PYOFFLOAD_SCAN_(PYOFFLOAD_SCAN_(PYOFFLOAD_SCAN_(PYOFFLOAD_SCAN_(__VA_ARGS__))))
#define PYOFFLOAD_SCAN_(...) __VA_ARGS__

#endif
