// Scatter-add without atomics, so that the same call always gives the same bits.
//
// If the result is short, each warp accumulates into its own bins in shared memory, one bin for
// each element of the result. The bins of all the warps are then added up.
//
// Otherwise the values are taken in order of their offsets, and each thread adds up the runs of
// equal offsets in one chunk of them. A run in the interior of a chunk is complete, and is added to
// the result. The first and last runs may continue in other chunks, so their sums go to a much
// shorter list for another pass. For a chunk with offsets 2 2 5 5 7, only the sum for 5 goes to the
// result.

typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;
constexpr int CHUNK = 32;
constexpr int MOST_BINS = 512;

// Writes each thread block's total for each of `limit` bins. The bins start at -0.0, because adding
// that leaves every value unchanged.
template <class T>
static __device__ __forceinline__ void fill_bins(const u64 *offsets, const T *values, u64 count, u64 limit,
                                                 double *totals) {
    __shared__ double bins[WARPS][MOST_BINS];
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (unsigned bin = lane; bin < limit; bin += 32) bins[warp][bin] = -0.0;
    __syncwarp();
    for (u64 first = blockIdx.x * u64(THREADS) + 32 * warp; first < count; first += gridDim.x * u64(THREADS)) {
        bool has_value = first + lane < count;
        unsigned bin = has_value ? min(offsets[first + lane], limit) : limit;
        double value = has_value ? values[first + lane] : 0;
        // The threads that have the same bin take turns, in order.
        unsigned turn = __popc(__match_any_sync(~0u, bin) & ((1u << lane) - 1));
        for (unsigned now = 0; __any_sync(~0u, bin < limit && turn >= now); now++) {
            if (bin < limit && turn == now) bins[warp][bin] += value;
            __syncwarp();
        }
    }
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < limit; bin += THREADS) {
        double total = -0.0;
        for (int w = 0; w < WARPS; w++) total += bins[w][bin];
        totals[bin * gridDim.x + blockIdx.x] = total;
    }
}

// Each warp takes one bin, sums its totals from the `blocks` blocks of `fill_bins`, and adds the
// sum to the result.
template <class T>
static __device__ __forceinline__ void add_bins(const double *totals, u64 blocks, u64 limit, T *out) {
    unsigned lane = threadIdx.x % 32, bin = blockIdx.x * WARPS + threadIdx.x / 32;
    if (bin >= limit) return;
    double total = -0.0;
    for (unsigned block = lane; block < blocks; block += 32) total += totals[bin * blocks + block];
    for (unsigned distance = 16; distance > 0; distance /= 2) total += __shfl_xor_sync(~0u, total, distance);
    if (lane == 0) out[bin] += total;
}

// Converts offsets to 32-bit sort keys of at most `limit`, so that the sort needs only as many
// passes as `limit` has bytes. Offsets that are out of range become `limit`, and so sort last.
KERNEL narrow(const u64 *offsets, u64 count, u64 limit, int *keys) {
    u64 at = blockIdx.x * u64(THREADS) + threadIdx.x;
    if (at < count) keys[at] = min(offsets[at], limit);
}

// One pass over the runs of equal offsets. `order` is the permutation that sorts `offsets`, or null
// if they are already sorted. `next_offsets` is null in the last pass.
template <class T>
static __device__ __forceinline__ void add_runs(const u64 *offsets, const T *values, const u64 *order,
                                                u64 count, u64 limit, T *out, u64 *next_offsets,
                                                T *next_values) {
    u64 chunk = blockIdx.x * u64(THREADS) + threadIdx.x, start = chunk * CHUNK;
    if (start >= count) return;
    u64 end = min(start + CHUNK, count), offset = offsets[order ? order[start] : start];
    T sum = 0;
    bool is_first = true;
    auto finish_run = [&](bool is_last) {
        if (next_offsets && (is_first || is_last)) {
            next_offsets[2 * chunk + !is_first] = offset;
            next_values[2 * chunk + !is_first] = sum;
            if (is_first && is_last) {
                next_offsets[2 * chunk + 1] = offset;
                next_values[2 * chunk + 1] = 0;
            }
        } else if (offset < limit) {
            out[offset] += sum;
        }
    };
    for (u64 k = start; k < end; k++) {
        u64 at = order ? order[k] : k;
        if (offsets[at] != offset) {
            finish_run(false);
            offset = offsets[at], sum = 0, is_first = false;
        }
        sum += values[at];
    }
    finish_run(true);
}

#define ADDERS(size, T)                                                                                  \
    KERNEL fill_bins##size(const u64 *offsets, const T *values, u64 count, u64 limit, double *totals) {  \
        fill_bins(offsets, values, count, limit, totals);                                                \
    }                                                                                                    \
    KERNEL add_bins##size(const double *totals, u64 blocks, u64 limit, T *out) {                         \
        add_bins(totals, blocks, limit, out);                                                            \
    }                                                                                                    \
    KERNEL add_runs##size(const u64 *offsets, const T *values, const u64 *order, u64 count, u64 limit,   \
                          T *out, u64 *next_offsets, T *next_values) {                                   \
        add_runs(offsets, values, order, count, limit, out, next_offsets, next_values);                  \
    }

ADDERS(4, float)
ADDERS(8, double)
