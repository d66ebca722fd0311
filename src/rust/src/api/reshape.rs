//! Views and layouts.

use extendr_api::prelude::*;
use mxnd_runtime::Handle;
use mxnd_tensor::{Dims, Error, Kind, Order};

use crate::call::guard;
use crate::labels::Label;
use crate::sexp::copy_extra_attributes;
use crate::{altrep, args, export, import, labels};

#[extendr]
fn ffi_transpose(x: Robj) -> Robj {
    guard(|| {
        let (array, mut labels) = (import::array(&x, "x")?, labels::of(&x));
        let view = match *array.dims() {
            [len] if len <= i32::MAX as usize => array.reshaped(&[1, len])?,
            [_, _] => array.permuted(&[1, 0])?,
            _ => {
                let dims = mxnd_tensor::show_dims(array.dims());
                return Err(Error::about(
                    Kind::Shape,
                    "x",
                    format!("is not a matrix: its dims are {dims}."),
                ));
            }
        };
        labels.resize(2, Label::default());
        labels.reverse();
        // Unlike `aperm()`, R's `t()` drops the names of `dim`.
        labels.iter_mut().for_each(|label| label.dim_name = None);
        let result = labels::move_over(&x, export::ndarray(view)?, &labels);
        copy_extra_attributes(&x, &result);
        Ok(result)
    })
}

#[extendr]
fn ffi_permute(a: Robj, perm: Robj, resize: Robj) -> Robj {
    guard(|| {
        let array = import::array(&a, "a")?;
        let rank = array.dims().len();
        let axes = match perm.len() {
            0 => Order::Row.axes(rank),
            _ => args::axes(&perm, "perm", array.dims())?,
        };
        if axes.len() != rank {
            return Err(Error::about(
                Kind::Axis,
                "perm",
                format!("must list all {rank} dimensions, not {}.", axes.len()),
            ));
        }
        let view = array.permuted(&axes)?;
        if !args::flag(&resize, "resize")? {
            return export::ndarray(view.reshaped(array.dims())?);
        }
        let all = labels::of(&a);
        Ok(labels::move_over(
            &a,
            export::ndarray(view)?,
            &axes.iter().map(|&axis| all[axis].clone()).collect::<Vec<_>>(),
        ))
    })
}

#[extendr]
fn ffi_slice(src: Robj, begin: Robj, end: Robj) -> Robj {
    guard(|| {
        let whole = altrep::handle(&src)?
            .map_or_else(|| import::array(&src, "src").map(Handle::new), Ok)?;
        let mut dims = import::dims(&src);
        let last = dims.len() - 1;
        let begin = args::whole(&begin, "begin", 0, dims[last] as i64, Kind::Index)?;
        let range = begin as usize
            ..args::whole(&end, "end", begin, dims[last] as i64, Kind::Index)? as usize;
        let mut labels = labels::of(&src);
        (dims[last], labels[last]) = (range.len(), labels[last].picked(range.clone()));
        Ok(labels::set(export::of_handle(whole.slice(range)?, Some(&dims))?, &labels))
    })
}

#[extendr]
fn ffi_contiguous(x: Robj, order: Robj) -> Robj {
    guard(|| {
        let name = |order| if order == Order::Row { "row" } else { "column" };
        let order =
            args::choice(&order, "order", &[Order::Column, Order::Row], name, Kind::Argument)?;
        Ok(labels::copy(&x, export::vector(import::array(&x, "x")?.contiguous(order)?)?))
    })
}

/// `x` without its extents of 1, labelled as by R's `drop()`.
#[extendr]
fn ffi_drop(x: Robj) -> Robj {
    guard(|| {
        let (array, all) = (import::array(&x, "x")?, labels::of(&x));
        let axes = || array.dims().iter().zip(&all).filter(|(extent, _)| **extent != 1);
        let dims: Dims = axes().map(|(extent, _)| *extent).collect();
        let mut kept: Vec<Label> = axes().map(|(_, label)| label.clone()).collect();
        let result = match dims.len() > 1 {
            true => export::ndarray(array.reshaped(&dims)?)?,
            false => export::vector(array.reshaped(&[array.len()])?)?,
        };
        copy_extra_attributes(&x, &result);
        if kept.is_empty() {
            // A single value keeps a name only if there is no choice of one.
            kept.extend(all.into_iter().filter(Label::has_names));
            kept.truncate(usize::from(kept.len() == 1));
        }
        if !kept.iter().any(Label::has_names) {
            kept.iter_mut().for_each(Label::remove_title);
        }
        Ok(labels::set(result, &kept))
    })
}

/// The values of `x` with the attributes of `model`, which is as long.
#[extendr]
fn ffi_relabel(x: Robj, model: Robj) -> Robj {
    guard(|| {
        let array = import::array(&x, "x")?.reshaped(&import::dims(&model))?;
        Ok(labels::copy_all(&model, export::vector(array)?))
    })
}

extendr_module! {
    mod reshape;
    fn ffi_transpose;
    fn ffi_permute;
    fn ffi_slice;
    fn ffi_contiguous;
    fn ffi_drop;
    fn ffi_relabel;
}
