//! Views and layouts.

use extendr_api::prelude::*;
use mxnd_runtime::Handle;
use mxnd_tensor::{Error, Kind, Order};

use crate::call::guard;
use crate::{altrep, args, export, import, labels};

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
    fn ffi_permute;
    fn ffi_slice;
    fn ffi_contiguous;
    fn ffi_relabel;
}
