// Radix selection: finds the values at a few ranks in each line of doubles, without sorting.
//
// Each pass determines one more byte of each wanted value's key, starting with the most
// significant. A pass builds a histogram of the next byte, over the keys that match the bytes found
// so far. The following pass finds the bin of that histogram in which the rank falls. The counts
// are integers, so the order of their atomic additions does not matter.

constexpr int MOST_RANKS = 16;
constexpr int PASSES = 8;
constexpr int EACH = 4;
constexpr u64 SIGN = 1ull << 63, ABSENT = ~0ull, NA = 0x7FF80000000007A2ull, INFINITE = 0x7FFull << 52;

// The state of the search for one value: the leading bytes of its key that are known so far, and
// its rank among the keys that start with those bytes.
struct Search {
    u64 prefix, rank;
};

// Convert between a double's bits and an unsigned key that sorts in the same order as the double.
INLINE u64 key_of(u64 bits) { return bits & SIGN ? ~bits : bits | SIGN; }
INLINE u64 bits_of(u64 key) { return key & SIGN ? key ^ SIGN : ~key; }

KERNEL clear(unsigned *counts) { counts[blockIdx.x * u64(THREADS) + threadIdx.x] = 0; }

// Runs one pass for `count` ranks in each line, with `parts` thread blocks sharing a line.
// `searches` and `counts` are indexed by pass, then line, then rank. One more launch follows the
// last pass. It counts nothing, and writes the selected values to `out`.
KERNEL select_pass(const u64 *values, const u64 *starts, const u64 *ends, const u64 *ranks, u64 len, u64 lines,
                   u64 count, Search *searches, unsigned *counts, u64 *out, u64 pass, u64 parts) {
    __shared__ Search wanted[MOST_RANKS];
    __shared__ unsigned seen[MOST_RANKS][THREADS];
    u64 line = blockIdx.x / unsigned(parts), part = blockIdx.x % unsigned(parts);
    u64 now = (pass * lines + line) * count, before = now - lines * count;
    bool has_rank = threadIdx.x < count;
    if (has_rank) wanted[threadIdx.x] = {0, pass == 0 ? ranks[now + threadIdx.x] : ABSENT};
    for (unsigned k = 0; k < count; k++) seen[k][threadIdx.x] = 0;
    __syncthreads();
    for (unsigned k = 0; pass > 0 && k < count; k++) {
        Search old = searches[before + k];
        unsigned here = counts[(before + k) * THREADS + threadIdx.x];
        u64 rank = old.rank - sum_before(here);
        if (rank < here) wanted[k] = {old.prefix << 8 | threadIdx.x, rank};
    }
    __syncthreads();
    if (pass == PASSES) {
        if (has_rank) {
            Search found = wanted[threadIdx.x];
            out[line * count + threadIdx.x] = found.rank == ABSENT ? NA : bits_of(found.prefix);
        }
        return;
    }
    if (has_rank && part == 0) searches[now + threadIdx.x] = wanted[threadIdx.x];

    // Ranks with the same prefix would have the same histogram, so they all use the first one's.
    auto first_with = [&](u64 prefix) {
        unsigned k = 0;
        while (k < count && wanted[k].prefix != prefix) k++;
        return k;
    };
    u64 end = ends[line], start = starts[line], gap = parts * THREADS;
    if (start > end || end > len) return;
    for (u64 first = start + part * THREADS + threadIdx.x; first < end; first += EACH * gap) {
        u64 own[EACH];
#pragma unroll
        for (int j = 0; j < EACH; j++) own[j] = first + j * gap < end ? __ldg(values + first + j * gap) : NA;
#pragma unroll
        for (int j = 0; j < EACH; j++) {
            u64 leading = key_of(own[j]) >> (8 * (PASSES - 1 - pass));
            unsigned k = first_with(leading >> 8);
            if (k < count && (own[j] & ~SIGN) <= INFINITE) atomicAdd(&seen[k][leading & 255], 1);
        }
    }
    __syncthreads();
    for (unsigned k = 0; k < count; k++) {
        unsigned here = seen[first_with(wanted[k].prefix)][threadIdx.x];
        if (here > 0) atomicAdd(&counts[(now + k) * THREADS + threadIdx.x], here);
    }
}
