// The matrix product for machines without cuBLAS. A block makes one tile of the result over one
// part of the depth, and each of its threads a small square of that tile, held in registers.

typedef long long i64;
typedef unsigned long long u64;

constexpr int THREADS = 256;
constexpr int SIDE = 64;
constexpr int STEP = 16;
constexpr int OWN = 4;

// Copies SIDE x STEP elements to shared memory, with neighbouring threads along whichever axis is
// contiguous. Elements past the edges are zero.
template <class T>
static __device__ __forceinline__ void stage(T (&tile)[STEP][SIDE + OWN], const T *from, i64 side_stride,
                                             i64 depth_stride, u64 side, u64 depth) {
    for (int j = 0; j < SIDE * STEP / THREADS; j++) {
        int cell = threadIdx.x + j * THREADS;
        int i = side_stride == 1 ? cell % SIDE : cell / STEP, k = side_stride == 1 ? cell / SIDE : cell % STEP;
        tile[k][i] = i < side && k < depth ? from[i * side_stride + k * depth_stride] : T(0);
    }
}

template <class T>
static __device__ __forceinline__ void matmul(const T *left, i64 left_down, i64 left_along, const T *right,
                                              i64 right_down, i64 right_along, T *out, u64 rows, u64 depth,
                                              u64 columns, u64 part_depth) {
    __shared__ __align__(16) T a[STEP][SIDE + OWN];
    __shared__ __align__(16) T b[STEP][SIDE + OWN];
    unsigned down = (rows + SIDE - 1) / SIDE, across = (columns + SIDE - 1) / SIDE;
    u64 row = u64(blockIdx.x % down) * SIDE, column = u64(blockIdx.x / down % across) * SIDE;
    u64 part = blockIdx.x / down / across, end = min(depth, (part + 1) * part_depth);
    int own_row = threadIdx.x % (SIDE / OWN) * OWN, own_column = threadIdx.x / (SIDE / OWN) * OWN;

    T sums[OWN][OWN] = {};
#pragma unroll 1
    for (u64 start = part * part_depth; start < end; start += STEP) {
        stage(a, left + i64(row) * left_down + i64(start) * left_along, left_down, left_along, rows - row, end - start);
        stage(b, right + i64(start) * right_down + i64(column) * right_along, right_along, right_down, columns - column, end - start);
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < STEP; k++)
            for (int j = 0; j < OWN; j++)
                for (int i = 0; i < OWN; i++) sums[j][i] = fma(a[k][own_row + i], b[k][own_column + j], sums[j][i]);
        __syncthreads();
    }
    for (int j = 0; j < OWN; j++)
        for (int i = 0; i < OWN; i++)
            if (row + own_row + i < rows && column + own_column + j < columns)
                out[(part * columns + column + own_column + j) * rows + row + own_row + i] = sums[j][i];
}

#define MATMUL(name, T)                                                                                    \
    extern "C" __global__ void __launch_bounds__(THREADS)                                                  \
        name(const T *left, i64 left_down, i64 left_along, const T *right, i64 right_down, i64 right_along, \
             T *out, u64 rows, u64 depth, u64 columns, u64 part_depth) {                                   \
        matmul(left, left_down, left_along, right, right_down, right_along, out, rows, depth, columns, part_depth); \
    }

MATMUL(matmul4, float)
MATMUL(matmul8, double)
