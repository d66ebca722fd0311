// The frames of fused kernels. A frame is a kernel with the computation left out: it decides which
// positions each thread takes and what is done with their values.
//
// At run time, src/codegen.rs edits a frame's PTX. It splices a program's loads and ops in at each
// `//#` mark, and resizes the first parameter to hold the program's operands. Values pass between
// the frame and the spliced code in the low bits of 64-bit registers.

typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

constexpr int THREADS = 256;
constexpr int FLAG_COUNT = 30;

struct Operands {
    u64 words[1];
};

// Four positions that are `gap` apart. Only those before `end` are valid.
struct Quad {
    u64 first, gap, end;

    __device__ u64 at(int j) const { return first + j * gap; }
    __device__ bool has(int j) const { return at(j) < end; }
};

// Divides 4 * `group` positions from `base` among `group` threads, and returns the four for thread
// `member`. They are adjacent if vector loads can be used (`aligned`). Otherwise they are `group`
// apart, so that the threads together still read contiguous memory with each load.
INLINE Quad share(u64 base, unsigned member, unsigned group, u64 end, bool aligned) {
    return {base + (aligned ? 4 * member : member), aligned ? 1 : group, end};
}

INLINE Quad share_of_block(u64 end, bool aligned) {
    return share(blockIdx.x * u64(4 * THREADS), threadIdx.x, THREADS, end, aligned);
}

INLINE void declare() { asm volatile("//#declare"); }

// Runs the program at the four positions of `quad`. Positions past the end are replaced with the
// first one, so that the program needs no bounds checks.
INLINE void evaluate(Quad quad, bool aligned, u64 (&values)[4]) {
    auto at = [&](int j) { return quad.has(j) ? quad.at(j) : quad.first; };
    asm volatile(
        "mov.b64 %%at0, %4; mov.b64 %%at1, %5; mov.b64 %%at2, %6; mov.b64 %%at3, %7;\n"
        "setp.ne.b32 %%packed, %8, 0;\n"
        "//#evaluate\n"
        "mov.b64 %0, %%value0; mov.b64 %1, %%value1; mov.b64 %2, %%value2; mov.b64 %3, %%value3;"
        : "=l"(values[0]), "=l"(values[1]), "=l"(values[2]), "=l"(values[3])
        : "l"(quad.first), "l"(at(1)), "l"(at(2)), "l"(at(3)), "r"(int(aligned && quad.has(3))));
}

#define COMBINE(mark, total, value)                                                       \
    asm volatile("mov.b64 %%total, %0; mov.b64 %%next, %1;\n//#" mark "\nmov.b64 %0, %%total;" \
                 : "+l"(total)                                                            \
                 : "l"(value))

// Reports the warning flags that this thread raised. `flags` points to host memory with one word
// for each flag, so nothing is sent to the host unless a flag is raised.
INLINE void report(unsigned *flags) {
    unsigned raised;
    asm volatile("mov.b32 %0, %%flags;" : "=r"(raised));
    if (raised == 0) return;
#pragma unroll 1
    for (int bit = 0; bit < FLAG_COUNT; bit++)
        if (raised >> bit & 1) flags[bit] = 1;
}

template <class T> struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) Vector {
    T values[4];
};

template <class T> INLINE void map(unsigned *flags, T *out, u64 len, bool aligned) {
    declare();
    Quad quad = share_of_block(len, aligned);
    if (!quad.has(0)) return;
    u64 values[4];
    evaluate(quad, aligned, values);
    if (aligned && quad.has(3)) {
        *(Vector<T> *)(out + quad.first) = {T(values[0]), T(values[1]), T(values[2]), T(values[3])};
    } else {
        for (int j = 0; j < 4; j++)
            if (quad.has(j)) out[quad.at(j)] = T(values[j]);
    }
    report(flags);
}

#define MAP(name, T) \
    KERNEL name(Operands, unsigned *flags, T *out, u64 aligned, u64 len) { map(flags, out, len, aligned); }

MAP(map1, unsigned char)
MAP(map2, unsigned short)
MAP(map4, unsigned)
MAP(map8, u64)

// The map for a program that stores its own results. A position that `evaluate` repeats is
// harmless, since it only stores the same value again.
KERNEL map0(Operands, unsigned *flags, void *, u64 aligned, u64 len) {
    declare();
    Quad quad = share_of_block(len, aligned);
    if (!quad.has(0)) return;
    u64 values[4];
    evaluate(quad, aligned, values);
    report(flags);
}

INLINE void store(void *out, u64 size, u64 index, u64 total) {
    if (size == 8) ((u64 *)out)[index] = total;
    else ((unsigned *)out)[index] = total;
}

// Reduces each of `runs` runs of `len` consecutive positions to `parts` partial totals. One total
// is computed by 2^`shift` threads of a warp. The parts of a run are interleaved: they take turns
// at its chunks of 4 * 2^`shift` positions.
KERNEL reduce_runs(Operands, unsigned *flags, void *out, u64 aligned, u64 size, u64 identity, u64 runs,
                   u64 len, u64 parts, u64 shift) {
    declare();
    unsigned group = 1 << shift, member = threadIdx.x & (group - 1);
    u64 task = (blockIdx.x * u64(THREADS) + threadIdx.x) >> shift;
    u64 run = parts == 1 ? task : task / parts, part = task - run * parts;
    u64 total = identity;
    Quad quad = share(run * len + part * 4 * group, member, group, run < runs ? (run + 1) * len : 0, aligned);
#pragma unroll 1
    for (; quad.has(0); quad.first += parts * 4 * group) {
        u64 values[4];
        evaluate(quad, aligned, values);
        for (int j = 0; j < 4; j++)
            if (quad.has(j)) COMBINE("step", total, values[j]);
    }
#pragma unroll 1
    for (unsigned distance = group / 2; distance > 0; distance /= 2) {
        u64 other = __shfl_xor_sync(~0u, total, distance);
        COMBINE("merge", total, other);
    }
    if (member == 0 && run < runs) store(out, size, task, total);
    report(flags);
}

// Reduces `len` positions into `slots` totals: position i goes to total i modulo `slots`.
KERNEL reduce_columns(Operands, unsigned *flags, void *out, u64 aligned, u64 size, u64 identity, u64 slots,
                      u64 len) {
    declare();
    Quad own = share_of_block(slots, aligned);
    if (!own.has(0)) return;
    u64 totals[4] = {identity, identity, identity, identity};
#pragma unroll 1
    for (u64 base = 0; base + own.first < len; base += slots) {
        Quad quad = {base + own.first, own.gap, min(base + slots, len)};
        u64 values[4];
        evaluate(quad, aligned, values);
        for (int j = 0; j < 4; j++)
            if (quad.has(j)) COMBINE("step", totals[j], values[j]);
    }
    for (int j = 0; j < 4; j++)
        if (own.has(j)) store(out, size, own.at(j), totals[j]);
    report(flags);
}

// Computes running totals. Each thread goes through one part of one line in sequence. `Scan` in
// crates/tensor explains the parameters.
KERNEL scan(Operands, unsigned *flags, void *out, u64 aligned, u64 size, u64 identity, u64 inner, u64 len,
            u64 chunk, u64 parts, u64 tasks, const void *levels, u64 only_totals) {
    declare();
    u64 task = blockIdx.x * u64(THREADS) + threadIdx.x;
    if (task >= tasks) return;
    u64 stretch = task / inner, line = stretch / parts, part = stretch - line * parts;
    u64 column = task - stretch * inner, base = line * len * inner + column;
    // `chunk` is at least 64, so no line that fits in memory has more levels than this.
    u64 carries[8], total = identity;
    int count = 0;
    if (levels) {
        u64 lines = tasks / parts, start = 0;
#pragma unroll 1
        for (u64 entry = part, entries = parts; entry > 0; entry /= chunk) {
            u64 before = start + (line * entries + entry - 1) * inner + column;
            if (entry % chunk > 0)
                carries[count++] = size == 8 ? ((u64 *)levels)[before] : ((unsigned *)levels)[before];
            start += lines * entries;
            entries = (entries + chunk - 1) / chunk;
        }
    }
    Quad quad = {base + part * chunk * inner, inner, base + min(len, (part + 1) * chunk) * inner};
#pragma unroll 1
    for (; quad.has(0); quad.first += 4 * inner) {
        u64 values[4];
        evaluate(quad, aligned, values);
        for (int j = 0; j < 4; j++) {
            if (quad.has(j)) COMBINE("step", total, values[j]);
            values[j] = total;
        }
        if (only_totals) continue;
#pragma unroll 1
        for (int level = 0; level < count; level++)
            for (int j = 0; j < 4; j++) {
                u64 merged = carries[level];
                COMBINE("merge", merged, values[j]);
                values[j] = merged;
            }
        for (int j = 0; j < 4; j++)
            if (quad.has(j)) store(out, size, quad.at(j), values[j]);
    }
    if (only_totals) store(out, size, task, total);
    report(flags);
}
