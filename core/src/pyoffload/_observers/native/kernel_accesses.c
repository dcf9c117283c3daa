/* Checks each access of an instrumented kernel, in its strict device's process. */
#include "layout.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The backend fills this in before it loads an image. */
struct shadow_settings pyoffload_settings;

static size_t start;
static struct page *_Atomic *chains; /* The table, from `start` on. */
static uint64_t device_bits;

static uint32_t device_word(const struct shadow_region *region, size_t word) {
  return word_of(region, region->mapping.address, word);
}

/* Returns the bytes of a word that have no value. A write that no hook saw has left no poison. */
static cell without_value(struct shadow_region *region, size_t word) {
  const cell marked = having(region->cells[word], NO_VALUE);
  if (!(marked & differing(device_word(region, word), shadow->poison))) return marked;
  change_cell(&region->cells[word], marked, EACH(SAME));
  return 0;
}

static bool has_no_value(struct span span) {
  FOR_EACH_WORD(word, span)
    if (states_in(span, word) & ~without_value(span.region, word)) return false;
  return true;
}

static bool has_mostly_values(struct shadow_region *region) {
  size_t without = 0;
  FOR_EACH_WORD(word, whole(region))
    without += (region->cells[word] & EACH(NO_VALUE)) != 0;
  return without * WORD < region->mapping.size / 2;
}

/* Code that has no hooks has written to the device's copy, perhaps all over it. */
static void forget_host_writes(struct shadow_region *region) {
  FOR_EACH_WORD(word, whole(region)) {
    const cell value = region->cells[word];
    change_cell(&region->cells[word], having(value, DEVICE_LACKS) & ~having(value, NO_VALUE), 0);
  }
}

static void check_host_writes(struct span span, uint64_t site) {
  struct shadow_region *region = span.region;
  FOR_EACH_WORD(word, span) {
    const cell value = region->cells[word];
    const cell stale =
        having(value, DEVICE_LACKS) & ~having(value, NO_VALUE) & states_in(span, word);
    /* With no sum, the host wrote after this kernel was launched. */
    if (!stale || region->host_sums[word] == POINTER_SUM || region->device_sums[word] == NO_SUM)
      continue;
    if (value & EACH(HOST_LACKS) ||
        region->device_sums[word] == device_sum(device_word(region, word))) {
      report(SHADOW_STALE_ON_DEVICE, region, start_of_access(span, word), site, value);
      return;
    }
    /* Unless another thread has just written it, whose hook changed the cell first. */
    atomic_thread_fence(memory_order_acquire);
    if (*(volatile cell *)&region->cells[word] == value) forget_host_writes(region);
  }
}

/* A copy of a struct reads its padding, so only a read of nothing but undefined bytes counts. */
static void check_read(struct span span, uint64_t site, bool *first_part) {
  struct shadow_region *region = span.region;
  check_host_writes(span, site);
  if (!*first_part) return;
  *first_part = false;
  const cell value = region->cells[span.first / WORD];
  if (!(state_of(value, span.first % WORD) & NO_VALUE)) return;
  if (was_reported(SHADOW_NEVER_COPIED, region->mapping.label, site) ||
      was_reported(SHADOW_LEFT_OUT, region->mapping.label, site) || !has_no_value(span))
    return;
  /* The compiler may also copy padding by itself, and that shares its eight bytes with a member. */
  const size_t lead = smaller(host_address(region, span.first) % 8, span.first - region->first);
  const size_t trail = -host_address(region, span.end) % 8;
  const struct span around = {region, span.first - lead, smaller(span.end + trail, region->end)};
  const bool host_wrote = state_of(value, span.first % WORD) == HOST_ONLY;
  enum shadow_kind kind = SHADOW_PERHAPS_PADDING;
  if (has_no_value(around))
    kind = has_mostly_values(region) ? SHADOW_LEFT_OUT : SHADOW_NEVER_COPIED;
  report(kind, region, span.first, site, host_wrote ? value : 0);
}

/* The pages of a mapping hold nothing else, and neither do the guards next to them. */
static void check_bounds(const struct page *page, uintptr_t address, size_t size, bool writes,
                         uint64_t site) {
  const struct shadow_region *region = page->region;
  const struct shadow_mapping *mapping = &region->mapping;
  if (mapping->origin != SHADOW_MAPPED || mapping->device != pyoffload_settings.device ||
      page->begin / PAGE != address / PAGE)
    return;
  const uintptr_t end = mapping->address + mapping->size;
  if (mapping->address <= address && address + size <= end) return;
  const uintptr_t outside = address < mapping->address ? address : larger(address, end);
  shadow->saw_overrun |= writes;
  report(writes ? SHADOW_WRITE_OUTSIDE : SHADOW_READ_OUTSIDE, region,
         outside - mapping->address + region->first, site, 0);
  if (page->size || page->written) return;
  /* Opened, so that the kernel goes on. */
  const size_t unit = getpagesize();
  mprotect((void *)(address / unit * unit), unit, PROT_READ | PROT_WRITE);
  ((struct page *)page)->written = true;
}

__attribute__((noinline)) static void check(uintptr_t address, size_t size, bool writes,
                                            uintptr_t site) {
  bool first_part = true;
  site |= device_bits;
  for (const uintptr_t end = address + size; address < end; address += size) {
    size = within_page(address, end);
    FOR_EACH_PAGE(page, start, address) {
      check_bounds(page, address, size, writes, site);
      const struct span span = span_in(page, address, size);
      if (span.region && writes) mark_device_write(span, site_bits(site));
      if (span.region && !writes) check_read(span, site, &first_part);
    }
  }
}

static void read_range(uintptr_t address, size_t size, uintptr_t site) {
  check(address, size, false, site);
}

static void write_range(uintptr_t address, size_t size, uintptr_t site) {
  check(address, size, true, site);
}

INLINE const struct page *first_page(uintptr_t address) {
  return follow(&chains[(address >> PAGE_BITS) % TABLE_SIZE]);
}

/* Finds the cells of an access that lies in the page and is aligned as words go. */
INLINE bool find_cells(const struct page *page, uintptr_t address, size_t size, cell **cells,
                       unsigned *byte) {
  const size_t offset = address - page->begin;
  const uintptr_t at = (uintptr_t)page->position + offset;
  *byte = size < WORD ? at % WORD : 0;
  *cells = (cell *)(at - *byte);
  return LIKELY(offset < PAGE) && LIKELY(offset + size <= page->size) &&
         LIKELY(at % smaller(size, WORD) == 0);
}

INLINE cell mask_of(size_t size, unsigned byte) {
  return size < WORD ? ((1u << size * STATE_BITS) - 1) << byte * STATE_BITS : ALL_STATES;
}

INLINE void on_read(uintptr_t address, size_t size, uintptr_t site) {
  const struct page *page = first_page(address);
  if (!page || LIKELY(address - page->begin < page->current)) return;
  unsigned byte;
  cell *cells;
  if (find_cells(page, address, size, &cells, &byte)) {
    uint64_t states[2] = {0};
    memcpy(states, cells, larger(size, WORD));
    const uint64_t suspect = (EACH(DEVICE_LACKS) & mask_of(size, byte)) * 0x100000001;
    if (LIKELY(!((states[0] | states[1]) & suspect))) return;
  }
  check(address, size, false, site);
}

INLINE void on_write(uintptr_t address, size_t size, uintptr_t site) {
  const struct page *page = first_page(address);
  if (!page) return;
  unsigned byte;
  cell *cells;
  const size_t index = site / 4 % SITE_COUNT;
  const uint64_t known = atomic_load_explicit(&shadow->sites[index], memory_order_relaxed);
  if (!find_cells(page, address, size, &cells, &byte) || known != (site | device_bits))
    return check(address, size, true, site);
  const cell value = index << SITE_SHIFT | EACH(DEVICE_NEWER);
  if (size < WORD) change_cell(cells, SITE_MASK | mask_of(size, byte), value);
  for (size_t word = 0; word < size / WORD; word++)
    cells[word] = value;
}

static void enter(uintptr_t caller, uintptr_t stack) { (void)caller, (void)stack; }
static void leave(uintptr_t stack) { (void)stack; }

DEFINE_HOOKS(read_range, write_range, enter, leave);

const struct access_hooks *pyoffload_access_hooks_1(void) {
  if (shadow) return &HOOKS;
  void *const address = (void *)pyoffload_settings.address;
  const int file = open(pyoffload_settings.path, O_RDWR | O_CLOEXEC);
  struct stat status;
  if (fstat(file, &status) != 0 ||
      mmap(address, status.st_size, PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE, file, 0) != address) {
    perror("pyoffload: a strict device's process cannot map the shadow memory");
    abort();
  }
  close(file);
  start = table_start(pyoffload_settings.device);
  device_bits = (uint64_t)pyoffload_settings.device << DEVICE_SHIFT;
  shadow = address;
  chains = shadow->table + start;
  return &HOOKS;
}
