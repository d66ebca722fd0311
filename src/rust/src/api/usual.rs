//! The usual forms of subscripts and products, each in one call from R.
//!
//! On a small array, working a call out in R takes many times as long as the work. These give NULL
//! for anything unusual, such as names, a negative subscript or an error, and R then does that.

use extendr_api::prelude::*;
use mxnd_runtime::{Array, Index};
use mxnd_ops::{Operand, index, lines};
use mxnd_tensor::{Dims, Result};

use super::subset::{position, regular};
use crate::call::guard;
use crate::sexp::{self, Attr, CLASS, SEXPTYPE, inherits, type_of};
use crate::{altrep, export, import, labels};

/// Runs the body of one of these, which gives None to leave the call to R.
fn usual(work: impl FnOnce() -> Result<Option<Robj>>) -> Robj {
    guard(|| Ok(work()?.unwrap_or_default()))
}

fn has_labels(x: &Robj) -> bool {
    Attr::Dimnames.is_on(x) || Attr::Names.is_on(x) || sexp::has_named_dims(x)
}

/// Whether `x` is an NDArray or plain numbers, and has some.
fn is_numbers(x: &Robj) -> bool {
    matches!(type_of(x), SEXPTYPE::REALSXP | SEXPTYPE::INTSXP | SEXPTYPE::LGLSXP)
        && (!Attr::Class.is_on(x) || inherits(x, CLASS))
        && !x.is_empty()
}

/// R passes an empty subscript as the call `everything()`.
fn is_empty_subscript(call: &Robj) -> bool {
    // SAFETY: the call is protected, and symbols are never collected.
    unsafe { extendr_ffi::CAR(sexp::raw(call)) == extendr_ffi::Rf_install(c"everything".as_ptr()) }
}

/// The index for an empty subscript, or for plain positions that are
/// evenly spaced and within `extent`.
fn range(subscript: &Robj, extent: usize) -> Option<Index> {
    match type_of(subscript) {
        SEXPTYPE::LANGSXP if is_empty_subscript(subscript) => return Some(Index::all(extent)),
        SEXPTYPE::INTSXP | SEXPTYPE::REALSXP => {}
        _ => return None,
    }
    if Attr::Class.is_on(subscript) || Attr::Dim.is_on(subscript) || subscript.is_empty() {
        return None;
    }
    let integer = type_of(subscript) == SEXPTYPE::INTSXP;
    let within = |i| position(subscript, integer, i).is_some_and(|at| at < extent);
    (within(0) && within(subscript.len() - 1)).then(|| regular(subscript))?
}

/// `array` as the subscripts see it, and a range for each of them. A single one counts through the
/// whole array.
fn ranges(array: Array, subscripts: &List) -> Result<Option<(Array, Vec<Index>)>> {
    let dims =
        if subscripts.len() == 1 { Dims::from_elem(array.len(), 1) } else { array.dims().into() };
    let ranges =
        subscripts.values().zip(&dims).map(|(subscript, &extent)| range(&subscript, extent));
    match ranges.collect::<Option<Vec<_>>>().filter(|_| subscripts.len() == dims.len()) {
        Some(ranges) if dims[..] == *array.dims() || array.flattens() => {
            Ok(Some((array.reshaped(&dims)?, ranges)))
        }
        _ => Ok(None),
    }
}

/// `x[...]`, with `drop = TRUE`.
#[extendr]
fn ffi_usual_take(x: Robj, subscripts: List) -> Robj {
    usual(|| {
        let Some(array) = altrep::value(&x)?.filter(|_| !has_labels(&x)) else { return Ok(None) };
        // A 1-d array stays one.
        let lone = array.dims().len() == 1 && Attr::Dim.is_on(&x);
        let Some((array, ranges)) = ranges(array, &subscripts)? else { return Ok(None) };
        let dims: Dims = ranges.iter().map(Index::count).filter(|&count| count != 1).collect();
        let part = array.take(&ranges)?;
        match dims.len() > 1 || (lone && dims.len() == 1) {
            true => export::ndarray(part.reshaped(&dims)?),
            false => export::vector(part.reshaped(&[part.len()])?),
        }
        .map(Some)
    })
}

/// `x[[...]]`.
#[extendr]
fn ffi_usual_element(x: Robj, subscripts: List) -> Robj {
    usual(|| {
        let Some(array) = altrep::value(&x)? else { return Ok(None) };
        let whole = [array.len()];
        let dims = if subscripts.len() == 1 { &whole } else { array.dims() };
        let (mut offset, mut stride) = (0, 1);
        for (subscript, &extent) in subscripts.values().zip(dims) {
            let given = type_of(&subscript) != SEXPTYPE::LANGSXP;
            let Some(Index::Range { start, count: 1, .. }) =
                range(&subscript, extent).filter(|_| given)
            else {
                return Ok(None);
            };
            (offset, stride) = (offset + start * stride, stride * extent);
        }
        (subscripts.len() == dims.len()).then(|| export::plain(&array.element(offset)?)).transpose()
    })
}

/// `x[...] <- value`, for a value that is single or that exactly fills the place.
#[extendr]
fn ffi_usual_put(x: Robj, subscripts: List, value: Robj) -> Robj {
    usual(|| {
        if !altrep::is_ndarray(&x) || !is_numbers(&value) {
            return Ok(None);
        }
        let [whole, values] = import::operands([(&x, "x"), (&value, "value")])?;
        let Some((array, ranges)) = ranges(whole.array.clone(), &subscripts)? else {
            return Ok(None);
        };
        if value.len() != 1 && value.len() != ranges.iter().map(Index::count).product::<usize>() {
            return Ok(None);
        }
        let result = index::put(&Operand { array, ..whole }, &ranges, &values)?;
        Ok(Some(labels::copy_all(&x, export::vector(result.reshaped(&import::dims(&x))?)?)))
    })
}

/// The product of `x` and `y`, which `flip` says whether to transpose first, if neither has dimnames.
/// A vector is taken for a row on the left and a column on the right, if that conforms.
#[extendr]
fn ffi_usual_product(x: Robj, y: Robj, flip: &[Rbool]) -> Robj {
    usual(|| {
        let is_plain = |side: &Robj| is_numbers(side) && !Attr::Dimnames.is_on(side);
        if !is_plain(&x) || !is_plain(&y) {
            return Ok(None);
        }
        let mut sides = import::operands([(&x, "x"), (&y, "y")])?;
        for (k, side) in sides.iter_mut().enumerate() {
            let len = side.array.len();
            side.array = match side.array.dims().len() {
                2 if flip[k].is_true() => side.array.permuted(&[1, 0])?,
                2 => continue,
                // `tcrossprod()` has other rules for vectors.
                1 if !flip[1].is_true() && len > 1 => {
                    side.array.reshaped(&[[1, len], [len, 1]][k])?
                }
                _ => return Ok(None),
            };
        }
        let conform = sides[0].array.dims()[1] == sides[1].array.dims()[0];
        conform.then(|| export::ndarray(lines::matmul(&sides[0], &sides[1])?)).transpose()
    })
}

extendr_module! {
    mod usual;
    fn ffi_usual_take;
    fn ffi_usual_element;
    fn ffi_usual_put;
    fn ffi_usual_product;
}
