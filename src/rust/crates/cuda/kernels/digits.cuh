// Definitions shared by sort.cu and select.cu. This file is prepended to each when it is compiled.

typedef long long i64;
typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

// A digit is one byte of a key, and a thread block has one thread for each of its 256 values.
constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

// An exclusive prefix sum: returns the sum of `value` over the earlier threads of the block.
INLINE unsigned sum_before(unsigned value) {
    __shared__ unsigned totals[WARPS];
    unsigned sum = value, lane = threadIdx.x % 32;
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        unsigned other = __shfl_up_sync(~0u, sum, distance);
        if (lane >= distance) sum += other;
    }
    __syncthreads();
    if (lane == 31) totals[threadIdx.x / 32] = sum;
    __syncthreads();
    for (unsigned warp = 0; warp < threadIdx.x / 32; warp++) sum += totals[warp];
    return sum - value;
}
