//! The form of a compiled function's result, into which each replay puts new arrays.

use extendr_api::prelude::*;
use extendr_ffi::{Rf_allocVector, SET_VECTOR_ELT};
use mxnd_runtime::{Array, Handle};
use mxnd_tensor::Result;

use super::held::{Attributes, Held};
use super::signature::MAX_DEPTH;
use crate::sexp::{self, CLASS, Local, SEXP, SEXPTYPE, Unowned, inherits, raw, type_of};
use crate::{altrep, export, trace};

pub enum Template {
    /// The numeric argument with this index, returned unchanged.
    Argument(usize),
    /// The next result of the plan, or the array `fixed` if the values never change.
    Array {
        fixed: Option<Array>,
        attributes: Attributes,
        is_plain: bool,
    },
    List(Attributes, Vec<Template>),
    Other(Unowned),
}

/// The inputs of [`Template::of`], and the `results` that it finds the plan must compute.
pub struct Survey<'a> {
    pub held: &'a mut Held,
    /// The R object of each parameter.
    pub parameters: Vec<SEXP>,
    pub results: Vec<Array>,
}

impl Template {
    pub fn of(x: &Robj, depth: usize, survey: &mut Survey) -> Result<Template> {
        if let Some(place) = survey.parameters.iter().position(|&own| own == raw(x)) {
            return Ok(Template::Argument(place));
        }
        if let Some(array) = altrep::value_under_any_class(x)? {
            let (attributes, is_ours) = (survey.held.attributes_of(x), inherits(x, CLASS));
            let is_plain = !is_ours || altrep::is_proxy(x);
            let attributes = if is_ours && is_plain { attributes.unclassed() } else { attributes };
            let is_planned = array.is_compiled() && !array.is_empty();
            let fixed = (!is_planned).then(|| array.detached()).transpose()?;
            survey.results.extend(is_planned.then_some(array));
            return Ok(Template::Array { fixed, attributes, is_plain });
        }
        if type_of(x) != SEXPTYPE::VECSXP {
            return Ok(Template::Other(survey.held.keep(x)));
        }
        if depth == MAX_DEPTH {
            return Err(trace::escape("result"));
        }
        let items = sexp::elements(x).map(|item| Template::of(&item, depth + 1, survey));
        let items = items.collect::<Result<_>>()?;
        Ok(Template::List(survey.held.attributes_of(x), items))
    }

    pub fn fill(
        &self,
        arguments: &[(Array, Unowned)],
        results: &mut impl Iterator<Item = Array>,
    ) -> Result<Local> {
        let (x, attributes) = match self {
            &Template::Argument(place) => return Ok(Local::of(&arguments[place].1)),
            Template::Other(value) => return Ok(Local::of(value)),
            Template::Array { fixed, attributes, is_plain } => {
                let array = fixed.clone().or_else(|| results.next()).expect("a result");
                let x = match is_plain {
                    true if array.len() == 1 => export::single(&array)?,
                    true => Local::of(&export::plain(&array)?),
                    false => altrep::new_ndarray(Handle::new(array))?,
                };
                (x, attributes)
            }
            Template::List(attributes, items) => {
                // SAFETY: the list is new, and has a place for each item.
                unsafe {
                    let list = Local::new(Rf_allocVector(SEXPTYPE::VECSXP, items.len() as isize));
                    for (k, item) in items.iter().enumerate() {
                        let item = item.fill(arguments, results)?;
                        SET_VECTOR_ELT(raw(&list), k as isize, raw(&item));
                    }
                    (list, attributes)
                }
            }
        };
        attributes.give_to(&x);
        Ok(x)
    }
}
