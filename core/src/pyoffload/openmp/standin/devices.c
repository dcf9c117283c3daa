/* The engine of each device number, once Python has opened the device and loaded its images. */
#include "standin.h"

#include <pthread.h>
#include <stdatomic.h>

static struct device {
  struct engine *_Atomic engine;
  atomic_bool is_ready, reaches_host_memory;
} devices[MOST_DEVICES];

static atomic_int known_devices;
static atomic_bool on_detour;
static _Thread_local uint64_t own_claimant;
static _Atomic uint64_t others_claimant;

void pyoffload_set_device_count(int count) { known_devices = count; }

/* For a backend whose kernels run in another process. It never enters Python. */
int pyoffload_known_device_count(void) { return known_devices; }

/* Kernels ask this often, and a program with no device code must not start Python for it. */
int device_count(void) {
  if (registry_has_changes() && !runtime_has_closed()) forward(NULL, (struct origin){0}, NULL, 0);
  return known_devices;
}

void pyoffload_publish(int number, void *engine, bool reaches_host) {
  devices[number].reaches_host_memory = reaches_host;
  devices[number].engine = engine;
  devices[number].is_ready = true;
}

void pyoffload_withdraw_devices(void) {
  for (int number = 0; number < known_devices; number++)
    devices[number].is_ready = false;
}

/* A forked child must not touch an engine, whose lock another thread may have held. */
static void forget_engines(void) {
  for (int number = 0; number < known_devices; number++)
    devices[number].engine = NULL;
}

__attribute__((constructor)) static void survive_forks(void) {
  pthread_atfork(NULL, NULL, forget_engines);
}

void pyoffload_set_detour(bool detour) { on_detour = detour; }
bool calls_may_go_ahead(void) { return !on_detour && !registry_has_changes(); }

struct engine *published_engine(int64_t number) { return devices[number].engine; }
bool reaches_host_memory(int64_t number) { return devices[number].reaches_host_memory; }

/* Returns null if Python must look first. */
struct engine *ready_engine(int64_t number) {
  if (!calls_may_go_ahead() || number < 0 || number >= known_devices) return NULL;
  struct engine *engine = devices[number].is_ready ? devices[number].engine : NULL;
  return engine && !engine_is_closed(engine) ? engine : NULL;
}

void pyoffload_set_claimants(uint64_t own, uint64_t others) {
  own_claimant = own;
  others_claimant = others;
}

uint64_t current_claimant(void) { return own_claimant ? own_claimant : others_claimant; }
