//! The pattern that a call's arguments must match for a compiled plan to be reused.

use extendr_api::prelude::*;
use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Layout, Result};

use super::held::{Attributes, Held, is_identical};
use crate::api::gradient::{argument, in_place_of};
use crate::sexp::{self, Attr, CLASS, SEXPTYPE, Unowned, inherits, type_of};

/// Lists are looked into to this depth. Deeper ones are compared as a whole.
pub const MAX_DEPTH: usize = 100;

pub enum Pattern {
    /// A numeric vector or array that is a parameter of the plan. Its values may differ.
    Numbers {
        attributes: Attributes,
        dtype: DType,
        layout: Layout,
        placement: Placement,
    },
    /// A plain number whose value R read during the trace, so that it must be the same.
    Fixed(Unowned),
    List(Attributes, Vec<Pattern>),
    Other(Unowned),
}

/// Whether the argument `x` becomes a parameter. A single plain TRUE or FALSE does not, since it is
/// nearly always there to be branched on.
fn is_numbers(x: &Robj) -> bool {
    let (is_ours, is_logical) = (inherits(x, CLASS), type_of(x) == SEXPTYPE::LGLSXP);
    (is_logical || matches!(type_of(x), SEXPTYPE::REALSXP | SEXPTYPE::INTSXP))
        && (is_ours || !Attr::Class.is_on(x))
        && x.len() > usize::from(is_logical && !is_ours)
}

/// Whether to trace the elements of `x`. A data frame is left whole, since functions that take one
/// expect plain columns.
fn is_list(x: &Robj, depth: usize) -> bool {
    type_of(x) == SEXPTYPE::VECSXP && depth < MAX_DEPTH && !inherits(x, c"data.frame")
}

/// The values of an argument as a plan reads them.
fn parameter(x: &Robj) -> Result<Array> {
    argument(x)?.dense()
}

/// Returns `x` with each numeric argument in it replaced by a parameter of the trace.
pub fn traced(x: &Robj, depth: usize) -> Result<Robj> {
    if is_numbers(x) {
        let is_number = x.len() == 1 && !inherits(x, CLASS);
        return in_place_of(x, parameter(x)?.parameter(is_number)?);
    }
    if !is_list(x, depth) {
        return Ok(x.clone());
    }
    let items = sexp::elements(x).map(|item| traced(&item, depth + 1));
    let list = Robj::from(List::from_values(items.collect::<Result<Vec<_>>>()?));
    Held::default().attributes_of(x).give_to(&list);
    Ok(list)
}

impl Pattern {
    /// The pattern of `x`. `is_fixed` is called for each numeric argument in order, and says
    /// whether its value must be the same too.
    pub fn of(
        x: &Robj,
        depth: usize,
        held: &mut Held,
        is_fixed: &mut impl FnMut() -> bool,
    ) -> Result<Pattern> {
        if is_list(x, depth) {
            let items = sexp::elements(x).map(|item| Pattern::of(&item, depth + 1, held, is_fixed));
            let items = items.collect::<Result<_>>()?;
            return Ok(Pattern::List(held.attributes_of(x), items));
        }
        Ok(match is_numbers(x) {
            false => Pattern::Other(held.keep(x)),
            true if is_fixed() => Pattern::Fixed(held.keep(x)),
            true => {
                let array = parameter(x)?;
                let (dtype, placement) = (array.dtype(), array.placement());
                let layout = Layout { offset: 0, ..array.layout().clone() };
                Pattern::Numbers { attributes: held.attributes_of(x), dtype, layout, placement }
            }
        })
    }

    /// Whether `x` matches. If so, its numeric arguments have been added to `found`, each with its
    /// R object.
    pub fn matches(&self, x: &Robj, found: &mut Vec<(Array, Unowned)>) -> Result<bool> {
        // SAFETY: the arguments of the call protect their parts.
        let mut add = |array| found.push((array, unsafe { Unowned::new(sexp::raw(x)) }));
        Ok(match self {
            Pattern::Other(value) => !is_numbers(x) && is_identical(x, value),
            Pattern::Fixed(value) => {
                add(Array::number(0.0, DType::F64));
                !inherits(x, CLASS) && is_identical(x, value)
            }
            Pattern::List(attributes, items) => {
                let fits = type_of(x) == SEXPTYPE::VECSXP
                    && x.len() == items.len()
                    && attributes.are_on(x);
                fits && items.iter().zip(sexp::elements(x)).try_fold(true, |all, (own, item)| {
                    Ok::<_, mxnd_tensor::Error>(all && own.matches(&item, found)?)
                })?
            }
            Pattern::Numbers { attributes, dtype, layout, placement } => {
                if !is_numbers(x) || x.len() != layout.len() || !attributes.are_on(x) {
                    return Ok(false);
                }
                let array = parameter(x)?;
                let fits = (array.dtype(), array.placement()) == (*dtype, *placement)
                    && (array.dims(), &array.layout().strides)
                        == (&layout.dims[..], &layout.strides);
                add(array);
                fits
            }
        })
    }
}
