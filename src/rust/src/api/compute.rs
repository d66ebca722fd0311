//! Operators and reductions.

use extendr_api::prelude::*;
use mxnd_runtime::{Array, Handle};
use mxnd_ops::reduce::{Reduction, reduce_all};
use mxnd_ops::{align, elementwise};
use mxnd_tensor::{DType, Result};

use crate::call::guard;
use crate::export::RType;
use crate::sexp::{Attr, CLASS, SEXPTYPE, copy_extra_attributes, inherits, type_of};
use crate::warnings::warn;
use crate::{altrep, args, export, import, labels};

/// Whether base R must do an operator's work: for complex numbers, for comparing text, or for a
/// class with operators of its own.
fn is_for_base(name: &str, x: &Robj) -> bool {
    match type_of(x) {
        SEXPTYPE::CPLXSXP => return true,
        SEXPTYPE::STRSXP if name.ends_with(['=', '<', '>']) => return true,
        _ => {}
    }
    Attr::Class.is_on(x) && ![CLASS, c"integer64", c"factor"].iter().any(|class| inherits(x, class))
}

#[extendr]
fn ffi_binary(name: &str, e1: Robj, e2: Robj) -> Robj {
    // An empty list sends R down its slow path.
    if is_for_base(name, &e1) || is_for_base(name, &e2) {
        return List::new(0).into();
    }
    guard(|| {
        let [a, b] = import::operands([(&e1, "e1"), (&e2, "e2")])?;
        if a.shaped && b.shaped && a.array.dims() != b.array.dims() {
            labels::check_pairs(&e1, &e2)?;
        }
        let aligned = align(a, b)?;
        let [a, b] = &aligned.operands;
        let value = elementwise::binary(name, a, b)?;
        if aligned.ragged {
            warn("longer object length is not a multiple of shorter object length");
        }
        let (arithmetic, len) = (value.dtype() != DType::Bool, value.len());
        let result = export::of_handle(
            Handle::new(value.for_r()?),
            aligned.shaped.then_some(&aligned.dims),
        )?;
        for x in [&e2, &e1].into_iter().filter(|x| arithmetic && x.len() == len) {
            copy_extra_attributes(x, &result);
        }
        // For an empty result, R's arithmetic takes the names of the first operand even if it has none.
        let second = if arithmetic && len == 0 && !aligned.shaped { &e1 } else { &e2 };
        Ok(labels::inherit(result, [&e1, second]))
    })
}

#[extendr]
fn ffi_unary(name: &str, x: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?;
        let value = elementwise::unary(name, &array)?;
        // As in R, other attributes go when a value turns logical or stops being so under a sign.
        let changes = (array.dtype() == DType::Bool) != (value.dtype() == DType::Bool);
        let bare = name.starts_with("is.") || (changes && name.len() == 1);
        Ok(if bare { labels::copy } else { labels::copy_all }(&x, export::vector(value)?))
    })
}

#[extendr]
fn ffi_round(x: Robj, digits: i32, significant: bool) -> Robj {
    guard(|| {
        let value = elementwise::round_digits(&import::array(&x, "x")?, digits, significant)?;
        Ok(labels::copy_all(&x, export::vector(value)?))
    })
}

/// A plain value, of the type that base R gives. It is empty if a minimum or maximum has nothing
/// to compare, so that base R can word the warning.
#[extendr]
fn ffi_summary(name: &str, x: Robj, na_rm: Robj) -> Robj {
    guard(|| {
        let reduction = Reduction::from_name(name).expect("a reduction");
        let (array, na_rm) = (import::array(&x, "x")?, args::flag(&na_rm, "na.rm")?);
        let value = reduce_all(&array, reduction, na_rm)?;
        let integer = RType::of(array.dtype()) != RType::Double;
        let whole = if value.is_nan() { Rint::na() } else { Rint::from(value as i32) };
        Ok(match reduction {
            Reduction::Any | Reduction::All if value.is_nan() => Robj::from(Rbool::na()),
            Reduction::Any | Reduction::All => Robj::from(value != 0.0),
            Reduction::Min | Reduction::Max if has_nothing(&array, value, na_rm)? => {
                Doubles::new(0).into()
            }
            Reduction::Sum if value.abs() > f64::from(i32::MAX) => value.into(),
            Reduction::Sum | Reduction::Min | Reduction::Max if integer => whole.into(),
            _ if value.is_nan()
                && !array.dtype().is_float()
                && !(reduction == Reduction::Mean && (na_rm || array.is_empty())) =>
            {
                f64::na().into()
            }
            _ => value.into(),
        })
    })
}

/// Whether an `extreme` is only the value that its reduction started from.
fn has_nothing(array: &Array, extreme: f64, na_rm: bool) -> Result<bool> {
    let suspect = na_rm && extreme.abs() >= f64::from(i32::MAX);
    Ok(array.is_empty() || (suspect && reduce_all(array, Reduction::Count, false)? == 0.0))
}

#[extendr]
fn ffi_wait(x: Robj) -> Robj {
    guard(|| altrep::value(&x)?.map_or(Ok(()), |array| array.wait()))
}

extendr_module! {
    mod compute;
    fn ffi_binary;
    fn ffi_unary;
    fn ffi_round;
    fn ffi_summary;
    fn ffi_wait;
}
