/* The sites of writes, and the findings that wait for Python. Nothing here locks or allocates. */
#include "layout.h"

struct shadow *shadow;

enum { MOST_PROBES = 256 };

/* Index 0 stays empty, and stands for a site that is not known. */
cell add_site(uint64_t site) {
  for (size_t probe = 0; probe < MOST_PROBES; probe++) {
    const size_t index = (site / 4 + probe * probe) % SITE_COUNT;
    uint64_t known = shadow->sites[index];
    if (index && !known && atomic_compare_exchange_strong(&shadow->sites[index], &known, site))
      known = site;
    if (known == site) return index << SITE_SHIFT;
  }
  return 0;
}

static uint64_t place_of(enum shadow_kind kind, uint32_t label, uint64_t site) {
  const uint64_t odd = 0x9e3779b97f4a7c15;
  return (site * odd + ((uint64_t)label << 8 | kind)) * odd | 1;
}

/* Returns the slot that has the place, or else the one that would. */
static _Atomic uint64_t *slot_of(uint64_t place) {
  for (size_t probe = 0; probe < MOST_PROBES; probe++) {
    _Atomic uint64_t *slot = &shadow->places[((place >> 32) + probe) % PLACE_COUNT];
    if (!*slot || *slot == place) return slot;
  }
  return NULL;
}

/* After some thousands of places, all count as reported. */
bool was_reported(enum shadow_kind kind, uint32_t label, uint64_t site) {
  const uint64_t place = place_of(kind, label, site);
  _Atomic uint64_t *slot = slot_of(place);
  return !slot || *slot == place;
}

bool add_finding(struct shadow_finding finding) {
  const uint64_t place = place_of(finding.kind, finding.label, finding.site);
  _Atomic uint64_t *slot;
  do {
    if (!(slot = slot_of(place)) || *slot == place) return false;
  } while (!atomic_compare_exchange_strong(slot, &(uint64_t){0}, place));
  const unsigned index = shadow->findings_made++;
  shadow->findings[index].finding = finding;
  shadow->findings[index].ready = true;
  return true;
}

bool report(enum shadow_kind kind, const struct shadow_region *region, size_t position,
            uint64_t site, cell written) {
  const struct shadow_mapping *mapping = &region->mapping;
  return add_finding((struct shadow_finding){
      kind, mapping->label, site, shadow->sites[written >> SITE_SHIFT], region->freed_at,
      mapping->base, mapping->host, host_address(region, position), mapping->size});
}

bool shadow_next_finding(struct shadow_finding *finding) {
  for (unsigned index = shadow ? shadow->findings_taken : 0; shadow; index++) {
    if (index >= shadow->findings_made) break;
    /* One that is not ready may never be, if its device's process has died. */
    if (!atomic_exchange(&shadow->findings[index].ready, false)) continue;
    *finding = shadow->findings[index].finding;
    atomic_compare_exchange_strong(&shadow->findings_taken, &index, index + 1);
    return true;
  }
  return false;
}

bool shadow_saw_overrun(void) { return shadow && shadow->saw_overrun; }
