//! Floats and integers with R's NA. Nothing here branches, so loops over it vectorise.

use std::ops::{Add, Div, Mul, Neg, Sub};

use half::{bf16, f16};

use super::{Element, Mode, flag};

/// R marks NA by this payload in a NaN. The narrower floats carry as much of it as fits.
const PAYLOAD: u32 = 1954;
const F16_NA: u16 = 0x7FA2;
const BF16_NA: u16 = 0x7FE2;

pub trait Real:
    Element
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const NA: Self;
    /// Stored bits of the significand.
    const FRACTION: u32;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn nan(self) -> bool;
    /// Whether this is NA, as opposed to any other NaN.
    fn is_na(self) -> bool;
    fn magnitude(self) -> Self;
    fn with_sign(self, sign: Self) -> Self;
    fn down(self) -> Self;
    fn root(self) -> Self;
    /// `self * b + c`, rounded once.
    fn fma(self, b: Self, c: Self) -> Self;
    /// C's `fmod`.
    fn fmod(self, b: Self) -> Self;
    /// `2^self`, for a whole `self` that gives a normal number.
    fn two_to(self) -> Self;
    /// `(m, k)` with `self = m * 2^k` and `m` in `[sqrt(1/2), sqrt(2))`, for a positive normal.
    fn split_near_one(self) -> (Self, Self);

    /// `self * b + c`, rounded once where that is fast.
    #[inline(always)]
    fn mad<M: Mode>(self, b: Self, c: Self) -> Self {
        if M::FMA { self.fma(b, c) } else { self * b + c }
    }

    /// The polynomial with these coefficients, highest power first.
    #[inline(always)]
    fn poly<M: Mode>(self, coefficients: &[Self]) -> Self {
        let mut sum = coefficients[0];
        for &coefficient in &coefficients[1..] {
            sum = sum.mad::<M>(self, coefficient);
        }
        sum
    }

    /// Adding this leaves a small number's nearest integer in the low bits of the sum.
    #[inline(always)]
    fn shifter() -> Self {
        Self::of(1.5 * (1u64 << Self::FRACTION) as f64)
    }
}

macro_rules! real {
    ($type:ident, $bits:ty, $signed:ty, na if $mask:expr) => {
        impl Real for $type {
            const NA: Self = <$type>::from_bits(<$type>::NAN.to_bits() | PAYLOAD as $bits);
            const FRACTION: u32 = <$type>::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn nan(self) -> bool {
                self.is_nan()
            }

            #[inline(always)]
            fn is_na(self) -> bool {
                self.is_nan() & (self.to_bits() & $mask == PAYLOAD as $bits)
            }

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn with_sign(self, sign: Self) -> Self {
                self.copysign(sign)
            }

            #[inline(always)]
            fn down(self) -> Self {
                self.floor()
            }

            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn fma(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }

            #[inline(always)]
            fn fmod(self, b: Self) -> Self {
                self % b
            }

            #[inline(always)]
            fn two_to(self) -> Self {
                let biased = self + (Self::shifter() + (Self::MAX_EXP - 1) as Self);
                Self::from_bits(biased.to_bits() << Self::FRACTION)
            }

            #[inline(always)]
            fn split_near_one(self) -> (Self, Self) {
                let low = std::$type::consts::FRAC_1_SQRT_2.to_bits();
                let k = (self.to_bits().wrapping_sub(low) as $signed >> Self::FRACTION) as $bits;
                let m = Self::from_bits(self.to_bits().wrapping_sub(k << Self::FRACTION));
                let shifted = Self::from_bits(Self::shifter().to_bits().wrapping_add(k));
                (m, shifted - Self::shifter())
            }
        }
    };
}

real!(f32, u32, i32, na if 0x003F_FFFF);
real!(f64, u64, i64, na if 0xFFFF_FFFF);

pub trait Int: Element + Ord {
    const NA: Self;

    fn plus(self, b: Self) -> (Self, u32);
    fn minus(self, b: Self) -> (Self, u32);
    fn times(self, b: Self) -> (Self, u32);
    /// R's `%/%` and `%%`.
    fn div_mod(self, b: Self) -> (Self, Self);

    #[inline(always)]
    fn is_na(self) -> bool {
        self == Self::NA
    }

    /// The outcome of arithmetic on `self` and `b` that gave `value`, perhaps by wrapping.
    #[inline(always)]
    fn checked(self, b: Self, value: Self, wrapped: bool) -> (Self, u32) {
        let missing = self.is_na() | b.is_na();
        let overflow = !missing & (wrapped | value.is_na());
        (if missing | overflow { Self::NA } else { value }, flag::when(overflow, flag::OVERFLOW))
    }
}

macro_rules! int {
    ($type:ty, $wide:ty, $divide:expr) => {
        impl Int for $type {
            const NA: Self = Self::MIN;

            #[inline(always)]
            fn plus(self, b: Self) -> (Self, u32) {
                let sum = self.wrapping_add(b);
                self.checked(b, sum, (self ^ sum) & (b ^ sum) < 0)
            }

            #[inline(always)]
            fn minus(self, b: Self) -> (Self, u32) {
                self.plus(b.wrapping_neg())
            }

            #[inline(always)]
            fn times(self, b: Self) -> (Self, u32) {
                let product = <$wide>::from(self) * <$wide>::from(b);
                self.checked(b, product as Self, <$wide>::from(product as Self) != product)
            }

            #[inline(always)]
            fn div_mod(self, b: Self) -> (Self, Self) {
                let missing = self.is_na() | b.is_na() | (b == 0);
                let (a, b) = if missing { (0, 1) } else { (self, b) };
                let quotient: Self = $divide(a, b);
                let rest = a - quotient * b;
                let over = Self::from((rest != 0) & (rest ^ b < 0));
                if missing { (Self::NA, Self::NA) } else { (quotient - over, rest + over * b) }
            }
        }
    };
}

// Doubles divide 32-bit integers exactly enough to truncate, and they do it in vectors.
int!(i32, i64, |a, b| truncate_i32(f64::from(a) / f64::from(b)).0);
int!(i64, i128, |a, b| a / b);

#[inline(always)]
pub fn narrow(x: f64) -> f32 {
    if x.is_na() { f32::NA } else { x as f32 }
}

#[inline(always)]
pub fn widen(x: f32) -> f64 {
    f64::from_bits(if x.is_na() { f64::NA.to_bits() } else { f64::from(x).to_bits() })
}

/// Undoes the shift that the hardware's widening gives the payload of a float32 NA.
#[inline(always)]
pub fn recover_na(x: f64) -> f64 {
    if (x as f32).is_na() { f64::NA } else { x }
}

macro_rules! truncate {
    ($name:ident, $type:ty) => {
        /// R's `as.integer`: toward zero, and NA outside the range.
        #[inline(always)]
        pub fn $name(x: f64) -> ($type, u32) {
            let fits = x.abs() < -(<$type>::MIN as f64);
            let safe = if fits { x } else { <$type>::MIN as f64 };
            // SAFETY: `safe` is finite and within the type's range.
            let value = unsafe { safe.to_int_unchecked() };
            (value, flag::when(!fits & !x.is_nan(), flag::RANGE))
        }
    };
}

truncate!(truncate_i32, i32);
truncate!(truncate_i64, i64);

#[inline(always)]
pub fn shorten(x: i64) -> (i32, u32) {
    let fits = x.unsigned_abs() <= i32::MAX as u64;
    (if fits { x as i32 } else { i32::NA }, flag::when(!fits & !x.is_na(), flag::RANGE))
}

#[inline(always)]
pub fn lengthen(x: i32) -> i64 {
    if x.is_na() { i64::NA } else { x.into() }
}

#[inline(always)]
pub fn truncate_u64(x: f64) -> (i64, u32) {
    let outside = (x <= -1.0) | (x >= u64::MAX as f64);
    let flags = flag::when(outside, flag::RANGE) | flag::when(x.is_nan(), flag::LOST_NA);
    ((x as u64).cast_signed(), flags)
}

#[inline(always)]
pub fn bounded<T: Int>(x: T, low: T, high: T) -> (T, u32) {
    let fault = if x.is_na() { flag::LOST_NA } else { flag::RANGE };
    (x, flag::when((x < low) | (x > high), fault))
}

/// Flags a magnitude that has more significant bits than a double.
#[inline(always)]
pub fn inexact(magnitude: u64) -> u32 {
    flag::when(magnitude.leading_zeros() + magnitude.trailing_zeros() < 11, flag::INEXACT)
}

/// Narrows toward zero and sets the last bit if anything was lost, so that rounding the result
/// again gives what rounding `x` once would.
#[inline(always)]
pub fn round_to_odd(x: f64) -> f32 {
    let near = narrow(x);
    if x.is_nan() | (f64::from(near) == x) {
        return near;
    }
    f32::from_bits((near.to_bits() - u32::from(f64::from(near).abs() > x.abs())) | 1)
}

#[inline(always)]
pub fn from_f16(bits: u16) -> f32 {
    if bits & 0x7FFF == F16_NA { f32::NA } else { f16::from_bits(bits).to_f32_const() }
}

#[inline(always)]
pub fn from_bf16(bits: u16) -> f32 {
    if bits & 0x7FFF == BF16_NA { f32::NA } else { bf16::from_bits(bits).to_f32() }
}

#[inline(always)]
pub fn overflowed(was_finite: bool, is_infinite: bool) -> u32 {
    flag::when(was_finite & is_infinite, flag::INFINITE)
}

/// The `bits` that `x` has as a 16-bit float, flagged if they have become those of `infinity`.
#[inline(always)]
pub fn half(x: f32, bits: u16, infinity: u16) -> (u16, u32) {
    (bits, overflowed(x.is_finite(), bits & 0x7FFF == infinity))
}

#[inline(always)]
pub fn to_f16(x: f32) -> u16 {
    if x.is_na() { F16_NA } else { f16::from_f32_const(x).to_bits() }
}

#[inline(always)]
pub fn to_bf16(x: f32) -> u16 {
    if x.is_na() { BF16_NA } else { bf16::from_f32(x).to_bits() }
}
