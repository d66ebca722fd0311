//! The class of an NDArray.
//!
//! A class attribute hides a vector's implicit class from S3 dispatch. So our class vector ends in
//! the implicit names, as in `c("MXNDArray", "matrix", "array", "numeric")`, and other packages'
//! methods for matrices and numbers still apply. It leaves out "double" and "logical", since R
//! copies a class to results of another type.

use extendr_api::prelude::*;

use crate::sexp::{self, Attr, CLASS, SEXPTYPE, raw, type_of};

const IMPLICIT: [&str; 3] = ["matrix", "array", "numeric"];

/// Whether `name` is one of the class names that mxnd gives an NDArray.
pub fn is_ours(name: &str) -> bool {
    name.as_bytes() == CLASS.to_bytes() || IMPLICIT.contains(&name)
}

/// The class vector for a number from [`kind`], which encodes whether the array has no dims, two
/// dims or some other number, and whether it is logical.
fn names(kind: usize) -> Robj {
    let (rank, numeric) = (kind / 2, kind % 2 == 1);
    let implicit = IMPLICIT.into_iter().zip([rank == 2, rank > 0, numeric]);
    let own = CLASS.to_str().expect("ASCII");
    let names: Vec<_> = implicit.filter(|(_, wanted)| *wanted).map(|(name, _)| name).collect();
    let names = Robj::from([&[own], &names[..]].concat());
    // SAFETY: the names are protected.
    unsafe { extendr_ffi::MARK_NOT_MUTABLE(raw(&names)) };
    names
}

thread_local! {
    static CLASSES: [Robj; 6] = std::array::from_fn(names);
}

fn kind(x: &Robj) -> usize {
    let rank = sexp::dim(x).map_or(0, |dims| if dims.len() == 2 { 2 } else { 1 });
    2 * rank + usize::from(type_of(x) != SEXPTYPE::LGLSXP)
}

/// Does the allocating that must not happen inside an ALTREP method.
pub fn prepare() {
    CLASSES.with(|_| ());
}

/// Gives `x` the class for its type and its dims.
pub fn set_class(x: &Robj) {
    CLASSES.with(|classes| Attr::Class.set(x, &classes[kind(x)]));
}

/// Appends the implicit class names to a class that ends in "MXNDArray", and so lacks them. Any
/// classes that the user put in front are kept.
pub fn update_class(x: &Robj) {
    let strings = |class: Robj| Strings::try_from(class).ok();
    let Some(old) = Attr::Class.of(x).and_then(strings) else { return };
    if old.last().is_some_and(|last| last.as_bytes() == CLASS.to_bytes()) {
        let new = strings(CLASSES.with(|classes| classes[kind(x)].clone())).expect("names");
        let all: Strings = old.iter().chain(new.iter().skip(1)).cloned().collect();
        Attr::Class.set(x, &all.into());
    }
}
