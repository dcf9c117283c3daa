#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

extern "C" __global__ void sums(int *out) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  cg::thread_block block = cg::this_thread_block();
  out[2 * at] = cg::reduce(cg::tiled_partition<8>(block), at, cg::plus<int>());
  out[2 * at + 1] = cg::reduce(cg::tiled_partition<64>(block), at, cg::plus<int>());
}
