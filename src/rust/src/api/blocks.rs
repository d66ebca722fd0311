//! The building blocks from which R composes base R's functions. They trust their arguments, and
//! their results have dims but no names.

use extendr_api::prelude::*;
use mxnd_ops::reduce::{self, Reduction};
use mxnd_ops::{Term, elementwise, index, lines, recycled};
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Op, Order, Result};

use crate::call::guard;
use crate::sexp::{Attr, SEXPTYPE, type_of};
use crate::{args, export, import, labels};

/// `array` as an NDArray, which has a `dim` only if `x` has one.
fn like(x: &Robj, array: Array) -> Result<Robj> {
    if Attr::Dim.is_on(x) { export::ndarray(array) } else { export::vector(array) }
}

/// Checks `along` against the dims of `x`.
#[extendr]
fn ffi_axes(x: Robj, along: Robj) -> Robj {
    guard(|| {
        let along = match type_of(&along) {
            SEXPTYPE::STRSXP => labels::numbers_of(&along, &x)?.into(),
            _ => along.clone(),
        };
        let axes = args::axes(&along, "along", import::array(&x, "x")?.dims())?;
        Ok(axes.iter().map(|&axis| axis as i32 + 1).collect::<Vec<_>>())
    })
}

/// Reduces `axes`, counted from 1, to extent 1. The result has the type of the totals.
#[extendr]
fn ffi_reduce(x: Robj, name: &str, axes: &[i32], na_rm: Robj) -> Robj {
    guard(|| {
        let (array, reduction) =
            (import::array(&x, "x")?, Reduction::from_name(name).expect("a reduction"));
        let marked: Vec<_> =
            (1..=array.dims().len() as i32).map(|axis| axes.contains(&axis)).collect();
        like(&x, reduce::reduce(&array, reduction, &marked, args::flag(&na_rm, "na.rm")?)?)
    })
}

#[extendr]
fn ffi_accumulate(x: Robj, name: &str, axis: i32) -> Robj {
    guard(|| {
        let reduction = Reduction::from_name(name).expect("a reduction");
        like(&x, reduce::accumulate(&import::array(&x, "x")?, reduction, axis as usize - 1)?)
    })
}

/// R's positions that sort `x` along its first dimension, or if `whole`, all of it as a 1-d array.
#[extendr]
fn ffi_order(x: Robj, whole: bool, decreasing: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let lines = if whole { array.reshaped(&[array.len()])? } else { array };
        let order = lines::order(&lines, args::flag(&decreasing, "decreasing")?)?;
        export::ndarray(index::from_one(&order, lines.dims()[0])?)
    })
}

#[extendr]
fn ffi_round(x: Robj, digits: i32, significant: bool) -> Robj {
    guard(|| {
        let value = elementwise::round_digits(&import::array(&x, "x")?, digits, significant)?;
        Ok(labels::copy_all(&x, export::vector(value)?))
    })
}

/// `flip` says which of the two matrices to transpose first.
#[extendr]
fn ffi_matmul(x: Robj, y: Robj, flip: &[Rbool]) -> Robj {
    guard(|| {
        let mut sides = import::operands([(&x, "x"), (&y, "y")])?;
        for (side, _) in sides.iter_mut().zip(flip).filter(|(_, flip)| flip.is_true()) {
            side.array = side.array.permuted(&[1, 0])?;
        }
        export::ndarray(lines::matmul(&sides[0], &sides[1])?)
    })
}

/// For each row of the matrix `x`, the number of values that are neither NA nor `missing`.
#[extendr]
fn ffi_row_counts(x: Robj, missing: Robj, dimnames: Robj) -> Robj {
    guard(|| {
        let [x, missing] = import::operands([(&x, "x"), (&missing, "missing")])?;
        let present = match missing.number.is_some_and(f64::is_nan) {
            true => Term::from(&x.array).test(Op::IsNa).test(Op::Not).get()?,
            false => elementwise::binary("!=", &x, &missing)?,
        };
        let counts = Term::from(&present).reduce(Reduction::Sum, &[1], true);
        let counts = export::ndarray(counts.then(|all| all.cast_exact(DType::I32)).flat().get()?)?;
        Attr::Dimnames.set(&counts, &dimnames);
        Ok(counts)
    })
}

/// A lazy cast to a type that computes natively.
#[extendr]
fn ffi_cast(x: Robj, dtype: &str) -> Robj {
    guard(|| like(&x, import::array(&x, "x")?.cast(DType::from_name(dtype).expect("a dtype"))?))
}

#[extendr]
fn ffi_shape(x: Robj, dim: Robj, names: Robj) -> Robj {
    guard(|| export::shaped(&import::array(&x, "x")?, &dim, &names))
}

/// `x`, seen as dims `from`, with its extents of 1 repeated to fill `to`; as a vector.
#[extendr]
fn ffi_stretch(x: Robj, from: &[f64], to: &[f64]) -> Robj {
    guard(|| {
        let [from, to] =
            [from, to].map(|dims| dims.iter().map(|&extent| extent as usize).collect::<Dims>());
        let view = import::array(&x, "x")?.reshaped(&from)?.stretched(&to)?;
        export::vector(view.reshaped(&[view.len()])?)
    })
}

/// `x`, which is not empty, repeated or cut short to fill an array of `dims`.
#[extendr]
fn ffi_recycle(x: Robj, dims: Robj) -> Robj {
    guard(|| {
        let dims = args::shape(&dims)?;
        export::ndarray(recycled(&import::array(&x, "x")?, &dims)?.stretched(&dims)?)
    })
}

/// The int32 numbers from 1 of the rows or else the `columns` of a matrix of `dims`, as a matrix with
/// the other extent 1. They are in the context of `x`, and take no memory.
#[extendr]
fn ffi_numbers(x: Robj, dims: &[i32], columns: bool) -> Robj {
    guard(|| {
        let (axis, placement) = (usize::from(columns), import::array(&x, "x")?.placement());
        let mut own = [1, 1];
        own[axis] = dims[axis] as usize;
        let numbers = index::from_one(&Array::positions(own[axis], placement), own[axis])?;
        export::ndarray(numbers.reshaped(&own)?)
    })
}

/// Base R's `embed()` of a matrix, for a `width` within its rows.
#[extendr]
fn ffi_embed(x: Robj, width: f64) -> Robj {
    guard(|| {
        let (x, width) = (import::array(&x, "x")?, width as usize);
        let lags = Term::from(x.windows(0, width)).reversed(1).then(|all| all.permuted(&[0, 2, 1]));
        let lags = lags.then(|all| all.contiguous(Order::Column));
        export::ndarray(lags.reshaped(&[x.dims()[0] - width + 1, width * x.dims()[1]]).get()?)
    })
}

extendr_module! {
    mod blocks;
    fn ffi_axes;
    fn ffi_reduce;
    fn ffi_accumulate;
    fn ffi_order;
    fn ffi_matmul;
    fn ffi_row_counts;
    fn ffi_cast;
    fn ffi_shape;
    fn ffi_stretch;
    fn ffi_recycle;
    fn ffi_numbers;
    fn ffi_embed;
    fn ffi_round;
}
