//! Subsetting, assignment and joining in general. R has already checked the subscripts and turned
//! them into positions.

use extendr_api::prelude::*;
use extendr_ffi::{ALTREP, ALTREP_CLASS, DATAPTR_OR_NULL, INTEGER_ELT, REAL_ELT};
use mxnd_ops::{Operand, index};
use mxnd_runtime::{Array, Index, Placement};
use mxnd_tensor::{Dims, Result};

use crate::call::guard;
use crate::sexp::{SEXP, SEXPTYPE, raw, type_of};
use crate::{altrep, export, import, labels};

/// Up to this many elements of a view are fetched one by one, rather than by flattening it first.
/// For a mapped file, which might not fit in memory, the limit grows with the array's length.
const FEW: usize = 64;

/// Whether `x` is an `a:b` that R has never expanded, and so is known to be evenly spaced.
pub fn is_compact(x: &Robj) -> bool {
    thread_local! {
        // SAFETY: the sequence is protected for the moment, and R never frees a class.
        static CLASS: SEXP = unsafe { ALTREP_CLASS(raw(&eval_string("1:2").expect("a sequence"))) };
    }
    // SAFETY: `x` is protected.
    unsafe {
        ALTREP(raw(x)) != 0
            && ALTREP_CLASS(raw(x)) == CLASS.with(|class| *class)
            && DATAPTR_OR_NULL(raw(x)).is_null()
    }
}

/// Element `i` of the plain integer or double vector `x`, converted from a position from 1 to one
/// from 0. Returns None if it is NA or less than 1.
pub fn position(x: &Robj, integer: bool, i: usize) -> Option<usize> {
    // SAFETY: the caller keeps `i` in range, and the vector is read as its own type.
    let value = unsafe {
        if integer { INTEGER_ELT(raw(x), i as isize).into() } else { REAL_ELT(raw(x), i as isize) }
    };
    (value >= 1.0).then(|| value as usize - 1)
}

/// Plain positions as a range, if they are evenly spaced.
pub fn regular(x: &Robj) -> Option<Index> {
    let (count, integer) = (x.len(), type_of(x) == SEXPTYPE::INTSXP);
    if count == 0 {
        return Some(Index::all(0));
    }
    let start = position(x, integer, 0)?;
    let step = if count == 1 { 1 } else { position(x, integer, 1)? as isize - start as isize };
    let even = is_compact(x)
        || (2..count)
            .all(|i| position(x, integer, i) == start.checked_add_signed(i as isize * step));
    (even && step != 0 && position(x, integer, count - 1).is_some()).then_some(Index::Range {
        start,
        count,
        step,
    })
}

/// One index for each of `dims`, from NULL (everything) or positions counted from 1.
fn indices(subscripts: &List, dims: &[usize], placement: Placement) -> Result<Vec<Index>> {
    let index = |(subscript, &extent): (Robj, &usize)| match altrep::value(&subscript)? {
        Some(positions) => index::list(&positions),
        None if subscript.is_null() => Ok(Index::all(extent)),
        None => regular(&subscript)
            .map_or_else(|| index::list(&import::plain(&subscript, "i", placement)?), Ok),
    };
    subscripts.values().zip(dims).map(index).collect()
}

/// The positions of a plain subscript, if there are at most `most` and none is NA.
fn few_positions(subscript: &Robj, most: usize) -> Option<Vec<usize>> {
    let plain = (1..=most).contains(&subscript.len()) && !subscript.inherits("MXNDArray");
    let integer = type_of(subscript) == SEXPTYPE::INTSXP;
    plain.then(|| (0..subscript.len()).map(|i| position(subscript, integer, i)).collect())?
}

/// A single subscript counts through the whole array.
fn subscripted(array: &Array, subscripts: &List) -> Result<Array> {
    if subscripts.len() == 1 { array.reshaped(&[array.len()]) } else { Ok(array.clone()) }
}

#[extendr]
fn ffi_take(x: Robj, subscripts: List, dim: Robj, names: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let awkward = subscripts.len() == 1 && !array.flattens();
        let most = if array.is_on_file() { FEW.max(array.len() / 256) } else { FEW };
        let few = |subscript| few_positions(subscript, most);
        let result = match subscripts.values().next().filter(|_| awkward).as_ref().and_then(few) {
            Some(positions) => array.elements(&positions)?,
            None => {
                let array = subscripted(&array, &subscripts)?;
                index::take(&array, &indices(&subscripts, array.dims(), array.placement())?)?
            }
        };
        export::shaped(&result, &dim, &names)
    })
}

#[extendr]
fn ffi_put(x: Robj, subscripts: List, value: Robj) -> Robj {
    guard(|| {
        let [whole, value] = import::operands([(&x, "x"), (&value, "value")])?;
        let target = Operand {
            array: subscripted(&whole.array, &subscripts)?,
            plain: false,
            number: None,
            ..whole
        };
        let indices = indices(&subscripts, target.array.dims(), target.array.placement())?;
        let result = index::put(&target, &indices, &value)?.reshaped(&import::dims(&x))?;
        Ok(labels::copy_all(&x, export::vector(result)?))
    })
}

#[extendr]
fn ffi_which(mask: Robj, keep_na: bool) -> Robj {
    guard(|| export::vector(index::which(&import::array(&mask, "x")?, keep_na)?))
}

/// `parts`, with these extents along `axis` (from 0), as an array of `dims`.
#[extendr]
fn ffi_join(parts: List, extents: &[f64], axis: i32, dims: &[f64]) -> Robj {
    guard(|| {
        let parts: Vec<Robj> = parts.values().collect();
        let parts =
            import::all_operands(&parts.iter().map(|part| (part, "...")).collect::<Vec<_>>())?;
        let parts: Vec<_> =
            parts.into_iter().zip(extents).map(|(part, &extent)| (part, extent as usize)).collect();
        let dims: Dims = dims.iter().map(|&extent| extent as usize).collect();
        export::ndarray(index::join(&parts, axis as usize, &dims)?)
    })
}

extendr_module! {
    mod subset;
    fn ffi_take;
    fn ffi_put;
    fn ffi_which;
    fn ffi_join;
}
