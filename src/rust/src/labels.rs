//! Names and dimnames, and how results inherit them.

use std::borrow::Borrow;

use extendr_api::prelude::*;
use extendr_ffi::{Rf_allocVector, SET_STRING_ELT, STRING_ELT};
use mxnd_ops::check::quote;
use mxnd_runtime::Array;
use mxnd_tensor::{Error, Kind, Result};

use crate::class::set_class;
use crate::import;
use crate::sexp::{self, Attr, CLASS, Local, SEXPTYPE, copy_extra_attributes, inherits, raw};

/// The names along one axis, and the axis's own name in `dimnames` and in `dim`. Any may be absent.
#[derive(Clone, Default)]
pub struct Label {
    names: Option<Robj>,
    title: Option<Rstr>,
    pub dim_name: Option<Rstr>,
}

/// A character vector of length `len`. Each of `sources` is a character vector and the position to
/// copy from it, or None for an empty string.
fn strings<'a>(len: usize, sources: impl Iterator<Item = Option<(&'a Robj, usize)>>) -> Robj {
    // SAFETY: the callers keep positions within their vectors, and only the first call allocates.
    unsafe {
        let all = Robj::from_sexp(Rf_allocVector(SEXPTYPE::STRSXP, len as isize));
        for (to, source) in sources.take(len).enumerate() {
            if let Some((names, at)) = source {
                SET_STRING_ELT(raw(&all), to as isize, STRING_ELT(raw(names), at as isize));
            }
        }
        all
    }
}

impl Label {
    /// The label of these positions, which must be within the axis.
    pub fn picked(&self, positions: impl ExactSizeIterator<Item = usize>) -> Label {
        let pick = |names: &Robj| strings(positions.len(), positions.map(|at| Some((names, at))));
        Label { names: self.names.as_ref().map(pick), ..self.clone() }
    }

    /// The position of the first name that equals `wanted`. Returns None unless `wanted` is ASCII.
    /// R keeps one copy of each ASCII string, so addresses can be compared, whereas other strings
    /// may be equal in different encodings.
    pub fn position(&self, wanted: &Rstr) -> Option<usize> {
        let is_usable = !wanted.is_na() && !wanted.is_empty() && wanted.is_ascii();
        let names = self.names.as_ref().filter(|_| is_usable)?;
        // SAFETY: the positions are within the names, and `wanted` is protected.
        (0..names.len()).find(|&at| unsafe { STRING_ELT(raw(names), at as isize) == wanted.get() })
    }

    /// Merges `labels`, taking each field from the first label that has it.
    pub fn first_of<'a>(labels: impl Iterator<Item = &'a Label>) -> Label {
        labels.fold(Label::default(), |own, next| Label {
            names: own.names.or_else(|| next.names.clone()),
            title: own.title.or_else(|| next.title.clone()),
            dim_name: own.dim_name.or_else(|| next.dim_name.clone()),
        })
    }

    /// The label of axes joined end to end, each given with its extent. It is blank unless the
    /// extents add up to `len`.
    pub fn joined(parts: &[(&Label, usize)], len: usize) -> Label {
        if parts.iter().map(|part| part.1).sum::<usize>() != len {
            return Label::default();
        }
        let first = Label::first_of(parts.iter().map(|part| part.0));
        let sources = parts.iter().flat_map(|&(label, extent)| {
            (0..extent).map(move |at| label.names.as_ref().map(|names| (names, at)))
        });
        Label { names: first.names.as_ref().map(|_| strings(len, sources)), ..first }
    }

    /// The label of an axis that has the same meaning, but other positions.
    pub fn without_names(&self) -> Label {
        Label { names: None, ..self.clone() }
    }

    /// The label without any name for the axis itself.
    pub fn names_alone(&self) -> Label {
        Label { names: self.names.clone(), ..Label::default() }
    }

    pub fn has_names(&self) -> bool {
        self.names.is_some()
    }

    /// The name of the axis, if it has one.
    pub fn name(&self) -> Option<&str> {
        let names = [&self.title, &self.dim_name].into_iter().flatten();
        names.filter(|name| !name.is_na()).map(|name| &**name).find(|name| !name.is_empty())
    }
}

/// Whether `x` has any names, dimnames or names of dims.
pub fn has_any(x: &Robj) -> bool {
    Attr::Dimnames.is_on(x) || Attr::Names.is_on(x) || sexp::has_named_dims(x)
}

/// One label for each axis of `x`. A vector has one axis, labelled by its names.
pub fn of(x: &Robj) -> Vec<Label> {
    let Some(dim) = Attr::Dim.peek(x) else {
        return vec![Label { names: Attr::Names.of(x), ..Label::default() }];
    };
    let mut labels = vec![Label::default(); dim.len()];
    let names_of = |x: &Robj| Attr::Names.of(x).and_then(|names| Strings::try_from(names).ok());
    for (label, name) in labels.iter_mut().zip(names_of(&dim).iter().flat_map(Strings::iter)) {
        label.dim_name = Some(name.clone());
    }
    if let Some(dimnames) = Attr::Dimnames.of(x) {
        let titles = names_of(&dimnames);
        for (axis, names) in
            dimnames.as_list().iter().flat_map(List::values).enumerate().take(dim.len())
        {
            labels[axis].title = titles.as_ref().map(|titles| titles.elt(axis));
            labels[axis].names = Some(names).filter(|names| !names.is_null());
        }
    }
    labels
}

/// The numbers, from 1, of the dimensions of `x` that the strings `along` name.
pub fn numbers_of(along: &Robj, x: &Robj) -> Result<Vec<f64>> {
    let labels = of(x);
    let number = |wanted: &Rstr| {
        let is_it = |label: &Label| !wanted.is_na() && label.name() == Some(wanted);
        labels.iter().position(is_it).map(|axis| axis as f64 + 1.0).ok_or_else(|| {
            let known: Vec<_> = labels.iter().filter_map(Label::name).map(quote).collect();
            let has = if known.is_empty() { "none with a name".into() } else { known.join(", ") };
            let problem =
                format!("names the dimension {}, but the array has {has}.", quote(wanted));
            Error::about(Kind::Axis, "along", problem)
        })
    };
    Strings::try_from(along).iter().flat_map(Strings::iter).map(number).collect()
}

/// Permutes and reshapes `array`, the values of the argument `x`, so that each dimension lies where
/// `model` has the dimension of the same name. It is returned unchanged unless `model` names at
/// least one dimension and `x` names all of its own.
pub fn lined_up(array: &Array, x: &Robj, model: &Robj, arg: &'static str) -> Result<Array> {
    let (own, theirs) = (of(x), of(model));
    let names: Option<Vec<_>> = own.iter().map(Label::name).collect();
    let Some(names) = names.filter(|_| theirs.iter().any(|label| label.name().is_some())) else {
        return Ok(array.clone());
    };
    let places: Vec<_> = theirs
        .iter()
        .map(|label| names.iter().position(|&name| label.name() == Some(name)))
        .collect();
    let order: Vec<_> = places.iter().flatten().copied().collect();
    if order.len() != names.len() || !(0..names.len()).all(|axis| order.contains(&axis)) {
        let names: Vec<_> = names.into_iter().map(quote).collect();
        let problem = format!("has the dimensions {}, but `data` lacks one.", names.join(", "));
        return Err(Error::about(Kind::Shape, arg, problem));
    }
    let dims: Vec<_> = places.iter().map(|own| own.map_or(1, |axis| array.dims()[axis])).collect();
    array.permuted(&order)?.reshaped(&dims)
}

/// Gives `x` a label for each of its axes, unless all are blank, and returns it.
pub fn set<T: Borrow<Robj>>(x: T, labels: &[Label]) -> T {
    let blank = labels.iter().all(|label| label.names.is_none() && label.title.is_none());
    if blank { name_dims(x, labels) } else { set_all(x, labels) }
}

/// Like [`set`], for labels taken from `from`. If that has dimnames, so does `x`, even if all are
/// NULL.
pub fn move_over<T: Borrow<Robj>>(from: &Robj, x: T, labels: &[Label]) -> T {
    if Attr::Dimnames.is_on(from) { set_all(x, labels) } else { set(x, labels) }
}

/// Labels `x` as R's `drop()` would. `dims` and `labels` describe the array before its extents of 1
/// were dropped.
pub fn set_dropped<T: Borrow<Robj>>(x: T, dims: &[usize], labels: Vec<Label>) -> T {
    let is_single = dims.iter().all(|&extent| extent == 1);
    let stays =
        |(label, extent): &(Label, &usize)| **extent != 1 || (is_single && label.has_names());
    let mut kept: Vec<_> = labels.into_iter().zip(dims).filter(stays).map(|own| own.0).collect();
    // A single value keeps a name only if exactly one dimension has names.
    if is_single && kept.len() > 1 {
        kept.clear();
    }
    if !kept.iter().any(Label::has_names) {
        kept.iter_mut().for_each(|label| label.title = None);
    }
    set(x, &kept)
}

/// A name for each axis, unless none has one.
fn names_by(labels: &[Label], name: fn(&Label) -> &Option<Rstr>) -> Option<Robj> {
    labels.iter().any(|label| name(label).is_some()).then(|| {
        let mut names = Strings::new(labels.len());
        for (axis, label) in labels.iter().enumerate() {
            name(label).iter().for_each(|name| names.set_elt(axis, name.clone()));
        }
        names.into()
    })
}

/// Sets `names(dim(x))` in place, so `x` must not share its `dim` vector with another object.
fn name_dims<T: Borrow<Robj>>(x: T, labels: &[Label]) -> T {
    if let Some(names) = names_by(labels, |label| &label.dim_name) {
        Attr::Dim.of(x.borrow()).inspect(|dim| Attr::Names.set(dim, &names));
    }
    x
}

fn set_all<T: Borrow<Robj>>(x: T, labels: &[Label]) -> T {
    let x = name_dims(x, labels);
    let names = |label: &Label| label.names.clone().unwrap_or_default();
    if !Attr::Dim.is_on(x.borrow()) {
        Attr::Names.set(x.borrow(), &names(&labels[0]));
        return x;
    }
    let dimnames = Robj::from(List::from_values(labels.iter().map(names)));
    names_by(labels, |label| &label.title).inspect(|titles| Attr::Names.set(&dimnames, titles));
    Attr::Dimnames.set(x.borrow(), &dimnames);
    x
}

/// Gives `to` the dims, names and dimnames of `from`, which is as long, and returns it.
pub fn copy<T: Borrow<Robj>>(from: &Robj, result: T) -> T {
    let (dim, to) = (Attr::Dim.peek(from), result.borrow());
    // R shows the dimnames of a 1-d array as its names too.
    let names = Attr::Names.peek(from).filter(|_| dim.as_ref().is_none_or(|dim| dim.len() > 1));
    for (attr, value) in
        [(Attr::Dim, dim), (Attr::Dimnames, Attr::Dimnames.peek(from)), (Attr::Names, names)]
    {
        value.inspect(|value| attr.set(to, value));
    }
    if inherits(to, CLASS) {
        set_class(to);
    }
    result
}

/// Like [`copy`], but copies every attribute except the class.
pub fn copy_all<T: Borrow<Robj>>(from: &Robj, to: T) -> T {
    copy_extra_attributes(from, to.borrow());
    copy(from, to)
}

/// Fails if broadcasting the two arrays would pair dimensions whose names differ.
pub fn check_pairs(a: &Robj, b: &Robj) -> Result<()> {
    for (axis, (a, b)) in of(a).iter().zip(&of(b)).enumerate() {
        if let Some((a, b)) = a.name().zip(b.name()).filter(|(a, b)| a != b) {
            let message = format!(
                "Broadcasting would pair {} with {}, as dimension {}. Use `keepdims = TRUE`, \
                 `aperm()` or `sweep()` to line them up.",
                quote(a),
                quote(b),
                axis + 1
            );
            return Err(Error::new(Kind::Shape, message));
        }
    }
    Ok(())
}

/// Labels the result of a binary operator as R does: from the first operand that has labels and
/// the result's shape. An operand that was broadcast labels the axes that it spans.
pub fn inherit(result: Local, operands: [&Robj; 2]) -> Local {
    let shaped = Attr::Dim.is_on(&result);
    let attr = if shaped { Attr::Dimnames } else { Attr::Names };
    if !operands.iter().any(|x| attr.is_on(x) || (shaped && sexp::has_named_dims(x))) {
        return result;
    }
    let dims = import::dims(&result);
    let arrays = || operands.into_iter().filter(|x| shaped && Attr::Dim.is_on(x));
    let mut merged = vec![Label::default(); dims.len()];
    for x in arrays().rev() {
        for (axis, (label, extent)) in of(x).into_iter().zip(import::dims(x)).enumerate() {
            let Some(own) = merged.get_mut(axis).filter(|_| extent == dims[axis]) else { continue };
            if label.names.is_some() || (own.names.is_none() && label.title.is_some()) {
                (own.names, own.title) = (label.names, label.title);
            }
            own.dim_name = label.dim_name.or(own.dim_name.take());
        }
    }
    // Without broadcasting, R takes the first array's `dim` as it is.
    if arrays().all(|x| import::dims(x) == dims) && !arrays().take(1).any(sexp::has_named_dims) {
        merged.iter_mut().for_each(|label| label.dim_name = None);
    }
    match operands.into_iter().filter(|x| import::dims(x) == dims).find_map(|x| attr.of(x)) {
        Some(value) => {
            attr.set(&result, &value);
            name_dims(result, &merged)
        }
        None => set(result, &merged),
    }
}
