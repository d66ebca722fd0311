// Copies between two layouts that are contiguous along different axes. A block reads a tile along
// the source's axis into shared memory and writes it out along the destination's.

typedef long long i64;
typedef unsigned long long u64;

constexpr int THREADS = 256;
constexpr int MAX_RANK = 32;

// src/transpose.rs has the same struct. Strides are in elements.
struct Plan {
    u64 from, to;
    // The destination is contiguous along the tile's width, and the source along its rows.
    u64 width, rows;
    i64 from_width_stride, from_row_stride, to_row_stride;
    // The sides of a tile are powers of two, and may be very unequal for a thin array.
    unsigned width_shift, row_shift, pitch, rank;
    // Block numbers count tiles down the rows, then across the width, then along the other axes.
    unsigned counts[MAX_RANK];
    i64 from_strides[MAX_RANK], to_strides[MAX_RANK];
};

template <class T, int EACH> static __device__ __forceinline__ void transpose(const Plan &plan) {
    // The padding that avoids bank conflicts makes the thinnest tile 1.5 times as large.
    __shared__ T tile[THREADS * EACH * 3 / 2];

    unsigned block = blockIdx.x;
    u64 row = u64(block % plan.counts[0]) << plan.row_shift;
    block /= plan.counts[0];
    u64 column = u64(block % plan.counts[1]) << plan.width_shift;
    block /= plan.counts[1];
    const T *from = (const T *)plan.from + i64(row) * plan.from_row_stride + i64(column) * plan.from_width_stride;
    T *to = (T *)plan.to + i64(row) * plan.to_row_stride + column;
#pragma unroll 1
    for (unsigned axis = 2; axis < plan.rank; axis++) {
        i64 index = block % plan.counts[axis];
        block /= plan.counts[axis];
        from += index * plan.from_strides[axis];
        to += index * plan.to_strides[axis];
    }
    unsigned width = min(plan.width - column, u64(THREADS * EACH));
    unsigned rows = min(plan.rows - row, u64(THREADS * EACH));

    // All loads are issued before the first is needed.
    T values[EACH];
    for (int j = 0; j < EACH; j++) {
        unsigned cell = threadIdx.x + j * THREADS;
        unsigned r = cell & ((1 << plan.row_shift) - 1), c = cell >> plan.row_shift;
        values[j] = r < rows && c < width ? __ldg(from + c * plan.from_width_stride + int(r) * int(plan.from_row_stride)) : 0;
    }
    for (int j = 0; j < EACH; j++) {
        unsigned cell = threadIdx.x + j * THREADS;
        tile[(cell >> plan.row_shift) * plan.pitch + (cell & ((1 << plan.row_shift) - 1))] = values[j];
    }
    __syncthreads();
    for (int j = 0; j < EACH; j++) {
        unsigned cell = threadIdx.x + j * THREADS;
        unsigned c = cell & ((1 << plan.width_shift) - 1), r = cell >> plan.width_shift;
        if (r < rows && c < width) to[r * plan.to_row_stride + c] = tile[c * plan.pitch + r];
    }
}

#define TRANSPOSE(name, T, EACH) \
    extern "C" __global__ void __launch_bounds__(THREADS) name(const __grid_constant__ Plan plan) { transpose<T, EACH>(plan); }

TRANSPOSE(transpose1, unsigned char, 16)
TRANSPOSE(transpose2, unsigned short, 16)
TRANSPOSE(transpose4, unsigned, 16)
TRANSPOSE(transpose8, u64, 8)
