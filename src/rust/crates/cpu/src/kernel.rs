//! Kernels: the loops that apply one op to a tile. Each row of the op table (an op for one lane) is
//! compiled into a loop once for each instruction set.

use std::marker::PhantomData;

use mxnd_tensor::scalar::{Mode, ScalarFn, Visitor};
use mxnd_tensor::{Lane, Op, flag};

use crate::simd::{Level, Simd};

/// Computes `len` results from up to three arguments and gives the flags raised.
///
/// # Safety
/// Each argument that the row takes must hold `len` aligned values of its lane, and `out` must
/// have room for as many results and overlap none of them.
pub type Kernel = unsafe fn(args: &[*const u8; 3], out: *mut u8, len: usize) -> u32;

/// The loop `out[i] = op(args[0][i], ...)`.
pub fn mapping(op: Op, lane: Lane, simd: Simd) -> Kernel {
    op.visit(lane, Select::<false>(simd)).flatten().expect("a row of the op table")
}

/// The loop `out[i] = op(out[i], args[1][i])`.
pub fn accumulating(op: Op, lane: Lane, simd: Simd) -> Kernel {
    op.visit(lane, Select::<true>(simd)).flatten().expect("a row that accumulates")
}

/// The number of rows of values that a [`stacking`] loop takes at once.
pub const STACK: usize = 4;
pub type Stacker = unsafe fn(Simd, rows: [*const u8; STACK], out: *mut u8, len: usize) -> u32;

/// Like [`accumulating`], but combines [`STACK`] rows of values into `out` in order, with only one
/// load and one store of each `out[i]`.
pub fn stacking(op: Op, lane: Lane) -> Stacker {
    op.visit(lane, Stacking).flatten().expect("a row that accumulates")
}

struct Stacking;

struct Stack<F>([*const u8; STACK], *mut u8, usize, PhantomData<F>);

impl<F: ScalarFn> Loop for Stack<F> {
    #[inline(always)]
    fn run<M: Mode>(self) -> u32 {
        let (Stack(rows, out, len, _), mut flags) = (self, 0);
        for i in 0..len {
            // SAFETY: a kernel's duties. A row that accumulates gives the type that it takes.
            unsafe {
                let mut total = *out.cast::<F::A>().add(i);
                for row in rows {
                    let (next, raised) =
                        F::call::<M>(total, *row.cast::<F::B>().add(i), Default::default());
                    total = std::mem::transmute_copy(&next);
                    flags |= raised;
                }
                out.cast::<F::A>().add(i).write(total);
            }
        }
        flags
    }
}

impl Visitor for Stacking {
    type Output = Option<Stacker>;

    fn visit<F: ScalarFn>(self) -> Option<Stacker> {
        if const { !F::OP.accumulates() } {
            return None;
        }
        Some(|simd, rows, out, len| compiled(simd, Stack::<F>(rows, out, len, PhantomData)))
    }
}

/// The loop `out[i] = op(out[i - 1], args[1][i])`, which starts from the one value at `args[0]`.
pub fn scanning(op: Op, lane: Lane) -> Kernel {
    op.visit(lane, Sequential).flatten().expect("a row that accumulates")
}

struct Sequential;

impl Visitor for Sequential {
    type Output = Option<Kernel>;

    fn visit<F: ScalarFn>(self) -> Option<Kernel> {
        if const { !F::OP.accumulates() } {
            return None;
        }
        Some(|&[first, values, _], out, len| {
            let mut flags = 0;
            // SAFETY: a kernel's duties. A row that accumulates gives the type that it takes.
            unsafe {
                let mut total = *first.cast::<F::A>();
                for i in 0..len {
                    let value = *values.cast::<F::B>().add(i);
                    let (next, raised) =
                        F::call::<Pass<false, false>>(total, value, Default::default());
                    out.cast::<F::Out>().add(i).write(next);
                    total = std::mem::transmute_copy(&next);
                    flags |= raised;
                }
            }
            flags
        })
    }
}

struct Select<const IN_PLACE: bool>(Simd);

impl<const IN_PLACE: bool> Visitor for Select<IN_PLACE> {
    type Output = Option<Kernel>;

    fn visit<F: ScalarFn>(self) -> Option<Kernel> {
        if const { IN_PLACE && !F::OP.accumulates() } {
            return None;
        }
        Some(match self.0.0 {
            Level::Baseline => run::<F, IN_PLACE, { cfg!(target_arch = "aarch64") }>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => run_avx2::<F, IN_PLACE>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => run_avx512::<F, IN_PLACE>,
        })
    }
}

/// A loop, other than a [`Kernel`], that [`compiled`] compiles once for each instruction set.
pub trait Loop {
    /// Gives the flags raised.
    fn run<M: Mode>(self) -> u32;
}

#[inline(always)]
pub fn compiled(simd: Simd, work: impl Loop) -> u32 {
    match simd.0 {
        Level::Baseline => work.run::<Pass<{ cfg!(target_arch = "aarch64") }, false>>(),
        // SAFETY: a `Simd` proves that the machine has its instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { loop_avx2(work) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { loop_avx512(work) },
    }
}

macro_rules! with_features {
    ($name:ident, $other:ident, $features:literal) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = $features)]
        fn $other(work: impl Loop) -> u32 {
            work.run::<Pass<true, false>>()
        }

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = $features)]
        unsafe fn $name<F: ScalarFn, const IN_PLACE: bool>(
            args: &[*const u8; 3],
            out: *mut u8,
            len: usize,
        ) -> u32 {
            // SAFETY: the caller's duties are those of `run`.
            unsafe { run::<F, IN_PLACE, true>(args, out, len) }
        }
    };
}

with_features!(run_avx2, loop_avx2, "avx2,fma");
with_features!(run_avx512, loop_avx512, "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl");

struct Pass<const FMA: bool, const CAREFUL: bool>;

impl<const FMA: bool, const CAREFUL: bool> Mode for Pass<FMA, CAREFUL> {
    const FMA: bool = FMA;
    const CAREFUL: bool = CAREFUL;
}

#[inline(always)]
unsafe fn run<F: ScalarFn, const IN_PLACE: bool, const FMA: bool>(
    args: &[*const u8; 3],
    out: *mut u8,
    len: usize,
) -> u32 {
    // SAFETY: the caller's duties are those of `pass`, and a pass leaves its arguments intact.
    unsafe {
        let flags = pass::<F, Pass<FMA, false>, IN_PLACE>(args, out, len);
        if const { F::OP.retries() } && flags & flag::RETRY != 0 {
            return pass::<F, Pass<FMA, true>, IN_PLACE>(args, out, len) & !flag::RETRY;
        }
        flags
    }
}

/// # Safety
/// As for a [`Kernel`].
#[inline(always)]
pub unsafe fn pass<F: ScalarFn, M: Mode, const IN_PLACE: bool>(
    &[a, b, c]: &[*const u8; 3],
    out: *mut u8,
    len: usize,
) -> u32 {
    let a = if IN_PLACE { out.cast_const() } else { a };
    let mut flags = 0;
    for i in 0..len {
        // SAFETY: `i < len`, and only the arguments that the row takes are read.
        unsafe {
            let b = if F::ARITY > 1 { *b.cast::<F::B>().add(i) } else { Default::default() };
            let c = if F::ARITY > 2 { *c.cast::<F::C>().add(i) } else { Default::default() };
            let (value, raised) = F::call::<M>(*a.cast::<F::A>().add(i), b, c);
            out.cast::<F::Out>().add(i).write(value);
            flags |= raised;
        }
    }
    flags
}
