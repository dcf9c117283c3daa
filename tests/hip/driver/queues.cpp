// A thread for each queue, which works through its ring of AQL or SDMA packets.
#include <dlfcn.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "driver.h"

// While it is set, kernels are not executed, so that a benchmark sees only the runtimes.
EXPORTED bool software_amdgpu_is_idle;
bool software_amdgpu_is_idle;

namespace {

template <class T>
std::atomic<T> &at(u64 address) {
  return *reinterpret_cast<std::atomic<T> *>(address);
}

amd_signal_t *signal_of(hsa_signal_t signal) { return (amd_signal_t *)signal.handle; }

void add_to_signal(amd_signal_t &signal, i64 amount) {
  // Read first, since the waiter may destroy the signal as soon as it changes.
  const u32 event = signal.event_mailbox_ptr ? signal.event_id : 0;
  at<i64>((u64)&signal.value) += amount;
  if (event) set_event(event);
}

class Queue {
 public:
  explicit Queue(const Ring &ring) : ring(ring) {
    std::thread([this] {
      // It polls eagerly at first, as hardware answers at once, and then ever more rarely.
      for (int misses = 0; !stopping; misses = step() ? 0 : std::min(misses + 1, 300))
        if (misses > 200)
          std::this_thread::sleep_for(std::chrono::microseconds(10 * (misses - 200)));
        else if (misses)
          std::this_thread::yield();
      has_stopped = true;
      // It never ends. HIP's exit handlers ask after a thread of their own that has ended, which
      // crashes if the end of another has made glibc unmap its stack. Hardware has no threads.
      for (;;)
        pause();
    }).detach();
  }

  ~Queue() {
    stopping = true;
    while (!has_stopped)
      std::this_thread::yield();
  }

  // Does the next packet, unless there is none or it must wait.
  bool step() {
    auto &read = at<u64>(ring.read_pointer), &write = at<u64>(ring.write_pointer);
    if (read >= write) return false;
    const std::unique_lock guard(busy, std::try_to_lock);
    if (!guard || has_trapped || read >= write) return false;
    if (!ring.is_sdma) return do_aql(ring.base + 64 * read % ring.size);
    const u32 words = do_sdma((u32 *)(ring.base + read % ring.size));
    read += 4 * words;
    return words;
  }

 private:
  bool do_aql(u64 address) {
    const auto &packet = *(hsa_kernel_dispatch_packet_t *)address;
    auto &queue = *(amd_queue_t *)(ring.write_pointer - offsetof(amd_queue_t, write_dispatch_id));
    const u64 start = gpu_ticks();
    switch (const int type = at<u16>(address) & 0xff) {
    case HSA_PACKET_TYPE_INVALID: return false;  // It is still being written.
    case HSA_PACKET_TYPE_VENDOR_SPECIFIC: break; // ROCr's only flush caches.
    case HSA_PACKET_TYPE_BARRIER_AND:
      for (hsa_signal_t signal : ((hsa_barrier_and_packet_t *)address)->dep_signal)
        if (signal.handle && signal_of(signal)->value) return false;
      break;
    case HSA_PACKET_TYPE_KERNEL_DISPATCH:
      if (software_amdgpu_is_idle) break;
      trace(packet);
      if (dispatch(packet, (u64)&queue)) break;
      // As ROCr's trap handler does: tell the host of an exception, and halt the queue.
      has_trapped = true;
      add_to_signal(*signal_of(queue.queue_inactive_signal), 0x80000000);
      return false;
    default: fatal("there is no AQL packet of type %d", type);
    }
    amd_signal_t *completion = signal_of(packet.completion_signal);
    at<u16>(address) = HSA_PACKET_TYPE_INVALID;
    at<u64>(ring.read_pointer)++;
    if (completion) {
      completion->start_ts = start, completion->end_ts = gpu_ticks();
      add_to_signal(*completion, -1);
    }
    return true;
  }

  // Returns the packet's length in words, or 0 if it must wait.
  u32 do_sdma(const u32 *words) {
    enum { NOP, COPY, FENCE = 5, TRAP, POLL = 8, ADD = 10, FILL, TIMESTAMP = 13, FLUSH = 17 };
    const auto wide = [&](int i) { return words[i] | u64(words[i + 1]) << 32; };
    const auto count = [&](int i) { return (words[i] & 0x3fffffff) + 1; };
    const bool is_plain = !(words[0] & 0xff00); // Other sub-opcodes copy rectangles and tiles.
    switch (words[0] & 0xff) {
    case NOP: return 1 + (words[0] >> 16 & 0x3fff);
    case COPY:
      if (!is_plain) break;
      memcpy(checked(wide(5), count(1)), checked(wide(3), count(1)), count(1));
      return 7;
    case FENCE: at<u32>(wide(1)) = words[3]; return 4;
    case TRAP: set_event(words[1] & 0xfffffff); return 2;
    case POLL: // Of memory, or else of a register that flushes a cache.
      return words[0] >> 31 && (at<u32>(wide(1)) & words[4]) != words[3] ? 0 : 6;
    case ADD: at<u64>(wide(1)) += wide(3); return 8;
    case FILL:
      std::fill_n((u32 *)checked(wide(1), count(4)), (count(4) + 3) / 4, words[3]);
      return 5;
    case TIMESTAMP: at<u64>(wide(1)) = gpu_ticks(); return 3;
    case FLUSH: return 5;
    }
    fatal("there is no SDMA packet %#x", words[0]);
  }

  static void *checked(u64 address, u64 size) {
    if (!is_mapped(address) || !is_mapped(address + size - 1))
      fatal("memory fault: a copy uses %lu bytes at %#lx, which no GPU was given", size, address);
    return (void *)address;
  }

  const Ring ring;
  std::mutex busy;
  bool has_trapped = false;
  std::atomic<bool> stopping = false, has_stopped = false;
};

std::mutex lock;
auto &queues = *new std::map<u32, Queue>; // Never destroyed, since exit handlers still use them.

} // namespace

u32 create_queue(const Ring &ring) {
  const std::lock_guard guard(lock);
  u32 id = 0;
  while (!queues.try_emplace(id, ring).second)
    id++;
  return id;
}

void destroy_queue(u32 id) {
  const std::lock_guard guard(lock);
  queues.erase(id);
}

// An idle GPU's work is done by the thread that waits for it. A benchmark would otherwise time how
// Linux shares the cores between the queues' threads and one that spins.
EXPORTED hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal,
                                                      hsa_signal_condition_t condition,
                                                      hsa_signal_value_t value, u64 timeout,
                                                      hsa_wait_state_t state) {
  static const auto real = (decltype(&hsa_signal_wait_scacquire))dlsym(
      dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD), __func__);
  for (int misses = 0; software_amdgpu_is_idle && signal_of(signal)->value > 0 && misses < 1000;) {
    const std::lock_guard guard(lock);
    if (std::ranges::none_of(queues, [](auto &queue) { return queue.second.step(); }))
      misses++, std::this_thread::yield();
  }
  return real(signal, condition, value, timeout, state);
}
