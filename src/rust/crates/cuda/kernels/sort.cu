// A stable sort of each line of `len` signed keys. The result is the permutation that sorts the
// line.
//
// A long line gets a radix sort, with one pass for each byte (digit) of its keys, starting with the
// least significant. In a pass, `count` finds how often each digit occurs in each tile, `offsets`
// turns those counts into destinations, and `scatter` moves the keys and their original positions
// there.

constexpr int EACH = 16;
constexpr int TILE = THREADS * EACH;

// Sorts short lines. Each thread finds the rank of one key by counting the keys that sort before
// it.
template <class K> INLINE void by_rank(const K *keys, i64 *out, u64 len, u64 lines) {
    u64 task = blockIdx.x * u64(THREADS) + threadIdx.x;
    if (task >= len * lines) return;
    unsigned own = task % len, rank = 0;
    const K *line = keys + (task - own);
    K key = line[own];
#pragma unroll 8
    for (unsigned i = 0; i < unsigned(len); i++) rank += i < own ? __ldg(line + i) <= key : __ldg(line + i) < key;
    out[task - own + rank] = own;
}

template <class K> INLINE unsigned digit_of(K key, unsigned shift) {
    return unsigned(key >> shift) & 255 ^ (shift == 8 * sizeof(K) - 8 ? 128 : 0);
}

// The tile of keys that this thread block works on. Counts are indexed by line, then digit, then
// tile.
struct Tile {
    u64 line, start, count_index;
    unsigned first, len;

    __device__ Tile(u64 line_len, unsigned tiles) {
        line = blockIdx.x / tiles;
        first = blockIdx.x % tiles * TILE;
        start = line * line_len;
        len = min(line_len - first, u64(TILE));
        count_index = (line * THREADS + threadIdx.x) * tiles + blockIdx.x % tiles;
    }
};

template <class K> INLINE void count(const K *keys, unsigned *counts, u64 len, unsigned tiles, unsigned shift) {
    __shared__ unsigned seen[WARPS][THREADS];
    Tile tile(len, tiles);
    keys += tile.start + tile.first + threadIdx.x;
    K own[EACH];
    for (int j = 0; j < EACH; j++) own[j] = threadIdx.x + j * THREADS < tile.len ? __ldg(keys + j * THREADS) : 0;
    for (int warp = 0; warp < WARPS; warp++) seen[warp][threadIdx.x] = 0;
    __syncthreads();
    for (int j = 0; j < EACH; j++)
        if (threadIdx.x + j * THREADS < tile.len) atomicAdd(&seen[threadIdx.x / 32][digit_of(own[j], shift)], 1);
    __syncthreads();
    unsigned total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += seen[warp][threadIdx.x];
    counts[tile.count_index] = total;
}

// Each digit of each line has `tiles` counts. Replaces them with their exclusive prefix sums, and
// writes their total to `totals`. A group of 2^`shift` threads takes each digit.
KERNEL offsets(unsigned *counts, unsigned *totals, u64 tiles, u64 shift) {
    __shared__ unsigned before[THREADS];
    unsigned group = 1 << shift, member = threadIdx.x & (group - 1), share = (tiles + group - 1) >> shift;
    u64 digit = (blockIdx.x * u64(THREADS) + threadIdx.x) >> shift;
    unsigned *own = counts + digit * tiles, first = member * share, end = min(first + share, unsigned(tiles)), sum = 0;
    for (unsigned i = first; i < end; i++) sum += own[i];
    before[threadIdx.x] = sum_before(sum);
    __syncthreads();
    sum = before[threadIdx.x] - before[threadIdx.x - member];
    for (unsigned i = first; i < end; i++) {
        unsigned count = own[i];
        own[i] = sum;
        sum += count;
    }
    if (member == group - 1) totals[digit] = sum;
}

// Moves each key and its original position to their place in this pass's order. `positions` is null
// in the first pass. In the last pass `to_keys` is null, and the positions are written as int64.
template <class K>
INLINE void scatter(const K *keys, const unsigned *positions, K *to_keys, void *to_positions, const unsigned *counts,
                    const unsigned *totals, u64 len, unsigned tiles, unsigned shift) {
    __shared__ K staged[TILE];
    __shared__ unsigned short seen[WARPS][THREADS];
    __shared__ unsigned moves[THREADS];
    Tile tile(len, tiles);
    // Each warp takes a contiguous part of the tile, and reads 32 adjacent keys in each round.
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, mine = warp * 32 * EACH + lane;
    keys += tile.start + tile.first + mine;
    // An incomplete tile is padded with the greatest possible key, which stays at the tile's end.
    const K filler = K(~0ull >> (65 - 8 * sizeof(K)));
    K own[EACH];
#pragma unroll
    for (int j = 0; j < EACH; j++) own[j] = mine + 32 * j < tile.len ? __ldg(keys + 32 * j) : filler;
    unsigned earlier = counts[tile.count_index], total = totals[tile.line * THREADS + threadIdx.x];
    for (int w = 0; w < WARPS; w++) seen[w][threadIdx.x] = 0;
    __syncthreads();

    unsigned places[EACH];
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        unsigned digit = digit_of(own[j], shift), peers = ~0u;
#pragma unroll
        for (int bit = 0; bit < 8; bit++) {
            bool set = digit >> bit & 1;
            unsigned votes = __ballot_sync(~0u, set);
            peers &= set ? votes : ~votes;
        }
        unsigned ahead = __popc(peers & ((1u << lane) - 1));
        places[j] = seen[warp][digit] + ahead;
        __syncwarp();
        if (ahead == 0) seen[warp][digit] = places[j] + __popc(peers);
        __syncwarp();
    }
    __syncthreads();

    // Here each thread handles one digit, and finds where each warp's keys with that digit start.
    unsigned here = 0;
    for (int w = 0; w < WARPS; w++) here += seen[w][threadIdx.x];
    unsigned start = sum_before(here);
    moves[threadIdx.x] = sum_before(total) + earlier - start;
    for (int w = 0; w < WARPS; w++) {
        unsigned count = seen[w][threadIdx.x];
        seen[w][threadIdx.x] = start;
        start += count;
    }
    __syncthreads();

    // Sort the tile in shared memory first, so that keys with equal digits are written out
    // together.
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        places[j] += seen[warp][digit_of(own[j], shift)];
        staged[places[j]] = own[j];
    }
    unsigned carried[EACH], targets[EACH];
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        unsigned at = tile.first + mine + 32 * j;
        carried[j] = positions && mine + 32 * j < tile.len ? __ldg(positions + tile.start + at) : at;
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        unsigned i = threadIdx.x + j * THREADS;
        K key = staged[i];
        targets[j] = moves[digit_of(key, shift)] + i;
        if (to_keys && i < tile.len) to_keys[tile.start + targets[j]] = key;
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < EACH; j++) ((unsigned *)staged)[places[j]] = carried[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        unsigned i = threadIdx.x + j * THREADS, position = ((unsigned *)staged)[i];
        if (i >= tile.len) break;
        if (to_keys) ((unsigned *)to_positions)[tile.start + targets[j]] = position;
        else ((i64 *)to_positions)[tile.start + targets[j]] = position;
    }
}

#define SORTS(size, K, BLOCKS)                                                                          \
    KERNEL by_rank##size(const K *keys, i64 *out, u64 len, u64 lines) { by_rank(keys, out, len, lines); } \
    KERNEL count##size(const K *keys, unsigned *counts, u64 len, u64 tiles, u64 shift) {                \
        count(keys, counts, len, tiles, shift);                                                         \
    }                                                                                                   \
    extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)                                       \
        scatter##size(const K *keys, const unsigned *positions, K *to_keys, void *to_positions,         \
                      const unsigned *counts, const unsigned *totals, u64 len, u64 tiles, u64 shift) {  \
        scatter(keys, positions, to_keys, to_positions, counts, totals, len, tiles, shift);             \
    }

SORTS(4, int, 3)
SORTS(8, i64, 3)
