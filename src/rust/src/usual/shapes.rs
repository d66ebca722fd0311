//! Transposing, reshaping and joining.

use extendr_api::prelude::*;
use extendr_ffi::{CAR, CDR, PRINTNAME, SET_STRING_ELT, TAG};
use mxnd_ops::{check, index};
use mxnd_runtime::Array;
use mxnd_tensor::{Dims, Error, Kind, MAX_RANK, Result, show_dims};

use super::{Reply, count, is_numbers};
use crate::labels::Label;
use crate::sexp::{self, Attr, R_NilValue, SEXPTYPE, Unowned, copy_extra_attributes, raw, type_of};
use crate::{altrep, args, export, import, labels};

pub fn transpose(x: &Robj) -> Reply {
    if !is_numbers(x) {
        return Ok(None);
    }
    let (array, mut labels) = (import::array(x, "x")?, labels::of(x));
    let view = match *array.dims() {
        [len] if len <= i32::MAX as usize => array.reshaped(&[1, len])?,
        [_, _] => array.permuted(&[1, 0])?,
        _ => {
            let problem = format!("is not a matrix: its dims are {}.", show_dims(array.dims()));
            return Err(Error::about(Kind::Shape, "x", problem));
        }
    };
    labels.resize(2, Label::default());
    labels.reverse();
    // Unlike `aperm()`, R's `t()` drops the names of `dim`.
    labels.iter_mut().for_each(|label| label.dim_name = None);
    let result = labels::move_over(x, export::local(view, true)?, &labels);
    copy_extra_attributes(x, &result);
    Ok(Some(result))
}

/// `x` without its extents of 1, labelled as by R's `drop()`.
pub fn drop(x: &Robj) -> Reply {
    if !is_numbers(x) || sexp::dim(x).is_none_or(|dims| !dims.contains(&1)) {
        return Ok(is_numbers(x).then(|| sexp::Local::of(x)));
    }
    let array = import::array(x, "x")?;
    let dims: Dims = array.dims().iter().copied().filter(|&extent| extent != 1).collect();
    let result = match dims.len() > 1 {
        true => export::local(array.reshaped(&dims)?, true)?,
        false => export::local(array.reshaped(&[array.len()])?, false)?,
    };
    copy_extra_attributes(x, &result);
    Ok(Some(labels::set_dropped(result, array.dims(), labels::of(x))))
}

/// `dim(x) <- value`, for plain extents and an array without names.
pub fn set_dim(x: &Robj, value: &Robj) -> Reply {
    let is_plain = !Attr::Class.is_on(value)
        && !Attr::Names.is_on(value)
        && type_of(value) != SEXPTYPE::LGLSXP;
    let extents = args::numbers(value, MAX_RANK)
        .filter(|own| is_plain && own.iter().all(|&extent| extent <= f64::from(i32::MAX)));
    let dims = extents.and_then(|own| check::dims(&own, "value").ok());
    let fits = |dims: &Dims| !dims.is_empty() && dims.iter().product::<usize>() == x.len();
    let Some(dims) = dims.filter(|dims| fits(dims) && is_numbers(x) && !labels::has_any(x)) else {
        return Ok(None);
    };
    let result = export::local(import::array(x, "x")?.reshaped(&dims)?, true)?;
    copy_extra_attributes(x, &result);
    Ok(Some(result))
}

/// The elements of the list `parts`, if all are numbers without names.
fn plain_parts(parts: &Robj) -> Option<Vec<Unowned>> {
    let is_plain = |part: &Unowned| is_numbers(part) && !part.is_empty() && !labels::has_any(part);
    sexp::elements(parts).map(|part| Some(part).filter(is_plain)).collect()
}

fn join(parts: &[Unowned], extents: &[usize], axis: usize, dims: &[usize]) -> Result<Array> {
    let operands =
        import::all_operands(&parts.iter().map(|part| (&**part, "...")).collect::<Vec<_>>())?;
    index::join(&operands.into_iter().zip(extents.iter().copied()).collect::<Vec<_>>(), axis, dims)
}

/// `c()` of the list `parts`.
pub fn combine(parts: &Robj) -> Reply {
    let Some(parts) = plain_parts(parts).filter(|_| !Attr::Names.is_on(parts)) else {
        return Ok(None);
    };
    let extents: Dims = parts.iter().map(|part| part.len()).collect();
    let result = export::local(join(&parts, &extents, 0, &[extents.iter().sum()])?, false)?;
    altrep::remember_parts(&result, parts.iter().map(|part| import::dims(part)).collect());
    Ok(Some(result))
}

/// `rbind()` or `cbind()` of the list `parts` along dimension `axis`. `exprs` is the call that has
/// their expressions. The parts must be matrices that fit, vectors that fit, or single numbers.
pub fn bind(parts: &Robj, exprs: &Robj, axis: &Robj) -> Reply {
    let Some((parts, axis)) = plain_parts(parts).zip(count(axis, 2)) else { return Ok(None) };
    let (axis, across) = (axis - 1, 2 - axis);
    let shapes: Vec<_> =
        parts.iter().map(|part| sexp::dim(part).filter(|dims| dims.len() == 2)).collect();
    let longest = || parts.iter().map(|part| part.len()).max().unwrap_or(0);
    let span = shapes.iter().flatten().next().map_or_else(longest, |dims| dims[across]);
    let extent = |(part, shape): (&Unowned, &Option<Dims>)| match shape {
        Some(dims) => (dims[across] == span).then_some(dims[axis]),
        None => (part.len() == span || part.len() == 1).then_some(1),
    };
    let Some(extents) = parts.iter().zip(&shapes).map(extent).collect::<Option<Dims>>() else {
        return Ok(None);
    };
    let mut dims = [span; 2];
    dims[axis] = extents.iter().sum();
    if dims.iter().any(|&extent| extent > i32::MAX as usize) {
        return Ok(None);
    }
    let result = export::local(join(&parts, &extents, axis, &dims)?, true)?;
    // A vector is named after its argument's name, or else after the variable that it is.
    let (mut names, mut start) = (None, 0);
    // SAFETY: `exprs` is a call with a cell for each part, and protects its symbols.
    unsafe {
        let mut cell = raw(exprs);
        for (shape, extent) in shapes.iter().zip(extents) {
            cell = CDR(cell);
            let name = Unowned::new(if TAG(cell) == R_NilValue { CAR(cell) } else { TAG(cell) });
            if shape.is_none() && type_of(&name) == SEXPTYPE::SYMSXP {
                let names: &Robj =
                    names.get_or_insert_with(|| Robj::from(Strings::new(dims[axis])));
                SET_STRING_ELT(raw(names), start as isize, PRINTNAME(raw(&name)));
            }
            start += extent;
        }
    }
    if let Some(names) = names {
        let mut dimnames = [Robj::from(()), Robj::from(())];
        dimnames[axis] = names;
        Attr::Dimnames.set(&result, &List::from_values(dimnames).into());
    }
    Ok(Some(result))
}
