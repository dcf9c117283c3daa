/* What the runtime's copies and launches do to the shadow. */
#include "host.h"

enum { WINDOW = PAGE / WORD };

static struct span span_of(struct shadow_region *region, uintptr_t begin, size_t size) {
  const size_t first = begin - region->mapping.host + region->first;
  return (struct span){region, first, smaller(first + size, region->end)};
}

/* Cuts a span into parts whose words fit in a window. */
#define FOR_EACH_PART(part, all)                                                                   \
  for (struct span part = {(all).region, (all).first, 0};                                          \
       part.end = smaller((all).end, (part.first / PAGE + 1) * PAGE), part.first < part.end;       \
       part.first = part.end)

static uint32_t host_word(const struct shadow_region *region, size_t word) {
  return word_of(region, region->mapping.host, word);
}

/* The host's side of a mapping may have been freed, or be shorter than a section that is never
 * copied. */
bool has_host_memory(const struct shadow_region *region) {
  return !region->mapping.is_too_long &&
         shadow_is_memory(region->mapping.host, region->mapping.size);
}

bool read_device_words(struct span span, uint32_t *words) {
  const struct shadow_region *region = span.region;
  const struct shadow_mapping *mapping = &region->mapping;
  const size_t start = span.first / WORD * WORD, first = larger(start, region->first);
  const size_t end = smaller((span.end + WORD - 1) / WORD * WORD, region->end);
  words[0] = words[(end - 1 - start) / WORD] = 0;
  char *target = (char *)words + first - start;
  const size_t offset = first - region->first;
  if (mapping->view) return memcpy(target, (char *)mapping->view + offset, end - first);
  return callbacks.read_device(mapping->device, mapping->address + offset, end - first, target);
}

/* A kernel that links mapped data together stores the device's addresses. Those are no use to the
 * host, which rightly goes on with its own. */
bool is_device_pointer(struct shadow_region *region, size_t word) {
  const size_t first = word * WORD - host_address(region, word * WORD) % 8;
  uint64_t value;
  uint32_t halves[2];
  if (first < region->first || first > region->end || region->end - first < sizeof value ||
      !read_device_words((struct span){region, first, first + sizeof value}, halves))
    return false;
  memcpy(&value, halves, sizeof value);
  return value >> 32 && value >> 40 == region->mapping.address >> 40;
}

/* The device's words of a part, read when the first is needed. */
struct window {
  struct span part;
  enum { UNREAD, READ, UNREADABLE } state;
  uint32_t words[WINDOW];
};

static void open_window(struct window *window, struct span part) {
  window->part = part, window->state = UNREAD;
}

/* If the device is lost, the copies count as equal, which leads to no finding. */
INLINE uint32_t device_word(struct window *window, size_t word) {
  if (window->state == UNREAD)
    window->state = read_device_words(window->part, window->words) ? READ : UNREADABLE;
  return window->state == READ ? window->words[word - window->part.first / WORD]
                               : host_word(window->part.region, word);
}

static void note_host_word(struct shadow_region *region, size_t word) {
  if (region->host_sums[word] != POINTER_SUM)
    region->host_sums[word] = host_sum(host_word(region, word));
}

/* A copy holds no translated pointer, so only the words at its ends need care. */
static void note_host_words(struct span span) {
  struct shadow_region *region = span.region;
  const size_t first = span.first / WORD, last = (span.end - 1) / WORD;
  const char *restrict bytes = (char *)host_address(region, 0);
  uint16_t *restrict sums = region->host_sums;
  for (size_t word = first + 1; word < last; word++) {
    uint32_t value;
    memcpy(&value, bytes + word * WORD, WORD);
    sums[word] = host_sum(value);
  }
  note_host_word(region, first);
  note_host_word(region, last);
}

static void set_states(struct span span, enum state state) {
  if (!uses_cells()) return;
  FOR_EACH_WORD(word, span) {
    const cell mask = states_in(span, word);
    change_cell(&span.region->cells[word], mask == ALL_STATES ? ~(cell)0 : mask, EACH(state));
  }
}

/* An image lies high in memory, and so does what its variables point to at first. */
static bool is_in_address(struct window *window, size_t word) {
  const size_t upper = word + (host_address(window->part.region, word * WORD) % 8 == 0);
  const bool is_whole = upper > 0 && (upper + 1) * WORD <= window->part.end;
  return is_whole && device_word(window, upper) && device_word(window, upper) < 1 << 16;
}

/* The host may have changed a variable before the first construct opened the device. Addresses
 * differ between the two copies anyway. */
static void compare_initial_values(struct shadow_region *region) {
  struct window window;
  for (size_t word = 0; word * WORD < region->end; word++) {
    if (word % (WINDOW / 2) == 0) /* With words to spare, for the upper half of an address. */
      open_window(&window,
                  (struct span){region, word * WORD, smaller((word + WINDOW) * WORD, region->end)});
    const uint32_t theirs = device_word(&window, word);
    const cell changed = differing(host_word(region, word), theirs);
    if (!changed || is_in_address(&window, word)) continue;
    region->cells[word] = changed & EACH(HOST_NEWER);
    region->device_sums[word] = device_sum(theirs);
  }
}

void set_initial_state(struct shadow_region *region) {
  if (region->mapping.origin == SHADOW_MAPPED) set_states(whole(region), UNDEFINED);
  if (!sees_host || !has_host_memory(region)) return;
  note_host_words(whole(region));
  if (region->mapping.origin == SHADOW_VARIABLE) compare_initial_values(region);
}

/* Renews `current` in the device's pages that meet a span. */
static void note_current_pages(struct span span) {
  struct shadow_region *region = span.region;
  if (!uses_cells() || !region->device_page_count) return;
  const uintptr_t begin = region->mapping.address + span.first - region->first;
  const uintptr_t first_page = region->device_pages->begin / PAGE;
  for (uintptr_t at = begin / PAGE; at * PAGE < begin + (span.end - span.first); at++) {
    struct page *page = &region->device_pages[at - first_page];
    const struct span part = span_in(page, page->begin, page->size);
    cell states = 0;
    FOR_EACH_WORD(word, part)
      states |= region->cells[word];
    const bool is_current = !(states & EACH(DEVICE_LACKS)) && page->size >= WIDEST_ACCESS;
    page->current = is_current ? page->size - WIDEST_ACCESS + 1 : 0;
  }
}

void shadow_copied_in(struct shadow_region *region, uintptr_t begin, size_t size) {
  const struct span span = span_of(region, begin, size);
  set_states(span, SAME);
  note_current_pages(span);
  note_host_words(span);
}

void shadow_attached(struct shadow_region *region, uintptr_t pointer) {
  const struct span span = span_of(region, pointer, sizeof pointer);
  set_states(span, SAME);
  FOR_EACH_WORD(word, span)
    region->host_sums[word] = POINTER_SUM;
}

void shadow_device_wrote(struct shadow_region *region, uintptr_t begin, size_t size,
                         uintptr_t site) {
  if (uses_cells()) mark_device_write(span_of(region, begin, size), site_bits(site));
}

/* A byte that the host set to the value that the device has is not stale. */
static void settle_host_writes(struct span span) {
  struct shadow_region *region = span.region;
  struct window window;
  FOR_EACH_PART(part, span) {
    open_window(&window, part);
    FOR_EACH_WORD(word, part) {
      const cell value = region->cells[word];
      if (!(value & EACH(DEVICE_LACKS))) continue;
      note_host_word(region, word);
      const cell written = having(value, DEVICE_LACKS) & ~having(value, NO_VALUE);
      if (!written) continue;
      const uint32_t theirs = device_word(&window, word);
      change_cell(&region->cells[word], written & ~differing(host_word(region, word), theirs), 0);
      if (region->device_sums[word] == NO_SUM) region->device_sums[word] = device_sum(theirs);
    }
  }
}

void shadow_settle(struct shadow_region *region) {
  const bool is_readable = has_host_memory(region);
  for (struct page *page = region->host_pages; page < region->host_pages + region->host_page_count;
       page++) {
    if (!page->written) continue;
    page->written = false;
    const struct span span = span_in(page, page->begin, page->size);
    if (is_readable) settle_host_writes(span);
    note_current_pages(span);
  }
}

/* Returns the bytes that the host wrote, with no write of the device's before or after. */
static cell only_host_wrote(const struct shadow_region *region, size_t word, uint32_t theirs) {
  const cell value = region->cells[word], replaced = having(value, OVER_RESULT);
  const cell undefined = having(value, NO_VALUE), sum = region->device_sums[word];
  cell bytes = undefined & differing(theirs, shadow->poison) ? 0 : undefined & replaced;
  if (sum == NO_SUM || sum == device_sum(theirs))
    bytes |= having(value, DEVICE_LACKS) & ~undefined & ~replaced;
  return bytes;
}

/* Says whether no hook and no checksum shows a write of the host's, which is the usual case. */
static bool host_is_unchanged(struct span part) {
  const struct shadow_region *region = part.region;
  const size_t first = part.first / WORD, last = (part.end - 1) / WORD;
  const char *bytes = (char *)host_address(region, 0);
  unsigned changes = 0;
  for (size_t word = first + 1; word < last; word++) {
    uint32_t value;
    memcpy(&value, bytes + word * WORD, WORD);
    changes |= (region->host_sums[word] != NO_SUM) & (region->host_sums[word] != host_sum(value));
  }
  for (size_t word = first; word <= last; word += larger(last - first, 1))
    changes |= region->host_sums[word] != NO_SUM &&
               region->host_sums[word] != host_sum(host_word(region, word));
  return !changes;
}

struct shadow_change shadow_copying_back(struct shadow_region *region, uintptr_t begin, size_t size,
                                         bool is_update) {
  struct shadow_change change = {0};
  struct window window;
  const struct span span = span_of(region, begin, size);
  const bool has_cells = uses_cells();
  FOR_EACH_PART(part, span) {
    if (!has_cells && (change.overwritten || host_is_unchanged(part))) continue;
    open_window(&window, part);
    FOR_EACH_WORD(word, part) {
      const cell mask = states_in(part, word), value = has_cells ? region->cells[word] : 0;
      const uint32_t ours = host_word(region, word), theirs = device_word(&window, word);
      const uint16_t sum = region->host_sums[word];
      const cell changed = ours == theirs ? 0 : mask & differing(ours, theirs);
      change.changes_host |= changed != 0;
      const cell seen =
          having(value, DEVICE_LACKS) & (having(value, OVER_RESULT) | ~having(value, NO_VALUE));
      /* A sum cannot tell which byte changed, so it speaks only for a word that is copied whole. */
      const bool unseen = sum != NO_SUM && sum != POINTER_SUM && sum != host_sum(ours) &&
                          mask == states_in(whole(region), word);
      if (!change.overwritten && changed & (unseen ? mask : seen)) {
        change.overwritten = host_address(region, first_position(word, changed));
        change.writer = changed & seen ? shadow->sites[value >> SITE_SHIFT] : 0;
      }
      if (!has_cells) continue;
      /* An update asks for the device's value, so the host may well mean to lose its own. */
      const cell lost =
          is_update || !(changed & seen) ? 0 : changed & only_host_wrote(region, word, theirs);
      cell undefined = having(value, NO_VALUE) & ~lost;
      if (undefined && undefined & differing(theirs, shadow->poison)) undefined = 0;
      const cell states = (lost & EACH(OVERWRITTEN)) | (undefined & EACH(UNDEFINED));
      if (mask == ALL_STATES)
        region->cells[word] = (value & SITE_MASK) | states;
      else
        change_cell(&region->cells[word], mask, states);
    }
  }
  return change;
}

void shadow_copied_back(struct shadow_region *region, uintptr_t begin, size_t size,
                        uintptr_t site) {
  note_host_words(span_of(region, begin, size));
  if (sees_host) mark_host_write(begin, size, site, region);
}

/* Programs learn whether a device shares their memory by setting a flag there and not copying it. */
bool shadow_may_be_probe(struct shadow_region *region) {
  uint32_t value;
  return region->first == 0 && region->end == sizeof value &&
         read_device_words(whole(region), &value) && value <= 2;
}

uintptr_t shadow_first_result(struct shadow_region *region) {
  struct window window;
  if (!has_host_memory(region)) return 0;
  FOR_EACH_PART(part, whole(region)) {
    open_window(&window, part);
    FOR_EACH_WORD(word, part) {
      const uint32_t theirs = device_word(&window, word);
      const uint16_t sum = region->host_sums[word];
      if (sum == POINTER_SUM || sum == host_sum(theirs)) continue;
      const cell mask = states_in(part, word);
      if (!(mask & differing(theirs, shadow->poison))) continue;
      if (sees_host && region->cells[word] & EACH(DEVICE_LACKS)) continue;
      const cell changed = mask & differing(theirs, host_word(region, word));
      if (changed && !is_device_pointer(region, word))
        return host_address(region, first_position(word, changed));
    }
  }
  return 0;
}

/* The device's copy is about to go. Returns whether it has a value that the host lacks. */
bool keep_only_losses(struct shadow_region *region) {
  struct window window;
  bool has_loss = false, readable = false;
  FOR_EACH_PART(part, whole(region)) {
    open_window(&window, part);
    FOR_EACH_WORD(word, part) {
      const cell value = region->cells[word];
      if (!(value & EACH(HOST_LACKS))) continue;
      if (!readable && !(readable = has_host_memory(region))) return false;
      const cell results = having(value, HOST_LACKS) & ~having(value, OVER_RESULT);
      region->cells[word] &=
          ~(results & ~differing(host_word(region, word), device_word(&window, word)));
      if (region->cells[word] & EACH(HOST_LACKS) && is_device_pointer(region, word))
        region->cells[word] &= ~results;
      has_loss |= region->cells[word] & EACH(HOST_LACKS);
    }
  }
  region->may_be_probe = has_loss && shadow_may_be_probe(region);
  return has_loss;
}
