// CUB's block algorithms, and the look-back with which its device-wide scan joins the blocks.
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#define KERNEL extern "C" __global__ void
enum { THREADS = 128, ITEMS = 4 };

template <class T> __device__ auto &mine(T *data) {
  return ((T(*)[ITEMS])data)[blockIdx.x * THREADS + threadIdx.x];
}

KERNEL radix_sort(float *keys, int *values) {
  using Sort = cub::BlockRadixSort<float, THREADS, ITEMS, int>;
  __shared__ Sort::TempStorage storage;
  Sort(storage).Sort(mine(keys), mine(values));
}

KERNEL merge_sort(long long *keys) {
  using Sort = cub::BlockMergeSort<long long, THREADS, ITEMS>;
  __shared__ Sort::TempStorage storage;
  Sort(storage).Sort(mine(keys), cuda::std::less<>());
}

KERNEL block_sums(double *data, double *sums) {
  using Reduce = cub::BlockReduce<double, THREADS>;
  __shared__ Reduce::TempStorage storage;
  double sum = Reduce(storage).Sum(mine(data));
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

using Tiles = cub::ScanTileState<long long>;
KERNEL scan_start(Tiles tiles, int count) { tiles.InitializeStatus(count); }

KERNEL scan(Tiles tiles, long long *data) {
  using Scan = cub::BlockScan<long long, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
  using Prefix = cub::TilePrefixCallbackOp<long long, cuda::std::plus<>, Tiles>;
  __shared__ Scan::TempStorage storage;
  __shared__ Prefix::TempStorage prefix_storage;
  if (blockIdx.x == 0) {
    long long total;
    Scan(storage).InclusiveSum(mine(data), mine(data), total);
    if (threadIdx.x == 0) tiles.SetInclusive(0, total);
  } else {
    Prefix prefix(tiles, prefix_storage, cuda::std::plus<>(), blockIdx.x);
    Scan(storage).InclusiveSum(mine(data), mine(data), prefix);
  }
}
