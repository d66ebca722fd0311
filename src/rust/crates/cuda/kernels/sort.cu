// A stable merge sort of each line of `len` keys. A thread makes EACH neighbouring items of a pass.

typedef long long i64;
typedef unsigned long long u64;

constexpr int THREADS = 256;
constexpr int EACH = 8;

struct alignas(16) Item {
    i64 key, position;
};

// Which line a thread works in and where; false for a thread past the end.
static __device__ __forceinline__ bool place(u64 len, u64 lines, u64 &line, u64 &start) {
    u64 task = blockIdx.x * u64(THREADS) + threadIdx.x, each_line = (len + EACH - 1) / EACH;
    line = task / each_line * len;
    start = task % each_line * EACH;
    return task < each_line * lines;
}

// The last pass writes positions alone.
static __device__ __forceinline__ void put(void *out, bool last, u64 index, Item item) {
    if (last) ((i64 *)out)[index] = item.position;
    else ((Item *)out)[index] = item;
}

// Each item goes to its rank among the thread's keys.
extern "C" __global__ void __launch_bounds__(THREADS) sort_start(const i64 *keys, void *out, u64 len, u64 lines, u64 run) {
    u64 line, start;
    if (!place(len, lines, line, start)) return;
    i64 own[EACH];
    for (int i = 0; i < EACH; i++) own[i] = start + i < len ? keys[line + start + i] : 0x7FFFFFFFFFFFFFFFll;
    for (int i = 0; i < EACH; i++) {
        int rank = 0;
        for (int j = 0; j < EACH; j++) rank += j < i ? own[j] <= own[i] : own[j] < own[i];
        if (start + i < len) put(out, run >= len, line + start + rank, {own[i], i64(start + i)});
    }
}

// Merges pairs of sorted runs into runs of `run` items.
extern "C" __global__ void __launch_bounds__(THREADS) sort_merge(const Item *items, void *out, u64 len, u64 lines, u64 run) {
    u64 line, start;
    if (!place(len, lines, line, start)) return;
    u64 first = start & ~(run - 1), skip = start - first, both = min(run, len - first);
    u64 a_len = min(both, run / 2), b_len = both - a_len;
    const Item *a = items + line + first, *b = a + a_len;
    // How many of the items before this thread's come from `a`.
    u64 i = skip > b_len ? skip - b_len : 0;
    for (u64 high = min(skip, a_len); i < high;) {
        u64 middle = (i + high) / 2;
        if (a[middle].key <= b[skip - middle - 1].key) i = middle + 1;
        else high = middle;
    }
#pragma unroll 1
    for (u64 j = skip - i, end = min(skip + EACH, both); i + j < end;) {
        u64 index = line + first + i + j;
        bool from_a = j == b_len || (i < a_len && a[i].key <= b[j].key);
        put(out, run >= len, index, from_a ? a[i++] : b[j++]);
    }
}
