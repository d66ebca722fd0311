// Scatter-add without atomics, so that the same call always gives the same bits.
//
// The values come sorted by offset. Each thread adds up the runs of equal offsets in one chunk of
// them. A run that lies inside the chunk is whole, and is added to the result. The first and the
// last may go on in other chunks, so their sums go to a much shorter list for another pass.

typedef unsigned long long u64;

constexpr int THREADS = 256;
constexpr int CHUNK = 32;

// `order` is null if the lists are sorted as they are. `next_offsets` is null in the last pass.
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

#define ADD_RUNS(name, T)                                                                        \
    extern "C" __global__ void __launch_bounds__(THREADS)                                        \
        name(const u64 *offsets, const T *values, const u64 *order, u64 count, u64 limit, T *out, \
             u64 *next_offsets, T *next_values) {                                                \
        add_runs(offsets, values, order, count, limit, out, next_offsets, next_values);          \
    }

ADD_RUNS(add_runs4, float)
ADD_RUNS(add_runs8, double)
