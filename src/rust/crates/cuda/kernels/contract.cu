// Kernels for contractions, which cover both convolutions and matrix products. A contraction is a
// matrix product whose columns and depth (the summed dimension) each run over several strided axes.
//
// A thread block computes one tile of the result for one group, summing over one part of the depth.
// It first writes tables of its operands' offsets to shared memory, so that the main loop needs no
// divisions and no bounds tests.

typedef long long i64;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr int THREADS = 256;
constexpr int AXES = 4;
enum Side { LEFT, RIGHT, OUT };

struct Dimension {
    u64 extent;
    i64 strides[3];
};

// This must match the struct of the same name in src/contract.rs.
struct Work {
    u64 addresses[3];
    Dimension rows, groups, columns[AXES], depth[AXES];
    u64 column_count, depth_count, part_depth, results;
    // For each factor: whether its smallest stride is along the depth, and whether four neighbours
    // along the axis of that stride can be read with an aligned vector load.
    u64 along_depth[2], has_fours[2];
};

template <class T> struct alignas(16) Four {
    T values[4];
};

// Splits `index` into a coordinate on each of `axes`, and gives its offset in the arrays `a` and
// `b`.
static INLINE void locate(const Dimension (&axes)[AXES], u64 index, Side a, Side b, i64 &in_a, i64 &in_b) {
    in_a = in_b = 0;
#pragma unroll
    for (int k = 0; k < AXES; k++) {
        u64 rest = k == AXES - 1 || index < axes[k].extent ? 0 : index / axes[k].extent;
        i64 at = index - rest * axes[k].extent;
        in_a += at * axes[k].strides[a], in_b += at * axes[k].strides[b], index = rest;
    }
}

// Moves one factor into shared memory, SIDE x STEP values at a time: `fetch` loads them into
// registers and `put` stores them. Each thread takes four neighbours along the axis that has the
// smallest stride.
template <class T, int SIDE, int STEP> struct Feed {
    static constexpr int FOURS = SIDE * STEP / 4, EACH = (FOURS + THREADS - 1) / THREADS;
    // The padding keeps the stores of a transposing warp in different banks.
    static constexpr int PITCH = SIDE + 4;
    const T *from;
    bool along_depth, has_fours;
    Four<T> held[EACH];

    INLINE bool place(int e, int &i, int &k) const {
        unsigned four = threadIdx.x + e * THREADS;
        i = along_depth ? four / (STEP / 4) : four % (SIDE / 4) * 4;
        k = along_depth ? four % (STEP / 4) * 4 : four / (SIDE / 4);
        return FOURS % THREADS == 0 || four < FOURS;
    }

    // `left` is the number of depth positions that remain. Values beyond those are loaded as zeros.
    INLINE void fetch(const i64 *side_at, const i64 *depth_at, int left) {
#pragma unroll
        for (int e = 0; e < EACH; e++) {
            int i, k;
            held[e] = {};
            if (!place(e, i, k) || k >= left) continue;
            if (has_fours) {
                held[e] = *(const Four<T> *)(from + side_at[i] + depth_at[k]);
                continue;
            }
#pragma unroll
            for (int j = 0; j < 4; j++) {
                int own = along_depth ? k + j : k;
                if (own < left) held[e].values[j] = __ldg(from + side_at[along_depth ? i : i + j] + depth_at[own]);
            }
        }
    }

    INLINE void put(T *tile) const {
#pragma unroll
        for (int e = 0; e < EACH; e++) {
            int i, k;
            if (!place(e, i, k)) continue;
            if (!along_depth) *(Four<T> *)&tile[k * PITCH + i] = held[e];
            else
                for (int j = 0; j < 4; j++) tile[(k + j) * PITCH + i] = held[e].values[j];
        }
    }
};

// Computes one ROWS x COLUMNS tile, advancing STEP along the depth at a time. Each thread
// accumulates SQUARES x SQUARES squares of 4 x 4 sums, which are spread evenly over the tile.
template <class T, int ROWS, int COLUMNS, int SQUARES, int STEP> static INLINE void tiled(const Work &work) {
    constexpr int OWN = 4 * SQUARES, WARPS_DOWN = ROWS / OWN / 8;
    typedef Feed<T, ROWS, STEP> Lefts;
    typedef Feed<T, COLUMNS, STEP> Rights;
    __shared__ __align__(16) T a[2][STEP * Lefts::PITCH];
    __shared__ __align__(16) T b[2][STEP * Rights::PITCH];
    __shared__ i64 row_at[ROWS], column_at[COLUMNS], out_at[COLUMNS], left_at[THREADS], right_at[THREADS];
    unsigned down = (work.rows.extent + ROWS - 1) / ROWS, across = (work.column_count + COLUMNS - 1) / COLUMNS;
    u64 row = u64(blockIdx.x % down) * ROWS, column = u64(blockIdx.x / down % across) * COLUMNS;
    unsigned rest = blockIdx.x / down / across, groups = work.groups.extent;
    i64 group = rest % groups, part = rest / groups;
    // Rows and columns past the edge of the result read the first one again, and are never stored.
    int thread = threadIdx.x;
    if (thread < ROWS) row_at[thread] = row + thread < work.rows.extent ? i64(row + thread) * work.rows.strides[LEFT] : 0;
    if (thread < COLUMNS)
        locate(work.columns, column + thread < work.column_count ? column + thread : 0, RIGHT, OUT, column_at[thread], out_at[thread]);
    // A warp covers 8 x 4 squares, so that each of its reads is one transaction.
    int lane = thread % 32, warp = thread / 32;
    int own_row = (warp % WARPS_DOWN * 8 + lane % 8) * 4, own_column = (warp / WARPS_DOWN * 4 + lane / 8) * 4;

    auto start = [&](Side side) { return (T *)work.addresses[side] + group * work.groups.strides[side]; };
    Lefts lefts{start(LEFT), work.along_depth[LEFT] != 0, work.has_fours[LEFT] != 0};
    Rights rights{start(RIGHT), work.along_depth[RIGHT] != 0, work.has_fours[RIGHT] != 0};
    T sums[OWN][OWN] = {};
    u64 end = min(work.depth_count, (part + 1) * work.part_depth);
    int turn = 0;
#pragma unroll 1
    for (u64 first = part * work.part_depth; first < end; first += THREADS) {
        int count = min(end - first, u64(THREADS));
        // The tables can be overwritten, since no thread has read them after the last barrier.
        if (thread < count) locate(work.depth, first + thread, LEFT, RIGHT, left_at[thread], right_at[thread]);
        __syncthreads();
        lefts.fetch(row_at, left_at, count);
        rights.fetch(column_at, right_at, count);
#pragma unroll 1
        for (int next = STEP; next < count + STEP; next += STEP, turn ^= 1) {
            lefts.put(a[turn]);
            rights.put(b[turn]);
            __syncthreads();
            // Start loading the next STEP of the depth, so that the loads overlap the
            // multiplications.
            lefts.fetch(row_at, left_at + next, count - next);
            rights.fetch(column_at, right_at + next, count - next);
#pragma unroll
            for (int k = 0; k < STEP; k++) {
                Four<T> x[SQUARES], y[SQUARES];
                for (int s = 0; s < SQUARES; s++) {
                    x[s] = *(const Four<T> *)&a[turn][k * Lefts::PITCH + own_row + ROWS / SQUARES * s];
                    y[s] = *(const Four<T> *)&b[turn][k * Rights::PITCH + own_column + COLUMNS / SQUARES * s];
                }
#pragma unroll
                for (int j = 0; j < OWN; j++)
#pragma unroll
                    for (int i = 0; i < OWN; i++) sums[j][i] = fma(x[i / 4].values[i % 4], y[j / 4].values[j % 4], sums[j][i]);
            }
        }
    }
    T *out = start(OUT) + part * work.results + row;
    bool has_fours = work.rows.extent % 4 == 0 && work.addresses[OUT] % sizeof(Four<T>) == 0;
#pragma unroll
    for (int j = 0; j < OWN; j++) {
        int c = own_column + j / 4 * (COLUMNS / SQUARES) + j % 4;
        if (column + c >= work.column_count) continue;
#pragma unroll
        for (int s = 0; s < SQUARES; s++) {
            int r = own_row + s * (ROWS / SQUARES);
            Four<T> four = {{sums[j][4 * s], sums[j][4 * s + 1], sums[j][4 * s + 2], sums[j][4 * s + 3]}};
            if (has_fours && row + r < work.rows.extent) *(Four<T> *)(out + out_at[c] + r) = four;
            else
                for (int i = 0; i < 4; i++)
                    if (row + r + i < work.rows.extent) out[out_at[c] + r + i] = four.values[i];
        }
    }
}

// The kernel for groups with too few rows to fill a tile, as in a depthwise convolution. Each
// thread computes one element of the result, over one part of the depth.
template <class T> static INLINE void narrow(const Work &work) {
    __shared__ i64 left_at[THREADS], right_at[THREADS];
    unsigned blocks = (work.results + THREADS - 1) / THREADS, part = blockIdx.x / blocks;
    u64 own = u64(blockIdx.x % blocks) * THREADS + threadIdx.x, index = min(own, work.results - 1);
    u64 rest = index / work.rows.extent, column = rest / work.groups.extent;
    i64 row = index - rest * work.rows.extent, group = rest - column * work.groups.extent, in_right, in_out;
    locate(work.columns, column, RIGHT, OUT, in_right, in_out);
    auto start = [&](Side side) {
        return (T *)work.addresses[side] + group * work.groups.strides[side] + row * work.rows.strides[side];
    };
    const T *left = start(LEFT), *right = start(RIGHT) + in_right;
    T sum = 0;
    u64 end = min(work.depth_count, (part + 1) * work.part_depth);
    for (u64 first = part * work.part_depth; first < end; first += THREADS) {
        int count = min(end - first, u64(THREADS));
        __syncthreads();
        if (threadIdx.x < count) locate(work.depth, first + threadIdx.x, LEFT, RIGHT, left_at[threadIdx.x], right_at[threadIdx.x]);
        __syncthreads();
#pragma unroll 9
        for (int k = 0; k < count; k++) sum = fma(__ldg(left + left_at[k]), __ldg(right + right_at[k]), sum);
    }
    if (own == index) start(OUT)[part * work.results + in_out] = sum;
}

#define KERNEL(name, BLOCKS, ...) \
    extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) name(const Work work) { __VA_ARGS__(work); }

KERNEL(contract4_64x64, 3, tiled<float, 64, 64, 1, 16>)
KERNEL(contract4_64x256, 2, tiled<float, 64, 256, 2, 8>)
KERNEL(contract4_128x128, 2, tiled<float, 128, 128, 2, 8>)
KERNEL(contract8_64x64, 2, tiled<double, 64, 64, 1, 16>)
KERNEL(contract8_128x128, 1, tiled<double, 128, 128, 2, 8>)
KERNEL(contract4_narrow, 4, narrow<float>)
KERNEL(contract8_narrow, 4, narrow<double>)
