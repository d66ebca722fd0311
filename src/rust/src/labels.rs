//! Names and dimnames, and how results inherit them.

use std::ops::Range;

use extendr_api::prelude::*;
use extendr_ffi::{Rf_allocVector, SET_STRING_ELT, STRING_ELT};

use crate::import;
use crate::sexp::{Attr, SEXPTYPE, copy_extra_attributes, raw};

/// The names along one axis, and the axis's own name. Either may be absent.
#[derive(Clone, Default)]
pub struct Label {
    names: Option<Robj>,
    title: Option<Rstr>,
}

impl Label {
    pub fn sliced(&self, range: Range<usize>) -> Label {
        // SAFETY: the range is within the axis, whose names are strings; only the first call allocates.
        let cut = |names: &Robj| unsafe {
            let part = Robj::from_sexp(Rf_allocVector(SEXPTYPE::STRSXP, range.len() as isize));
            for (to, from) in range.clone().enumerate() {
                SET_STRING_ELT(raw(&part), to as isize, STRING_ELT(raw(names), from as isize));
            }
            part
        };
        Label { names: self.names.as_ref().map(cut), title: self.title.clone() }
    }
}

/// One label for each axis of `x`. A vector has one axis, labelled by its names.
pub fn of(x: &Robj) -> Vec<Label> {
    let Some(dim) = Attr::Dim.of(x) else {
        return vec![Label { names: Attr::Names.of(x), title: None }];
    };
    let mut labels = vec![Label::default(); dim.len()];
    if let Some(dimnames) = Attr::Dimnames.of(x) {
        let titles = Attr::Names.of(&dimnames).and_then(|titles| Strings::try_from(titles).ok());
        for (axis, names) in
            dimnames.as_list().iter().flat_map(List::values).enumerate().take(dim.len())
        {
            let title = titles.as_ref().map(|titles| titles.elt(axis));
            labels[axis] = Label { names: Some(names).filter(|names| !names.is_null()), title };
        }
    }
    labels
}

/// Gives `x` a label for each of its axes, unless all are blank, and returns it.
pub fn set(x: Robj, labels: &[Label]) -> Robj {
    let blank = labels.iter().all(|label| label.names.is_none() && label.title.is_none());
    if blank { x } else { set_all(x, labels) }
}

/// The same for labels that came from `from`, whose dimnames stay even if they are all NULL.
pub fn move_over(from: &Robj, x: Robj, labels: &[Label]) -> Robj {
    if Attr::Dimnames.is_on(from) { set_all(x, labels) } else { set(x, labels) }
}

fn set_all(x: Robj, labels: &[Label]) -> Robj {
    let names = |label: &Label| label.names.clone().unwrap_or_default();
    if !Attr::Dim.is_on(&x) {
        Attr::Names.set(&x, &names(&labels[0]));
        return x;
    }
    let dimnames = Robj::from(List::from_values(labels.iter().map(names)));
    if labels.iter().any(|label| label.title.is_some()) {
        let mut titles = Strings::new(labels.len());
        for (axis, title) in
            labels.iter().enumerate().filter_map(|(axis, label)| Some((axis, label.title.clone()?)))
        {
            titles.set_elt(axis, title);
        }
        Attr::Names.set(&dimnames, &titles.into());
    }
    Attr::Dimnames.set(&x, &dimnames);
    x
}

/// Gives `to` the dims, names and dimnames of `from`, which is as long, and returns it.
pub fn copy(from: &Robj, to: Robj) -> Robj {
    let dim = Attr::Dim.of(from);
    // R shows the dimnames of a 1-d array as its names too.
    let names = Attr::Names.of(from).filter(|_| dim.as_ref().is_none_or(|dim| dim.len() > 1));
    for (attr, value) in
        [(Attr::Dim, dim), (Attr::Dimnames, Attr::Dimnames.of(from)), (Attr::Names, names)]
    {
        value.inspect(|value| attr.set(&to, value));
    }
    to
}

/// The same for every attribute but the class.
pub fn copy_all(from: &Robj, to: Robj) -> Robj {
    copy_extra_attributes(from, &to);
    copy(from, to)
}

/// Labels the result of a binary operator as R does: from the first operand that has labels and
/// the result's shape. An operand that was broadcast labels the axes that it spans.
pub fn inherit(result: Robj, operands: [&Robj; 2]) -> Robj {
    let shaped = Attr::Dim.is_on(&result);
    let attr = if shaped { Attr::Dimnames } else { Attr::Names };
    let labelled: Vec<_> = operands.into_iter().filter_map(|x| Some((x, attr.of(x)?))).collect();
    if labelled.is_empty() {
        return result;
    }
    let dims = import::dims(&result);
    if let Some((_, value)) = labelled.iter().find(|(x, _)| import::dims(x) == dims) {
        attr.set(&result, value);
        return result;
    }
    let mut merged = vec![Label::default(); dims.len()];
    for (x, _) in labelled.iter().rev().filter(|_| shaped) {
        for (axis, (label, extent)) in of(x).into_iter().zip(import::dims(x)).enumerate() {
            if extent == dims[axis] && label.names.is_some() {
                merged[axis] = label;
            }
        }
    }
    set(result, &merged)
}
