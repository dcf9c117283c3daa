/* The teams and threads of an OpenMP region on a GPU, chosen as LLVM's runtime chooses them. */
#include "internal.h"

enum { BARE = 0, GENERIC = 1, SPMD = 2, NO_LOOP = 6, SMALLEST_GROUP = 32 };

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t divided_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }

static uint64_t teams_for(const struct engine_region *region, uint64_t trips, bool fixed_threads,
                          uint64_t *threads) {
  const uint64_t most = least(region->default_teams, region->most_teams);
  if (!trips) return most;
  if (region->mode == NO_LOOP) return least(divided_up(trips, *threads), UINT32_MAX);
  if (region->mode != SPMD) return least(trips, most);
  if (!fixed_threads && trips < region->default_teams * *threads) {
    /* Smaller teams spread a short loop over more of the GPU. */
    uint64_t enough = SMALLEST_GROUP;
    while (enough < divided_up(trips, region->default_teams))
      enough *= 2;
    *threads = least(*threads, enough);
  }
  return least(divided_up(trips, *threads), most);
}

void engine_choose_geometry(const struct engine_region *region, struct engine_launch *launch) {
  uint32_t *groups = launch->groups, *size = launch->group_size;
  if (region->mode == BARE) {
    groups[0] += !groups[0], size[0] += !size[0];
    return;
  }
  /* In generic mode, the main thread has a warp to itself. */
  const uint64_t main_warp = region->mode == GENERIC ? region->warp_size : 0;
  uint64_t threads =
      least(size[0] ? size[0] + main_warp : region->default_threads, region->most_threads);
  groups[0] = groups[0] ? least(groups[0], region->most_teams)
                        : teams_for(region, launch->trip_count, size[0], &threads);
  size[0] = threads;
  groups[1] = groups[2] = size[1] = size[2] = 1;
}
