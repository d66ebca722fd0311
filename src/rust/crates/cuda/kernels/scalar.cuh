// Helper functions for the CUDA column of the op table. Each is a port of the Rust function of the
// same name in crates/tensor/src/scalar, where the method is explained.

typedef long long i64;
typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__

enum Flag {
    OVERFLOW = 1, MADE_NAN = 2, RANGE = 4, LOST_NA = 8, INEXACT = 16, INFINITE = 32, FRACTION = 64,
    ROUNDED = 128
};

template <class T> INLINE T raise(unsigned &flags, bool condition, Flag flag, T value) {
    flags |= condition ? flag : 0;
    return value;
}

// Missing values

template <class T> __device__ __forceinline__ T na();
template <> __device__ __forceinline__ float na() { return __uint_as_float(0x7FC007A2u); }
template <> __device__ __forceinline__ double na() { return __longlong_as_double(0x7FF80000000007A2ll); }
template <> __device__ __forceinline__ int na() { return int(0x80000000u); }
template <> __device__ __forceinline__ i64 na() { return i64(0x8000000000000000ull); }

INLINE double not_a_number() { return __longlong_as_double(0x7FF8000000000000ll); }

INLINE bool missing(float x) { return x != x; }
INLINE bool missing(double x) { return x != x; }
INLINE bool missing(int x) { return x == na<int>(); }
INLINE bool missing(i64 x) { return x == na<i64>(); }

INLINE bool is_na(float x) { return missing(x) && (__float_as_uint(x) & 0x3FFFFF) == 1954; }
INLINE bool is_na(double x) { return missing(x) && __double2loint(x) == 1954; }

INLINE double recover_na(double x) { return is_na(float(x)) ? na<double>() : x; }

template <class T> INLINE int logical(bool value, T a, T b) {
    return missing(a) || missing(b) ? na<int>() : value;
}

template <class T> INLINE T extreme(T a, T b, bool wins) {
    return wins || is_na(a) || (missing(a) && !missing(b)) ? a : b;
}

INLINE double check_domain(double value, double a, double b, unsigned &flags) {
    if (missing(a) || missing(b)) return is_na(a) || is_na(b) ? na<double>() : not_a_number();
    return raise(flags, missing(value), MADE_NAN, missing(value) ? not_a_number() : value);
}

// Integers

template <class T> INLINE T negate(T a) { return T(0ull - u64(a)); }

template <class T> INLINE T checked(T a, T b, T value, bool wrapped, unsigned &flags) {
    bool absent = missing(a) || missing(b);
    bool overflow = !absent && (wrapped || missing(value));
    return raise(flags, overflow, OVERFLOW, absent || overflow ? na<T>() : value);
}

template <class T> INLINE T plus(T a, T b, unsigned &flags) {
    T sum = T(u64(a) + u64(b));
    return checked(a, b, sum, ((a ^ sum) & (b ^ sum)) < 0, flags);
}

INLINE int times(int a, int b, unsigned &flags) {
    i64 product = i64(a) * b;
    return checked(a, b, int(product), int(product) != product, flags);
}

INLINE i64 times(i64 a, i64 b, unsigned &flags) {
    i64 low = i64(u64(a) * u64(b));
    return checked(a, b, low, __mul64hi(a, b) != low >> 63, flags);
}

template <class T> INLINE T int_modulo(T a, T b) {
    if (missing(a) || missing(b) || b == 0) return na<T>();
    T rest = a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

template <class T> INLINE T int_floor_div(T a, T b) {
    if (missing(a) || missing(b) || b == 0) return na<T>();
    T quotient = a / b, rest = a - quotient * b;
    return quotient - (rest != 0 && (rest ^ b) < 0);
}

INLINE i64 join_halves(i64 high, i64 low, unsigned &flags) {
    i64 upper = i64(u64(high) + u64(low >> 32));
    i64 total = i64(u64(upper) << 32 | unsigned(low));
    return checked(high, low, total, int(upper) != upper, flags);
}

// Floats

template <class T> INLINE T power(T x, T y) {
    if (y == 2) return x * x;
    if (x < 0 && !missing(y) && (isinf(y) || y != floor(y))) return T(not_a_number());
    if (x == 1 || y == 0) return 1;
    return pow(x == 0 || (isinf(x) && y < 0) ? fabs(x) : x, y);
}

template <class T> INLINE T checked_power(T quick, T x, T y) {
    constexpr T MOST = T(sizeof(T) == 8 ? 1e290 : 1e30);
    return fabs(quick) >= 1 / MOST && fabs(quick) <= MOST ? quick : power(x, y);
}

template <class T> INLINE bool opposes(T rest, T b) {
    return (rest < 0 && b > 0) || (rest > 0 && b < 0);
}

// The magnitude at and above which every value of the float type T is a whole number.
template <class T> INLINE T all_whole() { return T(1ull << (sizeof(T) == 4 ? 23 : 52)); }

template <class T> INLINE T floor_div(T a, T b) {
    T quotient = floor(a / b);
    T rest = quotient == 0 ? a : fma(-quotient, b, a);
    return quotient - T(opposes(rest, b) && fabs(quotient) <= 2 * all_whole<T>());
}

template <class T> INLINE T modulo(T a, T b) {
    T quotient = floor_div(a, b);
    if (!(fabs(quotient) >= all_whole<T>() || isinf(b))) return fma(-quotient, b, a);
    T rest = fmod(a, b);
    return rest + (opposes(rest, b) ? b : T(0));
}

INLINE double tan_pi(double x) {
    double sine, cosine;
    sincospi(x, &sine, &cosine);
    double ratio = cosine == 0 ? not_a_number() : sine / cosine + 0.0;
    return fabs(x - 0.5 * rint(2 * x)) == 0.25 ? copysign(1.0, ratio) : ratio;
}

INLINE double round_to(double x, double digits, double scale) {
    double size = fabs(x), exponent = (__double2hiint(size) >> 20) - 1023;
    double steps = floor(size * scale), low = steps / scale, high = ceil(size * scale) / scale;
    bool even = floor(0.5 * steps) == 0.5 * steps;
    bool down = size - low < high - size || (size - low == high - size && even);
    return digits + (exponent + 0.5) * 0.30102999566398120 > 15 ? x : copysign(down ? low : high, x);
}

INLINE double signif(double x, double digits) {
    if (x == 0 || !isfinite(x)) return x;
    double shift = digits - 1 - floor(log10(fabs(x)));
    // Powers of ten up to the 22nd are exact when multiplied out, which exp10 does not promise.
    double scale = 1;
    for (int k = 0; k < fmin(fabs(shift), 22.0); k++) scale *= 10;
    scale *= exp10(fmin(fmax(fabs(shift) - 22, 0.0), 278.0));
    double more = exp10(fmax(fabs(shift) - 300, 0.0));
    return shift > 0 ? rint(x * scale * more) / scale / more : rint(x / scale / more) * scale * more;
}

constexpr double PI = 3.14159265358979323846;

INLINE double digamma(double x) {
    double sine, cosine;
    sincospi(x, &sine, &cosine);
    double y = x > 0 ? x : 1 - x, sum = x > 0 ? 0 : -PI * cosine / sine;
#pragma unroll 1
    for (; y < 12; y += 1) sum -= 1 / y;
    double z = 1 / (y * y);
    double series = ((1.0 / 12 * z - 691.0 / 32760) * z + 1.0 / 132) * z - 1.0 / 240;
    series = ((series * z + 1.0 / 252) * z - 1.0 / 120) * z + 1.0 / 12;
    return x <= 0 && sine == 0 ? not_a_number() : sum + (log(y) - 0.5 / y - z * series);
}

INLINE double trigamma(double x) {
    double y = x > 0 ? x : 1 - x, sum = 0;
#pragma unroll 1
    for (; y < 12; y += 1) sum += 1 / (y * y);
    double z = 1 / (y * y);
    double series = ((7.0 / 6 * z - 691.0 / 2730) * z + 5.0 / 66) * z - 1.0 / 30;
    series = ((series * z + 1.0 / 42) * z - 1.0 / 30) * z + 1.0 / 6;
    sum += (1 + 0.5 / y + z * series) / y;
    double sine = isinf(x) ? 0 : sinpi(x);
    return x > 0 ? sum : (PI / sine) * (PI / sine) - sum;
}

INLINE i64 sort_key(double x) {
    i64 size = __double_as_longlong(fabs(x));
    return missing(x) ? ~na<i64>() : x < 0 ? -size : size;
}

INLINE int sort_key(float x) {
    int size = __float_as_int(fabs(x));
    return missing(x) ? ~na<int>() : x < 0 ? -size : size;
}

INLINE double uniform(i64 position, i64 stream, i64 key) {
    unsigned c0 = position, c1 = position >> 32, c2 = stream, c3 = stream >> 32;
    unsigned k0 = key, k1 = key >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++) {
        u64 first = u64(c0) * 0xD2511F53u, second = u64(c2) * 0xCD9E8D57u;
        c0 = unsigned(second >> 32) ^ c1 ^ k0;
        c1 = unsigned(second);
        c2 = unsigned(first >> 32) ^ c3 ^ k1;
        c3 = unsigned(first);
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    u64 fraction = (u64(c1) << 32 | c0) >> 12;
    return __longlong_as_double(0x3FF0000000000000ull | fraction) - (1 - 0x1p-53);
}

INLINE double gamma_draw(double shape, double seed) {
  if (!(shape > 0 && isfinite(shape))) return shape >= 0 ? shape : not_a_number();
  i64 position = 0, key = __double_as_longlong(seed);
  double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3, c = 1 / sqrt(9 * d);
  double scale = shape < 1 ? exp(log(seed) / shape) : 1;
  for (;;) {
    double radius = sqrt(-2 * log(uniform(++position, 0, key)));
    double normal = radius * cospi(uniform(++position, 0, key));
    double root = 1 + c * normal, cube = root * root * root;
    if (root > 0 && log(uniform(++position, 0, key)) < 0.5 * normal * normal + d * (1 - cube + log(cube)))
      return d * cube * scale;
  }
}

INLINE double log_chance(double count, double mean) {
  if (count < 1e4) return count * log(mean) - mean - lgamma(count + 1);
  double gap = mean - count;
  return count * log1p(gap / count) - gap - 0.5 * log(2 * PI * count) - 1 / (12 * count);
}

INLINE double poisson_draw(double mean, double seed) {
  if (!(mean >= 0 && isfinite(mean))) return mean > 0 ? mean : not_a_number();
  if (mean < 10) {
    double count = 0, chance = exp(-mean), left = seed;
    while (left > chance && chance > 1e-18) {
      left -= chance;
      count += 1;
      chance *= mean / count;
    }
    return count;
  }
  i64 position = 0, key = __double_as_longlong(seed);
  double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
  for (;;) {
    double u = uniform(++position, 0, key) - 0.5;
    double v = uniform(++position, 0, key), edge = 0.5 - fabs(u);
    double count = floor((2 * a / edge + b) * u + mean + 0.43);
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    double hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (count >= 0 && log(hat) <= log_chance(count, mean)) return count;
  }
}

// Casts

INLINE unsigned half(float x, unsigned bits, unsigned infinity, unsigned &flags) {
    return raise(flags, isfinite(x) && (bits & 0x7FFF) == infinity, INFINITE, bits);
}

template <class To, class T> INLINE To truncate(T x, unsigned &flags) {
    bool fits = fabs(x) < -T(na<To>());
    return raise(flags, !fits && !missing(x), RANGE, fits ? To(x) : na<To>());
}

INLINE int shorten(i64 x, unsigned &flags) {
    bool fits = x >= -0x7FFFFFFFll && x <= 0x7FFFFFFFll;
    return raise(flags, !fits && !missing(x), RANGE, fits ? int(x) : na<int>());
}

INLINE i64 truncate_u64(double x, unsigned &flags) {
    bool outside = x <= -1 || x >= 0x1p64;
    return raise(flags, outside || missing(x), outside ? RANGE : LOST_NA, i64(__double2ull_rz(x)));
}

INLINE i64 inexact(i64 magnitude, unsigned &flags, i64 value) {
    return raise(flags, __clzll(magnitude) + __clzll(__brevll(magnitude)) < 11, INEXACT, value);
}

INLINE float round_to_odd(double x) {
    if (is_na(x)) return na<float>();
    float near = __double2float_rz(x);
    return missing(x) || near == x ? near : __uint_as_float(__float_as_uint(near) | 1);
}

INLINE float from_f16(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return (bits & 0x7FFF) == 0x7FA2 ? na<float>() : value;
}

INLINE unsigned short to_f16(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return is_na(x) ? 0x7FA2 : bits;
}

INLINE float from_bf16(unsigned short bits) {
    return (bits & 0x7FFF) == 0x7FE2 ? na<float>() : __uint_as_float(unsigned(bits) << 16);
}

INLINE unsigned short to_bf16(float x) {
    unsigned bits = __float_as_uint(x);
    if (missing(x)) return is_na(x) ? 0x7FE2 : 0x7FC0;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
