//! Scalar ops: the table, and the functions that its rows call.

mod arith;
mod declare;
mod draws;
mod evaluate;
mod exp;
mod formula;
mod normal;
mod number;
mod philox;
mod saddle;
mod slopes;
mod special;
mod table;
mod tails;
mod trig;

pub use declare::{Element, Mode, Row, ScalarFn, Visitor};
pub use exp::{Exponential, exp};
pub use formula::Formula;
pub use number::{Int, Real, narrow, widen};
pub use table::Op;

/// What an op can report besides its value. `kernels/scalar.cuh` repeats these numbers.
pub mod flag {
    /// Integer arithmetic overflowed to NA.
    pub const OVERFLOW: u32 = 1;
    /// A function turned a number into NaN.
    pub const NAN: u32 = 2;
    /// A cast met a value that the new type cannot hold.
    pub const RANGE: u32 = 4;
    /// A cast met NA, which the new type cannot hold.
    pub const LOST_NA: u32 = 8;
    /// A 64-bit integer has no equal among doubles.
    pub const INEXACT: u32 = 16;
    /// A cast made a finite number infinite.
    pub const INFINITE: u32 = 32;
    /// A discrete density was asked for at a fraction.
    pub const FRACTION: u32 = 64;
    /// `lchoose()` had to round its `k`.
    pub const ROUNDED: u32 = 128;
    /// The bits that a step can raise in place of its own flags; see [`crate::Step::tag`].
    pub const TAGS: std::ops::Range<u8> = 8..30;
    /// The flags above, without the tags.
    pub const UNTAGGED: u32 = (1 << TAGS.start) - 1;
    /// The flags and the tags take this many bits. `kernels/fused.cu` repeats the number.
    pub const COUNT: usize = TAGS.end as usize;
    /// CPU only: the work stopped early for Ctrl-C, so its output is not whole.
    pub const INTERRUPTED: u32 = 1 << 30;
    /// CPU only: the vector code cannot take this argument, so the tile must run again in careful
    /// mode.
    pub const RETRY: u32 = 1 << 31;

    #[inline(always)]
    pub fn when(condition: bool, flag: u32) -> u32 {
        if condition { flag } else { 0 }
    }
}
