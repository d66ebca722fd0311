// The softmax of contiguous lines. Each line stays in the registers of one group of threads, so the
// input is read once and the output is written once. The output may overwrite the input.

typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;

// Combines `value` over a group of threads, which is part of a warp or the whole block.
template <class T, class F> INLINE T across(T value, unsigned group, T (&shared)[WARPS], F combine) {
    for (unsigned distance = min(group, 32u) / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (group <= 32) return value;
    if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32] = value;
    __syncthreads();
    value = shared[0];
    for (int warp = 1; warp < WARPS; warp++) value = combine(value, shared[warp]);
    return value;
}

// A group of 2^`shift` threads takes each line, and each thread holds up to EACH of its values,
// spaced 2^`shift` apart. A NaN reaches the whole line's results through the sum.
template <class T, int EACH>
INLINE void softmax(const T *from, T *to, const int *counts, unsigned len, u64 lines, unsigned shift, T temperature, bool logs) {
    __shared__ T peaks[WARPS];
    __shared__ double totals[WARPS];
    const T lowest = -T(__int_as_float(0x7F800000)), scale = 1 / fabs(temperature), sign = temperature < 0 ? -1 : 1;
    unsigned group = 1 << shift, member = threadIdx.x & (group - 1);
    u64 line = (blockIdx.x * u64(THREADS) + threadIdx.x) >> shift, first = line * len + member;
    int left = line < lines ? int(len) - int(member) : 0;
    int counted = counts && line < lines ? min(left, counts[line] - int(member)) : left;

    // Positions beyond the line's count or length get an infinity whose exponential will be 0.
    T values[EACH], peak = lowest;
#pragma unroll
    for (int j = 0; j < EACH; j++) values[j] = (j << shift) < counted ? from[first + (j << shift)] : sign * lowest;
#pragma unroll
    for (int j = 0; j < EACH; j++) peak = fmax(peak, values[j] *= sign);
    peak = across(peak, group, peaks, [](T a, T b) { return fmax(a, b); });
    double total = 0;
#pragma unroll
    for (int eight = 0; eight < EACH; eight += 8) {
        T sum = 0;
#pragma unroll
        for (int j = eight; j < eight + 8; j++) {
            T shifted = (values[j] - peak) * scale, power = exp(shifted);
            sum += power;
            values[j] = logs ? shifted : power;
        }
        total += sum;
    }
    total = across(total, group, totals, [](double a, double b) { return a + b; });
    T factor = logs ? 1 : 1 / T(total), term = logs ? -log(T(total)) : 0;
    // A thread shuffles `left` from itself, which hides the value from the compiler. The compiler
    // would otherwise keep the outcome of each comparison above for reuse, in a register each.
    left = __shfl_sync(~0u, left, threadIdx.x % 32);
#pragma unroll
    for (int j = 0; j < EACH; j++)
        if ((j << shift) < left) to[first + (j << shift)] = fma(values[j], factor, term);
}

// A constant SHIFT turns every offset into an immediate operand. Without that, a long line would
// not fit in the registers.
#define SOFTMAX(name, T, EACH, SHIFT, BLOCKS)                                                  \
    extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)                              \
        name(const T *from, T *to, const int *counts, u64 len, u64 lines, u64 shift,           \
             double temperature, u64 logs) {                                                   \
        softmax<T, EACH>(from, to, counts, len, lines, SHIFT, temperature, logs);              \
    }

SOFTMAX(softmax4_short, float, 8, shift, 6)
SOFTMAX(softmax4_8, float, 8, 8, 6)
SOFTMAX(softmax4_32, float, 32, 8, 4)
SOFTMAX(softmax4_64, float, 64, 8, 3)
SOFTMAX(softmax4_warp, float, 32, 5, 4)
SOFTMAX(softmax8_short, double, 8, shift, 4)
SOFTMAX(softmax8_8, double, 8, 8, 4)
SOFTMAX(softmax8_32, double, 32, 8, 2)
SOFTMAX(softmax8_64, double, 64, 8, 1)
SOFTMAX(softmax8_warp, double, 32, 5, 2)
