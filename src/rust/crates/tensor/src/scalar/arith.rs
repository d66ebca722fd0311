//! R's rules for powers, floored division, extremes and three-valued logic.

use super::exp::{exp, keep_nan, log};
use super::{Int, Mode, Real, flag};

/// Returns `fast`, unless the case is `hard`. A hard case raises [`flag::RETRY`], which makes the
/// tile run again in careful mode, and there it returns `slow()`.
#[inline(always)]
pub fn unless<M: Mode, T>(hard: bool, fast: T, slow: impl FnOnce() -> T) -> (T, u32) {
    if M::CAREFUL && hard { (slow(), 0) } else { (fast, flag::when(hard, flag::RETRY)) }
}

/// R's `^`. It differs from C's `pow` at signed zeros, and where a negative base meets an infinity.
#[inline(always)]
pub fn pow(x: f64, y: f64) -> f64 {
    if y == 2.0 {
        x * x
    } else if x < 0.0 && !y.is_nan() && (y.is_infinite() || y != y.floor()) {
        f64::NAN
    } else if x == 1.0 || y == 0.0 {
        1.0
    } else if x == 0.0 || (x.is_infinite() && y < 0.0) {
        x.abs().powf(y)
    } else {
        x.powf(y)
    }
}

/// A float32 power that vectorises. It calls `exact` for the cases where R's and C's definitions
/// differ.
#[inline(always)]
pub fn pow_f32<M: Mode>(x: f32, y: f32, exact: fn(f64, f64) -> f64) -> (f32, u32) {
    let (base, power) = (f64::from(x), f64::from(y));
    let size = exp::<M, _>(power * log::<M, _>(base.abs())) as f32;
    let odd = (0.5 * y).floor() != 0.5 * y;
    let negative = if y.floor() != y {
        f32::NAN
    } else if odd {
        -size
    } else {
        size
    };
    let fast = if y == 2.0 {
        x * x
    } else if x < 0.0 {
        negative
    } else {
        size
    };
    let hard = !(x.is_finite() & y.is_finite()) | ((x == 0.0) & (y <= 0.0));
    unless::<M, _>(hard, fast, || exact(base, power) as f32)
}

/// Checks `quick`, which is `x ^ y` computed by products and a square root. Near the ends of the
/// type's range a step may have overflowed or lost digits, and a zero may have the wrong sign, so
/// R's `^` decides there.
#[inline(always)]
pub fn checked_power<M: Mode, T: Real>(quick: T, x: T, y: T) -> (T, u32) {
    let most = T::of(if T::FRACTION > 23 { 1e290 } else { 1e30 });
    let size = quick.magnitude();
    let zero = (x == T::of(0.0)) & (y > T::of(0.0));
    let hard = ((size < T::of(1.0) / most) | (size > most) | quick.nan()) & !zero & !x.nan();
    let usual = if zero { T::of(0.0) } else { keep_nan(x, quick) };
    unless::<M, _>(hard, usual, || T::of(pow(x.wide(), y.wide())))
}

/// Whether a remainder lies on the wrong side of zero for the divisor `b`.
#[inline(always)]
fn opposes<T: Real>(rest: T, b: T) -> bool {
    let zero = T::of(0.0);
    ((rest < zero) & (b > zero)) | ((rest > zero) & (b < zero))
}

/// R's `%%`, exactly: the result has the sign of `b`.
#[inline(always)]
pub fn modulo<M: Mode, T: Real>(a: T, b: T) -> (T, u32) {
    let quotient = floor_div(a, b);
    let whole = T::of((1u64 << T::FRACTION) as f64);
    let hard = (quotient.magnitude() >= whole) | (b.magnitude() == T::of(f64::INFINITY));
    unless::<M, _>(hard, (-quotient).fma(b, a), || {
        let rest = a.fmod(b);
        rest + if opposes(rest, b) { b } else { T::of(0.0) }
    })
}

/// R's `%/%`: the floor of the exact quotient, which the rounded one can overshoot.
#[inline(always)]
pub fn floor_div<T: Real>(a: T, b: T) -> T {
    let quotient = (a / b).down();
    let rest = if quotient == T::of(0.0) { a } else { (-quotient).fma(b, a) };
    let exact = quotient.magnitude() <= T::of((2u64 << T::FRACTION) as f64);
    quotient - T::of(if opposes(rest, b) & exact { 1.0 } else { 0.0 })
}

#[inline(always)]
pub fn sign<T: Real>(x: T) -> T {
    let zero = T::of(0.0);
    if x.nan() {
        x
    } else if x == zero {
        zero
    } else {
        T::of(1.0).with_sign(x)
    }
}

/// `a` if it `wins`, else `b`; but NA beats NaN, and NaN beats any number.
#[inline(always)]
pub fn extreme<T: Real>(a: T, b: T, wins: bool) -> T {
    if wins | a.is_na() | (a.nan() & !b.nan()) { a } else { b }
}

#[inline(always)]
pub fn logical(value: bool, missing: bool) -> i32 {
    if missing { i32::NA } else { value.into() }
}

#[inline(always)]
pub fn and(a: i32, b: i32) -> i32 {
    if (a == 0) | (b == 0) { 0 } else { a.min(b) }
}

#[inline(always)]
pub fn or(a: i32, b: i32) -> i32 {
    if (a == 1) | (b == 1) { 1 } else { a.min(b) }
}

/// R's `gamma`, which is NaN at zero.
#[inline(always)]
pub fn gamma(x: f64) -> f64 {
    if x == 0.0 { f64::NAN } else { libm::tgamma(x) }
}

/// `high * 2^32 + low` for the two sums that an int64 sum is split into; `low` is not negative.
#[inline(always)]
pub fn join_halves(high: i64, low: i64) -> (i64, u32) {
    let total = (i128::from(high) << 32) + i128::from(low);
    high.checked(low, total as i64, i128::from(total as i64) != total)
}

#[inline(always)]
pub fn sort_key(x: f64) -> i64 {
    let size = x.abs().to_bits().cast_signed();
    if x.is_nan() {
        i64::MAX
    } else if x < 0.0 {
        -size
    } else {
        size
    }
}

#[inline(always)]
pub fn short_sort_key(x: f32) -> i32 {
    let size = x.abs().to_bits().cast_signed();
    if x.is_nan() { i32::MAX } else { size * (1 - 2 * i32::from(x < 0.0)) }
}

/// NA if an argument is NA, and NaN if one is NaN. Otherwise `value`, flagged if it is missing.
#[inline(always)]
pub fn check_domain(value: f64, a: f64, b: f64) -> (f64, u32) {
    let is_missing = a.nan() | b.nan();
    let value = if is_missing | value.nan() { f64::NAN } else { value };
    let flags = flag::when(value.nan() & !is_missing, flag::NAN);
    (if a.is_na() | b.is_na() { f64::NA } else { value }, flags)
}
