//! Elementwise operators, functions such as `sweep()` and `outer()` that only line up their
//! operands, and matrix products.

use extendr_api::prelude::*;
use mxnd_ops::reduce::Reduction;
use mxnd_ops::statistics::real_type;
use mxnd_ops::{Operand, Term, align, elementwise, lines};
use mxnd_runtime::Handle;
use mxnd_tensor::{DType, Dims, Op, Result};

use super::{Reply, flag, is_numbers, is_watched};
use crate::class::set_class;
use crate::labels::Label;
use crate::sexp::{self, Attr, CLASS, Local, SEXPTYPE, Unowned, inherits, type_of, word};
use crate::warnings::warn;
use crate::{altrep, args, export, import, labels};

/// Whether base R must do an operator's work: for complex numbers, for comparing text, or for a
/// class with operators of its own.
fn is_for_base(name: &str, x: &Robj) -> bool {
    match type_of(x) {
        SEXPTYPE::CPLXSXP => true,
        SEXPTYPE::STRSXP if elementwise::is_comparison(name) => true,
        SEXPTYPE::STRSXP | SEXPTYPE::VECSXP if inherits(x, CLASS) => true,
        _ => {
            Attr::Class.is_on(x)
                && ![CLASS, c"integer64", c"factor"].iter().any(|class| inherits(x, class))
        }
    }
}

pub fn binary(name: &Robj, e1: &Robj, e2: &Robj) -> Reply {
    let name = word(name);
    if is_for_base(name, e1) || is_for_base(name, e2) {
        return Ok(None);
    }
    let [a, b] = import::operands([(e1, "e1"), (e2, "e2")])?;
    if a.shaped && b.shaped && a.array.dims() != b.array.dims() {
        labels::check_pairs(e1, e2)?;
    }
    let aligned = align(a, b)?;
    let [a, b] = &aligned.operands;
    let value = elementwise::binary(name, a, b)?;
    if aligned.ragged {
        warn("longer object length is not a multiple of shorter object length");
    }
    let (arithmetic, len) = (value.dtype() != DType::Bool, value.len());
    let result = altrep::new_ndarray(Handle::new(value.for_r()?))?;
    // Reusing an operand's `dim` vector saves allocating one.
    let fits = |x: &&Robj| sexp::dim(x).as_ref() == Some(&aligned.dims) && !sexp::has_named_dims(x);
    match [e1, e2].into_iter().find(fits).and_then(|x| Attr::Dim.peek(x)) {
        Some(dim) if aligned.shaped && !labels::has_any(e1) && !labels::has_any(e2) => {
            Attr::Dim.set(&result, &dim)
        }
        _ => export::set_dims(&result, aligned.shaped.then_some(&aligned.dims)),
    }
    for x in [e2, e1].into_iter().filter(|x| arithmetic && x.len() == len) {
        sexp::copy_most_attributes(x, &result);
    }
    set_class(&result);
    // For an empty result, R's arithmetic takes the names of the first operand even if it has none.
    let second = if arithmetic && len == 0 && !aligned.shaped { e1 } else { e2 };
    Ok(Some(labels::inherit(result, [e1, second])))
}

pub fn unary(name: &Robj, x: &Robj) -> Reply {
    let name = word(name);
    if !is_numbers(x) || name == "signif" {
        return Ok(None);
    }
    let array = import::array(x, "x")?;
    if let Some(reduction) = name.strip_prefix("cum").and_then(Reduction::from_name) {
        // Integers may overflow, which base R has its own warning for.
        if !array.dtype().is_float() || labels::has_any(x) {
            return Ok(None);
        }
        let totals = Term::from(&array).flat().running(reduction, 0);
        return export::local(totals.cast(real_type(array.dtype())).get()?, false).map(Some);
    }
    let value = elementwise::unary(name, &array)?;
    // As in R, only dims and names are kept by `is.na()` and its kin, and by a unary `+`, `-` or
    // `!` that converts to or from logical.
    let changes = (array.dtype() == DType::Bool) != (value.dtype() == DType::Bool);
    let bare = name.starts_with("is.") || (changes && name.len() == 1);
    Ok(Some(if bare { labels::copy } else { labels::copy_all }(x, export::local(value, false)?)))
}

/// `pmin()` or `pmax()` of the list `parts`, if an NDArray is among them and each recycles evenly.
pub fn parallel_extreme(name: &Robj, parts: &Robj, na_rm: &Robj) -> Reply {
    let is_ours = sexp::elements(parts).any(|part| inherits(&part, CLASS));
    let Some(na_rm) = flag(na_rm).filter(|_| is_ours && parts.len() > 1) else { return Ok(None) };
    let parts: Vec<_> = sexp::elements(parts).collect();
    let len = parts.iter().map(|part| part.len()).max().unwrap_or(0);
    if !parts.iter().all(|part| is_numbers(part) && !part.is_empty() && len % part.len() == 0) {
        return Ok(None);
    }
    let operands =
        import::all_operands(&parts.iter().map(|part| (&**part, "...")).collect::<Vec<_>>())?;
    let is_narrow = operands.iter().any(|operand| operand.dtype() == DType::F32);
    if is_narrow && operands.iter().any(Operand::overflows_float32) {
        return Ok(None);
    }
    let dims = import::dims(parts.iter().find(|part| part.len() == len).expect("a longest part"));
    let op = if word(name) == "pmin" { Op::Min } else { Op::Max };
    let value = elementwise::parallel_extreme(op, &operands, &dims, na_rm)?;
    // As in R, only the first part gives its attributes, and its labels only if it is as long.
    if parts[0].len() == len {
        return Ok(Some(labels::copy_all(&parts[0], export::local(value, false)?)));
    }
    let result = export::local(value.reshaped(&[len])?, false)?;
    sexp::copy_extra_attributes(&parts[0], &result);
    Ok(Some(result))
}

/// The name of the infix operator that `fun` is, or names.
fn operator(fun: &Robj) -> Option<&str> {
    thread_local! {
        static ALL: Vec<(&'static str, Robj)> = ["+", "-", "*", "/", "^", "%%", "%/%", "==", "!=", "<", "<=", ">", ">=", "&", "|"]
            .map(|name| (name, eval_string(&format!("base::`{name}`")).expect("an operator")))
            .into();
    }
    match type_of(fun) {
        SEXPTYPE::BUILTINSXP => ALL.with(|all| {
            all.iter().find(|own| sexp::raw(&own.1) == sexp::raw(fun)).map(|own| own.0)
        }),
        _ => Some(word(fun)).filter(|name| elementwise::is_infix(name)),
    }
}

fn with_dims(operand: Operand, dims: &[usize]) -> Result<Operand> {
    Ok(Operand { array: operand.array.reshaped(dims)?, number: None, ..operand })
}

/// `sweep()` along dimensions that are in order, with an infix operator.
pub fn sweep(x: &Robj, margin: &Robj, stats: &Robj, fun: &Robj) -> Reply {
    let dims = sexp::dim(x).unwrap_or_default();
    let numbers = args::numbers(margin, dims.len()).unwrap_or_default();
    let axes: Dims =
        (0..dims.len()).filter(|&axis| numbers.contains(&(axis as f64 + 1.0))).collect();
    let extents: Dims = axes.iter().map(|&axis| dims[axis]).collect();
    let fits = is_numbers(stats)
        && (!axes.is_empty() && axes.len() == numbers.len() && numbers.is_sorted())
        && import::dims(stats) == extents;
    let (Some(name), true) = (operator(fun), fits && is_numbers(x)) else {
        return Ok(None);
    };
    let [a, b] = import::operands([(x, "x"), (stats, "STATS")])?;
    let spread: Dims =
        (0..=axes[axes.len() - 1]).map(|k| if axes.contains(&k) { dims[k] } else { 1 }).collect();
    let value = elementwise::binary(name, &a, &with_dims(b, &spread)?)?;
    let copy = if value.dtype() == DType::Bool { labels::copy } else { labels::copy_all };
    Ok(Some(copy(x, export::local(value, false)?)))
}

/// `outer()` of two vectors, with an infix operator.
pub fn outer(x: &Robj, y: &Robj, fun: &Robj) -> Reply {
    let is_plain =
        |side: &Robj| is_numbers(side) && !Attr::Dim.is_on(side) && side.len() <= i32::MAX as usize;
    let Some(name) = operator(fun).filter(|_| is_plain(x) && is_plain(y)) else { return Ok(None) };
    let [a, b] = import::operands([(x, "X"), (y, "Y")])?;
    let (mut a, b) = (with_dims(a, &[x.len(), 1])?, with_dims(b, &[1, y.len()])?);
    // Given the name "*", base R takes a matrix product, whose result is never integer.
    if word(fun) == "*" && !a.common_type(&b)?.is_float() {
        a.array = a.array.cast(real_type(a.array.dtype()))?;
    }
    let result = export::local(elementwise::binary(name, &a, &b)?, true)?;
    Ok(Some(labels::set(result, &[x, y].map(|side| labels::of(side).remove(0)))))
}

/// The matrix product of `x` and `y`, unless their dimnames have names. `flip` has a flag for each
/// that says to transpose it first. A vector is taken as a row on the left and as a column on the
/// right, if that conforms.
pub fn product(x: &Robj, y: &Robj, flip: &Robj, caller: &Robj) -> Reply {
    let is_plain = |side: &Robj| {
        let is_usual = |all: Unowned| all.len() == 2 && !Attr::Names.is_on(&all);
        is_numbers(side) && !side.is_empty() && Attr::Dimnames.peek(side).is_none_or(is_usual)
    };
    if !is_plain(x) || !is_plain(y) || is_watched(caller) {
        return Ok(None);
    }
    let flip = flip.as_logical_slice().expect("two flags");
    let mut sides = import::operands([(x, "x"), (y, "y")])?;
    for (k, side) in sides.iter_mut().enumerate() {
        let len = side.array.len();
        side.array = match side.array.dims().len() {
            2 if flip[k].is_true() => side.array.permuted(&[1, 0])?,
            2 => continue,
            // `tcrossprod()` has other rules for vectors.
            1 if !flip[1].is_true() && len > 1 => side.array.reshaped(&[[1, len], [len, 1]][k])?,
            _ => return Ok(None),
        };
    }
    let conform = sides[0].array.dims()[1] == sides[1].array.dims()[0];
    if !conform {
        return Ok(None);
    }
    // The result has the names of the left side's rows, and those of the right side's columns.
    let label = |k: usize| match Attr::Dimnames.is_on([x, y][k]) {
        true => labels::of([x, y][k])[k ^ usize::from(flip[k].is_true())].names_alone(),
        false => Label::default(),
    };
    let result = export::local(lines::matmul(&sides[0], &sides[1])?, true)?;
    Ok(Some(labels::set(result, &[0, 1].map(label))))
}

/// Waits until the values of `x` are computed, and returns NULL.
pub fn wait(x: &Robj) -> Reply {
    altrep::value(x)?.map_or(Ok(()), |array| array.wait())?;
    // SAFETY: NULL is never collected.
    Ok(Some(unsafe { Local::new(sexp::R_NilValue) }))
}
