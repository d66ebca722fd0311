// The matrix product for machines without cuBLAS. A block makes one tile of one result of the batch,
// over one part of the depth. Each of its threads holds squares of 4 x 4 of that tile in registers,
// 64 apart.

typedef long long i64;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr int THREADS = 256;
constexpr int STEP = 8;

template <class T> struct alignas(16) Four {
    T values[4];
};

// One factor's way to shared memory, SIDE x STEP elements at a time. Neighbouring threads go along
// whichever axis is contiguous.
template <class T, int SIDE> struct Feed {
    static constexpr int EACH = SIDE * STEP / THREADS;
    // The padding keeps the stores of a transposing warp in different banks.
    static constexpr int PITCH = SIDE + 4;
    const T *next;
    T held[EACH];
    i64 jump, advance;
    int count, cell;
    bool along_side;

    INLINE Feed(const T *from, i64 side_stride, i64 depth_stride, u64 side) : along_side(side_stride == 1) {
        int i = along_side ? threadIdx.x % SIDE : threadIdx.x / STEP, inside = min(side, u64(SIDE));
        next = from + i * side_stride + depth() * depth_stride;
        jump = along_side ? THREADS / SIDE * depth_stride : THREADS / STEP * side_stride;
        advance = STEP * depth_stride;
        count = i >= inside ? 0 : along_side ? EACH : (inside - i - 1) / (THREADS / STEP) + 1;
        cell = depth() * PITCH + i;
    }

    INLINE int depth() const { return along_side ? threadIdx.x / SIDE : threadIdx.x % STEP; }

    // Past the edge, and past the `left` steps of depth, there are zeros.
    INLINE void fetch(int left) {
        int wanted = count;
        if (left < STEP) wanted = left <= depth() ? 0 : along_side ? min(count, (left - depth() - 1) / (THREADS / SIDE) + 1) : count;
        for (int j = 0; j < EACH; j++) held[j] = j < wanted ? __ldg(next + j * jump) : T(0);
        next += advance;
    }

    INLINE void put(T *tile) const {
        for (int j = 0; j < EACH; j++) tile[cell + j * (along_side ? THREADS / SIDE * PITCH : THREADS / STEP)] = held[j];
    }
};

template <class T, int SIDE>
static INLINE void matmul(const T *left, i64 left_down, i64 left_along, i64 left_next, const T *right, i64 right_down,
                          i64 right_along, i64 right_next, T *out, u64 rows, u64 depth, u64 columns, u64 batch,
                          u64 part_depth) {
    constexpr int SQUARES = SIDE / 64, OWN = 4 * SQUARES, PITCH = Feed<T, SIDE>::PITCH;
    __shared__ __align__(16) T a[2][STEP * PITCH];
    __shared__ __align__(16) T b[2][STEP * PITCH];
    unsigned down = (rows + SIDE - 1) / SIDE, across = (columns + SIDE - 1) / SIDE;
    u64 row = u64(blockIdx.x % down) * SIDE, column = u64(blockIdx.x / down % across) * SIDE;
    unsigned result = blockIdx.x / down / across, pair = result % unsigned(batch);
    u64 start = result / unsigned(batch) * part_depth;
    left += pair * left_next;
    right += pair * right_next;
    // A warp covers 8 x 4 squares, so that each of its reads is one transaction.
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int own_row = (warp % 2 * 8 + lane % 8) * 4, own_column = (warp / 2 * 4 + lane / 8) * 4;

    Feed<T, SIDE> lefts(left + i64(row) * left_down + i64(start) * left_along, left_down, left_along, rows - row);
    Feed<T, SIDE> rights(right + i64(start) * right_down + i64(column) * right_along, right_along, right_down, columns - column);
    int remaining = min(depth - start, part_depth);
    lefts.fetch(remaining);
    rights.fetch(remaining);
    T sums[OWN][OWN] = {};
#pragma unroll 1
    for (int turn = 0; remaining > 0; turn ^= 1) {
        lefts.put(a[turn]);
        rights.put(b[turn]);
        __syncthreads();
        // The next stretch is in flight while this one is multiplied.
        remaining -= STEP;
        lefts.fetch(remaining);
        rights.fetch(remaining);
#pragma unroll
        for (int k = 0; k < STEP; k++) {
            Four<T> x[SQUARES], y[SQUARES];
            for (int s = 0; s < SQUARES; s++) {
                x[s] = *(const Four<T> *)&a[turn][k * PITCH + own_row + 64 * s];
                y[s] = *(const Four<T> *)&b[turn][k * PITCH + own_column + 64 * s];
            }
#pragma unroll
            for (int j = 0; j < OWN; j++)
#pragma unroll
                for (int i = 0; i < OWN; i++) sums[j][i] = fma(x[i / 4].values[i % 4], y[j / 4].values[j % 4], sums[j][i]);
        }
    }
#pragma unroll
    for (int j = 0; j < OWN; j++)
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            u64 r = row + own_row + i / 4 * 64 + i % 4, c = column + own_column + j / 4 * 64 + j % 4;
            if (r < rows && c < columns) out[(result * columns + c) * rows + r] = sums[j][i];
        }
}

#define MATMUL(name, T, SIDE, BLOCKS)                                                                   \
    extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)                                       \
        name(const T *left, i64 left_down, i64 left_along, i64 left_next, const T *right,               \
             i64 right_down, i64 right_along, i64 right_next, T *out, u64 rows, u64 depth, u64 columns, \
             u64 batch, u64 part_depth) {                                                               \
        matmul<T, SIDE>(left, left_down, left_along, left_next, right, right_down, right_along,         \
                        right_next, out, rows, depth, columns, batch, part_depth);                      \
    }

MATMUL(matmul4_64, float, 64, 4)
MATMUL(matmul4_128, float, 128, 2)
MATMUL(matmul8_64, double, 64, 2)
MATMUL(matmul8_128, double, 128, 1)
