//! Summaries of groups and of windows. R has checked the arguments, and adds the names.

use extendr_api::prelude::*;
use mxnd_ops::groups::{self, Groups};
use mxnd_ops::summary::Summary;
use mxnd_ops::{Term, rolling};
use mxnd_tensor::{DType, Dims};

use crate::call::guard;
use crate::{export, import};

fn extents(dims: &[f64]) -> Dims {
    dims.iter().map(|&extent| extent as usize).collect()
}

/// A list of two vectors: the distinct `keys` in order, and the `codes` that number them.
#[extendr]
fn ffi_distinct(x: Robj, beside: Robj) -> Robj {
    guard(|| {
        let [_, x] = import::operands([(&beside, "x"), (&x, "group")])?;
        let [keys, codes] = groups::distinct(&x.array)?;
        Ok(list!(keys = export::vector(keys)?, codes = export::vector(codes)?))
    })
}

/// How often each whole number from 1 to `count` occurs, as plain integers.
#[extendr]
fn ffi_tabulate(codes: Robj, count: f64) -> Robj {
    guard(|| {
        let sizes = Groups::new(&import::array(&codes, "bin")?, count as usize).sizes();
        export::summary(&sizes.cast(DType::I32).get()?)
    })
}

/// Summarises the rows of `x`, a matrix with that many `columns`, by group. `codes` gives each row
/// a group from 1 to `count`, or NA. The result is a vector, in the order of [`Groups::summarise`].
#[extendr]
fn ffi_summarise_groups(
    x: Robj,
    codes: Robj,
    count: f64,
    columns: f64,
    name: &str,
    probs: &[f64],
    na_rm: bool,
) -> Robj {
    guard(|| {
        let [x, codes] = import::operands([(&x, "x"), (&codes, "group")])?.map(|own| own.array);
        let (rows, summary) = (x.reshaped(&[codes.len(), columns as usize])?, summary(name, probs));
        let result = Groups::new(&codes, count as usize).summarise(&rows, &summary, na_rm);
        export::vector(Term::from(result).flat().get()?)
    })
}

fn summary(name: &str, probs: &[f64]) -> Summary {
    Summary::from_name(name, probs).expect("a summary")
}

/// `dims` and `window` are as for [`rolling::rolling`]. The result is a vector.
#[extendr]
fn ffi_rolling(
    x: Robj,
    dims: &[f64],
    window: &[f64],
    name: &str,
    probs: &[f64],
    na_rm: bool,
) -> Robj {
    guard(|| {
        let lines = import::array(&x, "x")?.reshaped(&extents(dims))?;
        let window = [window[0] as usize, window[1] as usize];
        let result = rolling::rolling(&lines, window, &summary(name, probs), na_rm);
        export::vector(Term::from(result).flat().get()?)
    })
}

extendr_module! {
    mod groups;
    fn ffi_distinct;
    fn ffi_tabulate;
    fn ffi_summarise_groups;
    fn ffi_rolling;
}
