// The ioctls of /dev/kfd: memory, events and the making of queues.
#include <linux/kfd_ioctl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <unordered_set>

#include "driver.h"

namespace {

constexpr u64 PAGE = 4096;
constexpr u32 FIRST_GPU_ID = 1000;

// As in the topology. The sizes differ, so that a test can tell the GPUs apart.
u64 vram_of(u32 gpu) { return u64(8 + gpu - FIRST_GPU_ID) << 30; }

struct Allocation {
  u64 address, size;
  u32 gpu;
  bool is_vram;
};

struct Event {
  bool is_set, resets_itself;
};

// Never destroyed, since exit handlers still use the GPU.
struct State {
  std::mutex lock;
  std::condition_variable event_was_set;
  std::map<u32, Event> events;
  std::map<u32, u64> vram_used;
  std::multimap<u64, Allocation *> allocations;
  std::unordered_set<u64> shared_pages; // Host memory that was registered for SVM.
} &state = *new State;

u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

int serve(kfd_ioctl_get_version_args &version) {
  version.major_version = 1, version.minor_version = 11;
  return 0;
}

int serve(kfd_ioctl_get_process_apertures_new_args &request) {
  auto *apertures = (kfd_process_device_apertures *)request.kfd_process_device_apertures_ptr;
  const u32 count = atoi(setting("GPUS"));
  for (u32 i = 0; i < count && i < request.num_of_nodes; i++)
    apertures[i] = {
        LDS_APERTURE, LDS_APERTURE + UINT32_MAX, SCRATCH_APERTURE, SCRATCH_APERTURE + UINT32_MAX,
        0x10000,      (1ull << 47) - 1,          FIRST_GPU_ID + i, 0};
  request.num_of_nodes = count;
  return 0;
}

int serve(kfd_ioctl_get_clock_counters_args &clocks) {
  clocks.cpu_clock_counter = clocks.system_clock_counter = nanoseconds();
  clocks.gpu_clock_counter = gpu_ticks();
  clocks.system_clock_freq = 1'000'000'000;
  return 0;
}

int serve(kfd_ioctl_alloc_memory_of_gpu_args &request) {
  const std::lock_guard guard(state.lock);
  const bool is_vram = request.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
  if (request.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR && request.va_addr != request.mmap_offset)
    fatal("host memory cannot have a second address");
  if (is_vram) {
    if (request.size > vram_of(request.gpu_id) - state.vram_used[request.gpu_id]) return ENOMEM;
    if (mprotect((void *)request.va_addr, request.size, PROT_READ | PROT_WRITE)) return errno;
    state.vram_used[request.gpu_id] += request.size;
  }
  auto *allocation = new Allocation{request.va_addr, request.size, request.gpu_id, is_vram};
  state.allocations.emplace(request.va_addr, allocation);
  request.handle = (u64)allocation;
  return 0;
}

int serve(kfd_ioctl_free_memory_of_gpu_args &request) {
  const std::lock_guard guard(state.lock);
  const auto *allocation = (Allocation *)request.handle;
  if (allocation->is_vram) state.vram_used[allocation->gpu] -= allocation->size;
  auto place = state.allocations.lower_bound(allocation->address);
  while (place->second != allocation)
    place++;
  state.allocations.erase(place);
  delete allocation;
  return 0;
}

int serve(kfd_ioctl_map_memory_to_gpu_args &request) {
  request.n_success = request.n_devices;
  return 0;
}

int serve(kfd_ioctl_unmap_memory_from_gpu_args &request) {
  request.n_success = request.n_devices;
  return 0;
}

int serve(kfd_ioctl_svm_args &request) {
  if (request.op != KFD_IOCTL_SVM_OP_SET_ATTR) return 0;
  if (request.size > 16ull << 30) return ENOMEM; // The host's memory, as the topology gives it.
  const std::lock_guard guard(state.lock);
  for (u64 offset = 0; offset < request.size; offset += PAGE)
    state.shared_pages.insert((request.start_addr + offset) / PAGE);
  return 0;
}

int serve(kfd_ioctl_get_available_memory_args &request) {
  const std::lock_guard guard(state.lock);
  request.available = vram_of(request.gpu_id) - state.vram_used[request.gpu_id];
  return 0;
}

int serve(kfd_ioctl_set_xnack_mode_args &request) {
  if (request.xnack_enabled > 0) return EPERM; // As on a gfx1100. A negative value only asks.
  request.xnack_enabled = 0;
  return 0;
}

int serve(kfd_ioctl_get_tile_config_args &request) {
  request.num_tile_configs = request.num_macro_tile_configs = 0;
  return 0;
}

int serve(kfd_ioctl_create_event_args &request) {
  const std::lock_guard guard(state.lock);
  u32 id = 1;
  while (state.events.count(id))
    id++;
  if (id >= KFD_SIGNAL_EVENT_LIMIT) return ENOMEM;
  state.events[id] = {false, bool(request.auto_reset)};
  request.event_id = request.event_slot_index = request.event_trigger_data = id;
  request.event_page_offset = PAGE;
  return 0;
}

int serve(kfd_ioctl_destroy_event_args &request) {
  const std::lock_guard guard(state.lock);
  return state.events.erase(request.event_id) ? 0 : EINVAL;
}

int serve(kfd_ioctl_set_event_args &request) {
  set_event(request.event_id);
  return 0;
}

// It may time out early, which ROCr takes as a reason to look at its signals and wait again.
int serve(kfd_ioctl_wait_events_args &request) {
  const auto take_any = [&] {
    bool found = false;
    for (u32 i = 0; i < request.num_events; i++) {
      const auto event = state.events.find(((kfd_event_data *)request.events_ptr)[i].event_id);
      if (event == state.events.end() || !event->second.is_set) continue;
      found = true, event->second.is_set = !event->second.resets_itself;
    }
    return found;
  };
  std::unique_lock guard(state.lock);
  const std::chrono::milliseconds timeout(std::min(request.timeout, 5u));
  const bool found = state.event_was_set.wait_for(guard, timeout, take_any);
  request.wait_result = found ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
  return 0;
}

int serve(kfd_ioctl_create_queue_args &request) {
  request.queue_id = create_queue({request.ring_base_address, request.ring_size,
                                   request.read_pointer_address, request.write_pointer_address,
                                   request.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL});
  request.doorbell_offset = (1 << 20) + 8 * request.queue_id; // Nothing listens to a doorbell.
  return 0;
}

int serve(kfd_ioctl_destroy_queue_args &request) {
  destroy_queue(request.queue_id);
  return 0;
}

} // namespace

u64 gpu_ticks() { return nanoseconds() / 10; }

void set_event(u32 id) {
  const std::lock_guard guard(state.lock);
  if (state.events.count(id)) state.events[id].is_set = true;
  state.event_was_set.notify_all();
}

bool is_mapped(u64 address) {
  const std::lock_guard guard(state.lock);
  if (state.shared_pages.count(address / PAGE)) return true;
  auto next = state.allocations.upper_bound(address);
  if (next == state.allocations.begin()) return false;
  const Allocation &before = *(--next)->second;
  return address - before.address < before.size;
}

int serve_request(unsigned long request, void *arguments) {
#define SERVE(NAME, name) \
  case _IOC_NR(AMDKFD_IOC_##NAME): return serve(*(kfd_ioctl_##name##_args *)arguments)
  switch (_IOC_NR(request)) {
    SERVE(GET_VERSION, get_version);
    SERVE(GET_PROCESS_APERTURES_NEW, get_process_apertures_new);
    SERVE(GET_CLOCK_COUNTERS, get_clock_counters);
    SERVE(ALLOC_MEMORY_OF_GPU, alloc_memory_of_gpu);
    SERVE(FREE_MEMORY_OF_GPU, free_memory_of_gpu);
    SERVE(MAP_MEMORY_TO_GPU, map_memory_to_gpu);
    SERVE(UNMAP_MEMORY_FROM_GPU, unmap_memory_from_gpu);
    SERVE(SVM, svm);
    SERVE(AVAILABLE_MEMORY, get_available_memory);
    SERVE(SET_XNACK_MODE, set_xnack_mode);
    SERVE(GET_TILE_CONFIG, get_tile_config);
    SERVE(CREATE_EVENT, create_event);
    SERVE(DESTROY_EVENT, destroy_event);
    SERVE(SET_EVENT, set_event);
    SERVE(WAIT_EVENTS, wait_events);
    SERVE(CREATE_QUEUE, create_queue);
    SERVE(DESTROY_QUEUE, destroy_queue);
  // These set up what only hardware has.
  case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
  case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
  case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
  case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
  case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
  case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE): return 0;
  default: fatal("there is no ioctl %#lx", _IOC_NR(request));
  }
}
