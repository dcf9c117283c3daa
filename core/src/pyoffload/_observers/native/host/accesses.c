/* Checks each access of an instrumented program's host code. */
#include "host.h"

#include <errno.h>
#include <link.h>

THREAD_LOCAL struct thread thread;
bool sees_host;

static struct {
  uintptr_t begin, size;
} libomp_code;

void tell_python(void) {
  const int error = errno;
  callbacks.found();
  errno = error;
}

static void mark_written(struct page *page, struct span span, cell site) {
  struct shadow_region *region = span.region;
  FOR_EACH_WORD(word, span) {
    const cell old = region->cells[word];
    if (!(old & EACH(DEVICE_LACKS)) && !region->ended) region->device_sums[word] = NO_SUM;
    const cell over_result = (old & EACH(HOST_LACKS)) << 1 | (old & EACH(NO_VALUE)) >> 1;
    const cell kept = old & EACH(OVER_RESULT | NO_VALUE);
    change_cell(&region->cells[word], SITE_MASK | states_in(span, word),
                site | EACH(DEVICE_LACKS) | over_result | kept);
  }
  if (!page->written) page->written = true, region->written = true;
}

void mark_host_write(uintptr_t begin, size_t size, uintptr_t site,
                     const struct shadow_region *except) {
  for (const uintptr_t end = begin + size; begin < end; begin += size) {
    size = within_page(begin, end);
    FOR_EACH_PAGE(page, table_start(HOST), begin) {
      const struct span span = span_in(page, begin, size);
      if (span.region && span.region != except) mark_written(page, span, site_bits(site));
    }
  }
}

void shadow_host_wrote(uintptr_t begin, size_t size, uintptr_t site) {
  if (shadow && sees_host) mark_host_write(begin, size, site, NULL);
}

/* Code that has no hooks writes to the host's copy, so the host may have the newer values. */
static void forget_results(struct shadow_region *region) {
  FOR_EACH_WORD(word, whole(region))
    change_cell(&region->cells[word], having(region->cells[word], HOST_LACKS), EACH(SAME));
}

void forget_results_at(uintptr_t address) {
  if (!shadow || !sees_host) return;
  FOR_EACH_PAGE(page, table_start(HOST), address)
    if (address - page->begin < page->size) forget_results(page->region);
}

/* Says whether the host lacks a value in the word that holds an address. */
bool host_lacks(uintptr_t address) {
  if (!shadow || !sees_host) return false;
  FOR_EACH_PAGE(page, table_start(HOST), address) {
    const struct span span = span_in(page, address, 1);
    if (span.region && span.region->cells[span.first / WORD] & EACH(HOST_LACKS)) return true;
  }
  return false;
}

/* Such code may write what was there before, so one changed word speaks for the whole region. */
static bool has_unseen_write(struct shadow_region *region) {
  if (!has_host_memory(region)) return true;
  bool changed = false;
  FOR_EACH_WORD(word, whole(region)) {
    const cell value = region->cells[word];
    uint16_t *known = &region->host_sums[word];
    if (!(value & EACH(HOST_LACKS)) || value & EACH(DEVICE_LACKS) || *known == POINTER_SUM)
      continue;
    const uint16_t sum = host_sum(word_of(region, region->mapping.host, word));
    /* Unless another thread has just written it, whose hook changed the cell first. */
    atomic_thread_fence(memory_order_acquire);
    if (sum == *known || *(volatile cell *)&region->cells[word] != value) continue;
    *known = sum;
    changed = true;
  }
  return changed;
}

static void check_word(struct span span, size_t word, uintptr_t site) {
  struct shadow_region *region = span.region;
  const cell value = region->cells[word];
  cell stale = having(value, HOST_LACKS) & states_in(span, word);
  if (!stale || region->freed_at || region->host_sums[word] == POINTER_SUM) return;
  enum shadow_kind kind = SHADOW_STALE_ON_HOST;
  if (region->ended) kind = region->may_be_probe ? SHADOW_PERHAPS_PROBE : SHADOW_LOST;
  if (stale & having(value, OVER_RESULT)) kind = SHADOW_OVERWRITTEN;
  if (was_reported(kind, region->mapping.label, site)) return;
  if (kind == SHADOW_STALE_ON_HOST) {
    uint32_t theirs;
    if (!read_device_words((struct span){region, word * WORD, word * WORD + WORD}, &theirs)) return;
    cell changed = differing(theirs, word_of(region, region->mapping.host, word));
    if (changed && is_device_pointer(region, word)) changed = 0;
    change_cell(&region->cells[word], stale & ~changed, EACH(SAME));
    if (!(stale &= changed)) return;
  }
  if (has_unseen_write(region))
    forget_results(region);
  else if (report(kind, region, start_of_access(span, word), site, value))
    tell_python();
}

__attribute__((noinline)) void check_host_read(uintptr_t begin, size_t size, uintptr_t site) {
  if (!shadow) return;
  if (thread.in_flight) check_in_flight(begin, size, false, site);
  for (const uintptr_t end = begin + size; begin < end; begin += size) {
    size = within_page(begin, end);
    FOR_EACH_PAGE(page, table_start(HOST), begin) {
      const struct span span = span_in(page, begin, size);
      FOR_EACH_WORD(word, span) {
        if (!(span.region->cells[word] & EACH(HOST_LACKS))) continue;
        const int error = errno;
        check_word(span, word, site);
        errno = error;
      }
    }
  }
}

__attribute__((noinline)) static void check_host_write(uintptr_t begin, size_t size,
                                                       uintptr_t site) {
  if (!shadow) return;
  if (thread.in_flight) check_in_flight(begin, size, true, site);
  mark_host_write(begin, size, site, NULL);
}

/* Most of what the host touches is in no page that is mapped. */
INLINE bool may_matter(uintptr_t address, size_t size) {
  return shadow && (follow(chain_of(table_start(HOST), address)) || address % PAGE + size > PAGE ||
                    thread.in_flight);
}

INLINE void on_read(uintptr_t address, size_t size, uintptr_t site) {
  if (may_matter(address, size)) check_host_read(address, size, site);
}

INLINE void on_write(uintptr_t address, size_t size, uintptr_t site) {
  if (may_matter(address, size)) check_host_write(address, size, site);
}

static void enter(uintptr_t caller, uintptr_t stack) {
  const bool from_libomp = caller - libomp_code.begin < libomp_code.size;
  thread.frames[++thread.depth % FRAME_COUNT] = stack | from_libomp * FROM_LIBOMP;
}

static void leave(uintptr_t stack) {
  if (thread.depth <= thread.owning_depth) forget_returned_frames();
  if (thread.in_flight && thread.depth <= thread.waiting_depth) {
    /* The task or parallel region that queued the work is ending, and libomp may wait for it. The
     * same is assumed where much deeper calls have overwritten the frame. */
    const uintptr_t frame = thread.frames[thread.depth % FRAME_COUNT];
    if (frame & FROM_LIBOMP || frame < stack) end_in_flight();
    thread.waiting_depth = thread.depth - 1;
  }
  thread.depth--;
}

DEFINE_HOOKS(check_host_read, check_host_write, enter, leave);

static int find_libomp_code(struct dl_phdr_info *library, size_t size, void *function) {
  (void)size;
  for (const ElfW(Phdr) *segment = library->dlpi_phdr;
       segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
    const uintptr_t begin = library->dlpi_addr + segment->p_vaddr;
    if (segment->p_type != PT_LOAD || (uintptr_t)function - begin >= segment->p_memsz) continue;
    libomp_code.begin = begin, libomp_code.size = segment->p_memsz;
    return 1;
  }
  return 0;
}

const struct access_hooks *pyoffload_access_hooks_1(void) {
  if (!libomp_code.size)
    dl_iterate_phdr(find_libomp_code, hidden_function("__kmpc_fork_call", false));
  sees_host = true;
  return &HOOKS;
}
