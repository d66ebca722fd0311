//! What must be the same of a call's arguments for a plan to serve it.

use extendr_api::prelude::*;
use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Layout, Result};

use super::held::{Attributes, Held, is_identical};
use crate::api::gradient::{argument, in_place_of};
use crate::sexp::{self, Attr, CLASS, SEXPTYPE, Unowned, inherits, type_of};

/// Lists are looked into to this depth. Deeper ones are compared as a whole.
pub const MAX_DEPTH: usize = 100;

pub enum Pattern {
    /// Numbers that are a parameter of the plan.
    Numbers {
        attributes: Attributes,
        dtype: DType,
        layout: Layout,
        placement: Placement,
    },
    /// A plain number that was traced, but that R then read.
    Fixed(Unowned),
    List(Attributes, Vec<Pattern>),
    Other(Unowned),
}

/// Whether `x` is traced. A plain TRUE or FALSE is nearly always there to be branched on.
fn is_numbers(x: &Robj) -> bool {
    let (is_ours, is_logical) = (inherits(x, CLASS), type_of(x) == SEXPTYPE::LGLSXP);
    (is_logical || matches!(type_of(x), SEXPTYPE::REALSXP | SEXPTYPE::INTSXP))
        && (is_ours || !Attr::Class.is_on(x))
        && x.len() > usize::from(is_logical && !is_ours)
}

/// Functions that take a data frame expect plain columns.
fn is_list(x: &Robj, depth: usize) -> bool {
    type_of(x) == SEXPTYPE::VECSXP && depth < MAX_DEPTH && !inherits(x, c"data.frame")
}

/// The values of an argument as a plan reads them.
fn parameter(x: &Robj) -> Result<Array> {
    argument(x)?.dense()
}

/// `x` with a parameter of the trace in place of each of its numbers.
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
    /// `is_fixed` is asked about each of the numbers in `x`, in order.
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

    /// Whether `x` fits. If so, its numbers have been added to `found`, each with its R object.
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
