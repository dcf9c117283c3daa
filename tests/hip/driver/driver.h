// What the parts of the emulated kernel driver share. A GPU's addresses are those of the process.
#pragma once
#include <hsa/hsa.h>

#include <cstdint>

#define EXPORTED extern "C" __attribute__((visibility("default")))

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;

// A flat address in one of these windows means the group's LDS, or the lane's scratch memory.
constexpr u64 LDS_APERTURE = 1ull << 48, SCRATCH_APERTURE = 2ull << 48;

// Whatever the emulation lacks or catches ends the process here.
[[noreturn]] void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));
// The value of SOFTWARE_AMDGPU_<name>, or null.
const char *setting(const char *name);

// requests.cpp
int serve_request(unsigned long request, void *arguments); // Returns 0 or an errno.
u64 gpu_ticks();                                           // At 100 MHz.
void set_event(u32 id);
bool is_mapped(u64 address); // Whether a GPU has been given that page.

// queues.cpp
struct Ring {
  u64 base, size, read_pointer, write_pointer;
  bool is_sdma;
};
u32 create_queue(const Ring &);
void destroy_queue(u32 id);

// trace.cpp
void trace(const hsa_kernel_dispatch_packet_t &);

// The interpreter
void start_decoder();
bool dispatch(const hsa_kernel_dispatch_packet_t &, u64 queue); // Returns false after a trap.
