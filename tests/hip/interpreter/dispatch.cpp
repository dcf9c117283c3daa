// Runs a kernel: one group after another, and the waves of a group in turns.
#include <hsa/amd_hsa_kernel_code.h>

#include <algorithm>
#include <array>
#include <memory>

#include "wave.h"

namespace {

using Triple = std::array<u32, 3>;

// LLVM's AMDGPU manual describes it under "Kernel Descriptor".
struct Descriptor {
  u32 group_memory, private_memory, argument_size, reserved;
  i64 code_offset;
  u32 reserved_too[5], resources3, resources1, resources2;
  u16 properties;
};

constexpr u8 UNINITIALIZED = 0xcd;
constexpr int TURN = 4096; // Instructions. A wave may be spinning on a lock that another holds.

struct Group {
  const hsa_kernel_dispatch_packet_t &packet;
  u64 queue;
  Triple id, size;
};

void start(Wave &wave, const Group &group, u32 first_item) {
  const auto &kernel = *(const Descriptor *)group.packet.kernel_object;
  wave.state = Wave::RUNNING, wave.pc = (u64)&kernel + kernel.code_offset;
  memset(wave.s, UNINITIALIZED, sizeof wave.s);
  // The properties ask for these pairs of registers, after four for a scratch buffer.
  const u64 pairs[] = {(u64)&group.packet, group.queue, (u64)group.packet.kernarg_address, 0, 0};
  u32 *next = wave.s + (kernel.properties & 1 ? 4 : 0);
  for (int i = 0; i < 5; i++)
    if (kernel.properties >> (i + 1) & 1) *next++ = pairs[i], *next++ = pairs[i] >> 32;
  next = wave.s + AMD_HSA_BITS_GET(kernel.resources2, AMD_COMPUTE_PGM_RSRC_TWO_USER_SGPR_COUNT);
  for (int axis = 0; axis < 3; axis++)
    if (kernel.resources2 & AMD_COMPUTE_PGM_RSRC_TWO_ENABLE_SGPR_WORKGROUP_ID_X << axis)
      *next++ = group.id[axis];
  const auto [width, height, depth] = group.size;
  wave.s[EXEC] = wave.s[EXEC + 1] = 0;
  for (u32 lane = 0, item = first_item; lane < LANES && item < width * height * depth;
       lane++, item++) {
    wave.s[EXEC] |= 1u << lane;
    wave.v[0][lane] = item % width | item / width % height << 10 | item / width / height << 20;
  }
}

// Returns false after a trap.
bool run(std::span<Wave> waves) {
  const auto any_is = [&](Wave::State state) {
    return std::ranges::count(waves, state, &Wave::state);
  };
  do {
    while (any_is(Wave::RUNNING))
      for (Wave &wave : waves) {
        for (int step = 0; step < TURN && wave.state == Wave::RUNNING; step++) {
          const Instruction &instruction = decode(wave.pc);
          wave.pc += instruction.bytes.size();
          instruction.execute(wave, instruction);
        }
        if (wave.state == Wave::TRAPPED) return false;
      }
    for (Wave &wave : waves)
      if (wave.state == Wave::AT_BARRIER) wave.state = Wave::RUNNING;
  } while (any_is(Wave::RUNNING));
  return true;
}

} // namespace

bool dispatch(const hsa_kernel_dispatch_packet_t &packet, u64 queue) {
  const Triple items{packet.grid_size_x, packet.grid_size_y, packet.grid_size_z};
  const Triple size{packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z};
  const auto waves_for = [](Triple size) { return (size[0] * size[1] * size[2] - 1) / LANES + 1; };
  if (packet.group_segment_size > 65536 || waves_for(size) > 32)
    fatal("no compute unit holds %u waves with %u bytes of LDS", waves_for(size),
          packet.group_segment_size);
  // ROCr's copy kernels, which have no arguments in their descriptors, are marked as wave64 and do
  // not depend on it.
  const auto &kernel = *(const Descriptor *)packet.kernel_object;
  if (!(kernel.properties >> 10 & 1) && kernel.argument_size) fatal("the interpreter lacks wave64");

  const size_t stack = size_t(packet.private_segment_size) * LANES;
  std::vector<u8> lds(packet.group_segment_size), scratch(stack * waves_for(size), UNINITIALIZED);
  std::vector<Wave> waves(waves_for(size));
  for (size_t i = 0; i < waves.size(); i++)
    waves[i].lds = lds, waves[i].scratch = std::span(scratch).subspan(i * stack, stack);
  Group group{packet, queue, {}, {}};
  auto &[x, y, z] = group.id;
  for (z = 0; u64(z) * size[2] < items[2]; z++)
    for (y = 0; u64(y) * size[1] < items[1]; y++)
      for (x = 0; u64(x) * size[0] < items[0]; x++) {
        for (int axis = 0; axis < 3; axis++) // The last group may be smaller.
          group.size[axis] = std::min(size[axis], items[axis] - group.id[axis] * size[axis]);
        std::ranges::fill(lds, UNINITIALIZED);
        const auto used = std::span(waves).first(waves_for(group.size));
        for (size_t i = 0; i < used.size(); i++)
          start(used[i], group, i * LANES);
        if (!run(used)) return false;
      }
  return true;
}
