// Runs one block: gives each warp a turn, and lets the threads that wait for each other meet.
#include "internal.h"

enum {
  ROUNDS_IN_A_TURN = 64,
  PATIENCE = 1024, // The rounds for which `activemask` waits for lanes that are still running.
};
#define WITHOUT_SITE 0xffffffff0000000f

static u32 first_of(u32 mask) { return __builtin_ctz(mask); }
static enum Reason reason_of(u64 wait) { return wait & 15; }
static u32 site_of(u64 wait) { return (u32)wait >> 4; }
static u32 object_of(u64 wait) { return wait >> 32; }

// Of `lanes`, those that wait for the same thing as the first.
static u32 alike(const Warp *warp, u32 lanes) {
  u64 wait = warp->waits[first_of(lanes)], differences = 0;
  for (int i = 0; i < 32; i++)
    differences |= warp->waits[i] ^ wait;
  if (!(differences & WITHOUT_SITE)) return lanes;
  u32 group = 0;
  for (int i = 0; i < 32; i++)
    group |= (u32) !((warp->waits[i] ^ wait) & WITHOUT_SITE) << i;
  return group & lanes;
}

static u32 ballot(const Warp *warp) {
  u32 lanes = 0;
  for (int i = 0; i < 32; i++)
    lanes |= (u32)(warp->offered[i] & 1) << i;
  return lanes;
}

static void open_if_complete(Worker *worker, Barrier *barrier) {
  // Warps that have exited hold nobody up.
  u32 exited = worker->warp_count - worker->live_warps;
  bool all_here = (u32)__builtin_popcount(barrier->waiting) == worker->live_warps;
  if (barrier->arrived + (all_here ? exited : 0) < barrier->expected) return;
  for (u32 left = barrier->waiting; left; left &= left - 1) {
    Warp *warp = &worker->warps[first_of(left)];
    warp->ready = warp->live, warp->votes = barrier->votes, warp->voters = barrier->voters;
  }
  *barrier = (Barrier){0};
}

// A barrier counts whole warps, and a warp arrives when all its live lanes have.
static void arrive(Worker *worker, Warp *warp, u64 wait) {
  u32 number = object_of(wait) & 0xffff, threads = object_of(wait) >> 16;
  if (number >= BARRIERS)
    fail(&worker->block, warp->threads + first_of(warp->live), site_of(wait), PTX_BAD_BARRIER,
         number);
  Barrier *barrier = &worker->barriers[number];
  barrier->expected = threads ? (threads + 31) / 32 : worker->warp_count;
  barrier->arrived++;
  if (reason_of(wait) == TALLY) {
    barrier->votes += __builtin_popcount(ballot(warp) & warp->live);
    barrier->voters += __builtin_popcount(warp->live);
  }
  if (reason_of(wait) == ARRIVE)
    warp->ready = warp->live;
  else
    barrier->waiting |= 1u << (warp - worker->warps);
  warp->waiting = 0;
  open_if_complete(worker, barrier);
}

static void leave(Worker *worker, Warp *warp, u32 lanes) {
  if (warp->live &= ~lanes) return;
  worker->live_warps--;
  for (Barrier *barrier = worker->barriers; barrier < worker->barriers + BARRIERS; barrier++)
    if (barrier->waiting) open_if_complete(worker, barrier);
}

// Decides who goes on, after the lanes `ran` have each come to a wait.
static void settle(Worker *worker, Warp *warp, u32 ran) {
  u32 groups[32], count = 0;
  for (u32 left = ran | warp->waiting, group; left; left &= ~group) {
    group = alike(warp, left);
    switch (reason_of(warp->waits[first_of(group)])) {
    case RETURNED:
    case EXITED: leave(worker, warp, group); break;
    case YIELD: warp->ready |= group; break;
    case SLEEP: warp->asleep |= group; break;
    default: warp->waiting |= groups[count++] = group;
    }
  }
  u32 met = 0, active = 0, earliest = UINT32_MAX;
  for (u32 *group = groups; group < groups + count; group++) {
    u64 wait = warp->waits[first_of(*group)];
    u32 object = object_of(wait);
    if (reason_of(wait) < ACTIVE) {
      if (*group == warp->live) arrive(worker, warp, wait);
    } else if (reason_of(wait) == ACTIVE) {
      // The lanes that are furthest behind go first, so that they may catch up with the others.
      if (object < earliest) earliest = object, active = *group;
    } else if (*group & ~object) {
      fail(&worker->block, warp->threads + first_of(*group & ~object), site_of(wait), PTX_BAD_MASK,
           object);
    } else if (*group == (object & warp->live)) {
      met |= *group;
      if (reason_of(wait) == VOTE) warp->ballot = ballot(warp);
    }
  }
  if (active && (!(met | warp->ready | warp->asleep) || ++warp->patience > PATIENCE))
    met = active, warp->patience = 0;
  if (!met) return;
  memcpy(warp->taken, warp->offered, sizeof warp->taken);
  warp->met = met, warp->ready |= met, warp->waiting &= ~met;
}

static u64 wait_of(const Thread *thread) { return thread->warp->waits[thread->lane]; }

static void report_deadlock(Worker *worker) {
  Thread *stuck = NULL;
  for (Thread *t = worker->threads; t < worker->threads + 32 * worker->warp_count; t++) {
    if (!(t->warp->live >> t->lane & 1)) continue;
    if (!stuck) stuck = t;
    if (!((wait_of(t) ^ wait_of(stuck)) & WITHOUT_SITE)) continue;
    worker->fault.has_other = true, worker->fault.other_site = site_of(wait_of(t));
    memcpy(worker->fault.other_thread, t->tid, sizeof t->tid);
    break;
  }
  u64 wait = wait_of(stuck);
  enum ptx_cause cause = reason_of(wait) < ACTIVE ? PTX_STUCK_AT_BARRIER : PTX_STUCK_IN_WARP;
  fail(&worker->block, stuck, site_of(wait), cause, object_of(wait));
}

void run_block(Worker *worker) {
  Code *code = (Code *)worker->launch->code;
  const u32 *shape = worker->launch->block, threads = shape[0] * shape[1] * shape[2];
  Warp *const end = worker->warps + worker->warp_count;
  for (u32 i = 0; i < threads; i++)
    *(u32 *)worker->threads[i].frame = 0; // Where it resumes: at the start.
  for (u32 first = 0; first < threads; first += 32) {
    Warp *warp = &worker->warps[first / 32];
    warp->live = warp->ready = threads - first < 32 ? (1u << (threads - first)) - 1 : ~0u;
    warp->asleep = warp->waiting = warp->patience = 0;
  }
  memset(worker->barriers, 0, sizeof worker->barriers);
  worker->live_warps = worker->warp_count;
  while (worker->live_warps) {
    bool moved = false;
    for (Warp *warp = worker->warps; warp < end; warp++) {
      warp->ready |= warp->asleep, warp->asleep = 0;
      for (int round = 0; warp->ready && round < ROUNDS_IN_A_TURN; round++) {
        u32 lanes = warp->ready;
        warp->ready = 0, moved = true;
        code(&worker->block, warp, lanes);
        settle(worker, warp, lanes);
      }
    }
    if (!moved) report_deadlock(worker);
  }
}
