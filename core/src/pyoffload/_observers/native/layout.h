/* The shadow's layout: one sparse file, at one address in the application and its devices' processes.
 *
 * Accesses find their page without a lock. A page that leaves the table keeps its contents until
 * many more have left, so a thread that is looking at it meanwhile stays inside the shadow. */
#pragma once
#define _GNU_SOURCE
#include "hooks.h"
#include "shadow.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

#pragma GCC visibility push(hidden)

#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/* The state of a byte. The two lowest bits say whose read of it is suspect. */
enum state {
  DEVICE_LACKS = 1,
  HOST_LACKS = 2,
  OVER_RESULT = 4,
  NO_VALUE = 8, /* The device's copy has never had one. */

  SAME = 0,
  HOST_NEWER = DEVICE_LACKS,
  HOST_REPLACED = DEVICE_LACKS | OVER_RESULT, /* The host wrote when the device's was newer. */
  UNDEFINED = DEVICE_LACKS | NO_VALUE,
  HOST_ONLY = DEVICE_LACKS | NO_VALUE | OVER_RESULT,
  DEVICE_NEWER = HOST_LACKS,
  OVERWRITTEN = HOST_LACKS | OVER_RESULT, /* A copy back replaced what the host had written. */
};

/* A cell stands for a word of four bytes. It has their states, then the site of the last write. */
typedef uint32_t cell;
enum { WORD = 4, STATE_BITS = 4, SITE_SHIFT = 16, ALL_STATES = 0xffff };
#define EACH(state) ((state) * 0x1111u)

INLINE enum state state_of(cell value, unsigned byte) { return value >> byte * STATE_BITS & 15; }

/* Checksums show the writes that no hook saw. That of a translated pointer says to ignore it. */
enum { NO_SUM = 0, POINTER_SUM = 0xffff };

INLINE uint16_t host_sum(uint32_t word) {
  const uint16_t sum = (word ^ word >> 15) * 0x9e3779b1u >> 16;
  return sum == NO_SUM || sum == POINTER_SUM ? 0x5555 : sum;
}

INLINE uint8_t device_sum(uint32_t word) { return host_sum(word) % 255 + 1; }

enum { PAGE_BITS = 12, PAGE = 1 << PAGE_BITS, HOST = 0, WIDEST_ACCESS = 16 };

/* The part of a region that lies in one page of one side. An empty one is a guard. */
struct page {
  uintptr_t begin;
  /* A kernel's read at a smaller offset needs no look at the cells. It is 0 unless the device lacked
   * nothing here after the last copy in, and at each launch since. */
  size_t current;
  size_t size;
  bool written;   /* By the host, since the last launch. */
  char *position; /* That of `begin`, as an offset from its region's cells. */
  struct page *_Atomic next;
  struct shadow_region *region;
};

/* A position counts bytes from the start of the word that holds the first host byte. */
struct shadow_region {
  struct shadow_mapping mapping;
  size_t first, end; /* Its positions. */
  cell *cells;
  uint16_t *host_sums;  /* Of the host's words, when the runtime last knew them. */
  uint8_t *device_sums; /* Of the device's, at the first launch after the host wrote them. */
  struct page *host_pages, *device_pages;
  size_t host_page_count, device_page_count;
  uint64_t freed_at;
  atomic_bool is_unmapped; /* It has left the table, and queued work keeps it. */
  bool written, ended, may_be_probe;
  const void
      *stack_owner; /* For one that has ended: the thread and the call whose variable it is. */
  unsigned stack_depth, size_class;
  TAILQ_ENTRY(shadow_region) link;
};

enum { TABLE_SIZE = 1 << 22, SITE_COUNT = 1 << 16, PLACE_COUNT = 1 << 14, DEVICE_SHIFT = 48 };

struct shadow {
  struct page *_Atomic table[2 * TABLE_SIZE];
  _Atomic uint64_t sites[SITE_COUNT];
  _Atomic uint64_t places[PLACE_COUNT]; /* A hash of each that was reported. */
  struct {
    struct shadow_finding finding;
    atomic_bool ready;
  } findings[PLACE_COUNT];
  atomic_uint findings_made, findings_taken;
  uint32_t poison;
  size_t size;
  bool sees_kernels, saw_overrun;
};

/* Null until a strict device maps something. */
extern struct shadow *shadow;

/* Each side starts elsewhere in the table, so one address has a different chain on each. */
INLINE size_t table_start(uint32_t device) { return device * 0x9e377u % TABLE_SIZE; }

INLINE struct page *_Atomic *chain_of(size_t start, uintptr_t address) {
  return &shadow->table[start + (address >> PAGE_BITS) % TABLE_SIZE];
}

INLINE struct page *follow(struct page *_Atomic *link) {
  return atomic_load_explicit(link, memory_order_acquire);
}

#define FOR_EACH_PAGE(page, start, address)                                                        \
  for (struct page *page = follow(chain_of(start, address)); page; page = follow(&page->next))

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t larger(size_t a, size_t b) { return a > b ? a : b; }

/* The size of the part of a range that lies in its first page. */
INLINE size_t within_page(uintptr_t begin, uintptr_t end) {
  return smaller(end - begin, PAGE - begin % PAGE);
}

/* Some positions of a region. */
struct span {
  struct shadow_region *region;
  size_t first, end;
};

/* Returns the positions at which a range meets a page. There may be none. */
INLINE struct span span_in(const struct page *page, uintptr_t begin, size_t size) {
  const uintptr_t first = larger(begin, page->begin);
  const uintptr_t end = smaller(begin + size, page->begin + page->size);
  if (first >= end) return (struct span){0};
  struct shadow_region *region = page->region;
  const size_t at = page->position - (char *)region->cells + (first - page->begin);
  return (struct span){region, at, smaller(at + (end - first), region->end)};
}

INLINE struct span whole(struct shadow_region *region) {
  return (struct span){region, region->first, region->end};
}

#define FOR_EACH_WORD(word, span)                                                                  \
  for (size_t word = (span).first / WORD; word * WORD < (span).end; word++)

/* The state bits of the bytes of a word that lie in a span. */
INLINE cell states_in(struct span span, size_t word) {
  const size_t at = word * WORD;
  const unsigned before = span.first > at ? span.first - at : 0;
  const unsigned after = span.end < at + WORD ? at + WORD - span.end : 0;
  return ALL_STATES << before * STATE_BITS & ALL_STATES >> after * STATE_BITS;
}

/* All the state bits of the bytes that have one of them. */
INLINE cell having(cell value, enum state bit) { return (value & EACH(bit)) / bit * 15; }

/* The state bits of the bytes in which two words differ. */
INLINE cell differing(uint32_t a, uint32_t b) {
  cell mask = 0;
  for (unsigned byte = 0; byte < WORD; byte++)
    if ((a ^ b) >> byte * 8 & 0xff) mask |= 15 << byte * STATE_BITS;
  return mask;
}

INLINE size_t first_position(size_t word, cell mask) {
  return word * WORD + __builtin_ctz(mask) / STATE_BITS;
}

/* For a report: where a single access starts or, in a longer one, its word that is at fault. */
INLINE size_t start_of_access(struct span span, size_t word) {
  return span.end - span.first <= 8 ? span.first : larger(span.first, word * WORD);
}

INLINE uintptr_t host_address(const struct shadow_region *region, size_t position) {
  return region->mapping.host + position - region->first;
}

/* Returns a word of the copy that starts at `bytes`, with zeros for what is outside the region. */
INLINE uint32_t word_of(const struct shadow_region *region, uintptr_t bytes, size_t word) {
  const size_t at = word * WORD, first = larger(at, region->first);
  uint32_t value = 0;
  if (LIKELY(first == at && at + WORD <= region->end))
    memcpy(&value, (char *)bytes + at - region->first, WORD);
  else
    memcpy((char *)&value + first - at, (char *)bytes + first - region->first,
           smaller(at + WORD, region->end) - first);
  return value;
}

/* Replaces some bits of a cell. Another thread may be writing the word's other bytes. */
INLINE void change_cell(cell *place, cell mask, cell value) {
  cell old = *place;
  if (mask == ~(cell)0) {
    if (old != value) *place = value;
    return;
  }
  while ((old ^ value) & mask &&
         !__atomic_compare_exchange_n(place, &old, (old & ~mask) | (value & mask), true,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

#define SITE_MASK (~(cell)ALL_STATES)

/* findings.c, which both sides have. */
cell add_site(uint64_t site);
bool was_reported(enum shadow_kind, uint32_t label, uint64_t site);
/* Returns whether the place is new. */
bool add_finding(struct shadow_finding);
bool report(enum shadow_kind, const struct shadow_region *, size_t position, uint64_t site,
            cell written);

/* Returns a site as a cell has it. */
INLINE cell site_bits(uint64_t site) {
  const size_t index = site / 4 % SITE_COUNT;
  const uint64_t known = atomic_load_explicit(&shadow->sites[index], memory_order_relaxed);
  return LIKELY(known == site) ? index << SITE_SHIFT : add_site(site);
}

INLINE void mark_device_write(struct span span, cell site) {
  FOR_EACH_WORD(word, span)
    change_cell(&span.region->cells[word], SITE_MASK | states_in(span, word),
                site | EACH(DEVICE_NEWER));
}

#pragma GCC visibility pop
