// Kernels for the steps of a Cholesky factorisation or a triangular solve. src/factor.rs launches
// them for one panel (a band of PANEL rows) at a time.

typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

constexpr int THREADS = 256;
// The number of rows in a panel, and the side of the tiles in which the rows below it are updated.
constexpr int PANEL = 32;
constexpr int TILE = 64;
// These must match `Status` in crates/tensor.
constexpr double SOUND = 0, DOUBTFUL = 1, FAILED = 2;

struct Matrix {
    double *first;
    i64 down, along;

    __device__ double &operator()(i64 row, i64 column) const { return first[row * down + column * along]; }
};

// One block replaces the upper triangle of a matrix of up to PANEL rows with its Cholesky factor. A pivot
// that is not positive leaves NaN on the diagonal.
KERNEL factor_corner(double *first, i64 down, i64 along, u64 side) {
    __shared__ double corner[PANEL][PANEL + 1];
    Matrix a{first, down, along};
    int row = threadIdx.x % PANEL, own = threadIdx.x / PANEL, count = side;
    for (int column = own; column < count; column += THREADS / PANEL)
        if (row <= column) corner[row][column] = a(row, column);
    __syncthreads();
    // Each row is divided by the square root of its pivot only at the end, so that a step of this
    // loop needs just one barrier.
    for (int k = 0; k + 1 < count; k++) {
        if (row > k && row < count) {
            double ratio = corner[k][row] / corner[k][k];
            for (int column = own; column < count; column += THREADS / PANEL)
                if (row <= column) corner[row][column] = fma(-ratio, corner[k][column], corner[row][column]);
        }
        __syncthreads();
    }
    if (row >= count) return;
    double root = sqrt(corner[row][row] > 0 ? corner[row][row] : -1.0);
    for (int column = own; column < count; column += THREADS / PANEL)
        if (row <= column) a(row, column) = row == column ? root : corner[row][column] / root;
}

// Forward substitution in place: solves for up to PANEL rows of `x` with the lower triangle of `a`.
// Each thread takes one column of `x`.
KERNEL solve_panel(double *a_first, i64 a_down, i64 a_along, double *x_first, i64 x_down, i64 x_along, u64 rows,
                   u64 columns) {
    __shared__ double corner[PANEL][PANEL];
    Matrix a{a_first, a_down, a_along}, x{x_first, x_down, x_along};
    int row = threadIdx.x % PANEL, count = rows;
    for (int k = threadIdx.x / PANEL; k < PANEL; k += THREADS / PANEL)
        corner[k][row] = k <= row && row < count ? a(row, k) : row == k;
    __syncthreads();
    u64 column = blockIdx.x * u64(THREADS) + threadIdx.x;
    if (column >= columns) return;
    double own[PANEL];
#pragma unroll
    for (int i = 0; i < PANEL; i++) own[i] = i < count ? x(i, column) : 0;
#pragma unroll
    for (int k = 0; k < PANEL; k++) {
        own[k] /= corner[k][k];
        if (k < count) x(k, column) = own[k];
#pragma unroll
        for (int i = k + 1; i < PANEL; i++) own[i] = fma(-corner[k][i], own[k], own[i]);
    }
}

// Subtracts the product of PANEL columns of `a` and the first PANEL rows of `x` from the next `rows` of
// `x`. A block takes one tile. With `only_upper`, tiles below the diagonal are left as they are.
KERNEL eliminate(double *a_first, i64 a_down, i64 a_along, double *x_first, i64 x_down, i64 x_along, u64 rows,
                 u64 columns, u64 only_upper) {
    constexpr int EACH = 4, ACROSS = TILE / EACH;
    __shared__ double left[PANEL][TILE + 1], right[PANEL][TILE + 1];
    Matrix a{a_first, a_down, a_along}, x{x_first, x_down, x_along};
    unsigned tiles = (rows + TILE - 1) / TILE;
    u64 top = blockIdx.x % tiles * u64(TILE), start = blockIdx.x / tiles * u64(TILE);
    if (only_upper && top > start) return;
    // Neighbouring threads read neighbouring addresses, whether `a` is column-major or row-major.
    bool by_columns = a_down == 1 || a_down == -1;
#pragma unroll
    for (int round = 0; round < PANEL * TILE / THREADS; round++) {
        int at = round * THREADS + threadIdx.x;
        int i = by_columns ? at % TILE : at / PANEL, k = by_columns ? at / TILE : at % PANEL, j = at / PANEL;
        left[k][i] = top + i < rows ? a(top + i, k) : 0;
        right[at % PANEL][j] = start + j < columns ? x(at % PANEL, start + j) : 0;
    }
    __syncthreads();
    int row = threadIdx.x % ACROSS, column = threadIdx.x / ACROSS;
    auto is_inside = [&](int i, int j) { return top + row + i * ACROSS < rows && start + column + j * ACROSS < columns; };
    auto element = [&](int i, int j) -> double & { return x(PANEL + top + row + i * ACROSS, start + column + j * ACROSS); };
    double own[EACH][EACH];
#pragma unroll
    for (int at = 0; at < EACH * EACH; at++)
        own[at % EACH][at / EACH] = is_inside(at % EACH, at / EACH) ? element(at % EACH, at / EACH) : 0;
#pragma unroll 4
    for (int k = 0; k < PANEL; k++) {
#pragma unroll
        for (int at = 0; at < EACH * EACH; at++) {
            int i = at % EACH, j = at / EACH;
            own[i][j] = fma(-left[k][row + i * ACROSS], right[k][column + j * ACROSS], own[i][j]);
        }
    }
#pragma unroll
    for (int at = 0; at < EACH * EACH; at++)
        if (is_inside(at % EACH, at / EACH)) element(at % EACH, at / EACH) = own[at % EACH][at / EACH];
}

// Writes the status of `factor`, the Cholesky factor of `a`. If `factor` is null, writes the status
// of a solve with the triangle `a` instead. It runs as one block, and follows the rules in
// crates/host.
KERNEL judge(const double *a, const double *factor, u64 side, double *status) {
    constexpr double EPSILON = 0x1p-52;
    bool has_failed = false, is_doubtful = false;
    for (u64 i = threadIdx.x; i < side; i += THREADS) {
        double given = a[i * (side + 1)], root = factor ? factor[i * (side + 1)] : 0;
        has_failed |= factor ? !isfinite(root) : given == 0;
        is_doubtful |= factor && root * root <= 16 * EPSILON * given;
    }
    has_failed = __syncthreads_or(has_failed);
    is_doubtful = __syncthreads_or(is_doubtful);
    if (threadIdx.x == 0) *status = has_failed ? FAILED : is_doubtful ? DOUBTFUL : SOUND;
}

// Sets all `len` results to NaN if the status, which is stored just after them, is FAILED.
// Otherwise, if `only_upper` is set, zeroes the elements below the diagonal.
KERNEL finish(double *results, u64 rows, u64 len, u64 only_upper) {
    u64 at = blockIdx.x * u64(THREADS) + threadIdx.x;
    if (at >= len) return;
    if (results[len] == FAILED) results[at] = __longlong_as_double(0x7FF8000000000000ll);
    else if (only_upper && at % rows > at / rows) results[at] = 0;
}
