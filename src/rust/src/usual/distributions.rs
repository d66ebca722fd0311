//! Densities, distribution functions and quantiles, and the special functions that take their
//! arguments in the same way.

use extendr_api::prelude::*;
use mxnd_ops::distributions::{self, Form};

use super::{Reply, flag, is_numbers};
use crate::sexp::{self, word};
use crate::{export, import, labels};

/// The function `name` of the list `args`, if those are all numbers and none is empty.
pub fn evaluate(name: &Robj, args: &Robj, lower: &Robj, log: &Robj) -> Reply {
    let args: Vec<_> = sexp::elements(args).collect();
    let is_usual = args.iter().all(|arg| is_numbers(arg) && !arg.is_empty());
    // As in R, the first of the longest arguments gives its attributes.
    let longest = args.iter().rev().max_by_key(|arg| arg.len()).filter(|_| is_usual);
    let (Some(longest), Some(lower), Some(log)) = (longest, flag(lower), flag(log)) else {
        return Ok(None);
    };
    let operands = import::all_operands(&args.iter().map(|arg| (&**arg, "x")).collect::<Vec<_>>())?;
    let value =
        distributions::apply(word(name), &operands, &import::dims(longest), Form { lower, log })?;
    Ok(Some(labels::copy_all(longest, export::local(value, false)?)))
}
