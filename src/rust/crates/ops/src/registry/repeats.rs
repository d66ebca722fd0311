//! Larger arrays from the same values: broadcasting, tiling and padding.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{Dims, Error, Kind, Result, broadcast, checked_len, show_dims};

use super::Call;
use super::call::{around, resized, times, wrong_dims};
use super::creation::constant;
use crate::{Term, check};

/// `x` with extents of 1 repeated to fill `dims`, which `arg` gave.
fn stretched(x: &Array, dims: &[usize], arg: &'static str) -> Result<Array> {
    if broadcast(x.dims(), dims).is_none_or(|both| both[..] != *dims) {
        let (own, wanted) = (show_dims(x.dims()), show_dims(dims));
        return Err(Error::about(
            Kind::Shape,
            arg,
            format!("asks for dims {wanted}, to which {own} does not broadcast."),
        ));
    }
    x.stretched(dims)
}

/// `x` with each of `axes` stretched to its extent.
fn stretched_along(
    x: &Array,
    axes: &[usize],
    extents: &[usize],
    arg: &'static str,
) -> Result<Array> {
    if axes.len() != extents.len() {
        let problem =
            format!("must have {} entries, one for each axis, not {}.", axes.len(), extents.len());
        return Err(check::with_dims(x.dims())(Error::about(Kind::Shape, arg, problem)));
    }
    let mut dims = Dims::from(x.dims());
    axes.iter().zip(extents).for_each(|(&axis, &extent)| dims[axis] = extent);
    stretched(x, &dims, arg)
}

fn broadcast_to(call: &Call) -> Result<Array> {
    let (x, shape) = (call.array("data")?, call.wholes("shape", 0, Kind::Shape)?);
    let extent = |(axis, &given): (usize, &i64)| match given {
        0 => x.dims().get(axis).copied().unwrap_or(0),
        _ => given as usize,
    };
    stretched(&x, &shape.iter().enumerate().map(extent).collect::<Dims>(), "shape")
}

fn broadcast_axes(call: &Call) -> Result<Array> {
    let x = call.array("data")?;
    let (axes, sizes) = (call.axes("axis", x.dims())?, call.shape("size")?);
    stretched_along(&x, &axes.unwrap_or_default(), &sizes.unwrap_or_default(), "size")
}

fn broadcast_like(call: &Call) -> Result<Array> {
    let (x, model) = (call.array("lhs")?, call.dims("rhs")?);
    match (call.axes("lhs_axes", x.dims())?, call.axes("rhs_axes", model)?) {
        (None, None) => stretched(&x, model, "rhs"),
        (own, theirs) => {
            let extents: Dims =
                theirs.unwrap_or_default().iter().map(|&axis| model[axis]).collect();
            stretched_along(&x, &own.unwrap_or_default(), &extents, "rhs_axes")
        }
    }
}

/// `x` with each position of `axis` repeated `each` times, and all of that `count` times.
fn repeated(x: &Array, axis: usize, each: usize, count: usize) -> Result<Array> {
    let [inner, len, outer] = around(x.dims(), axis);
    let dims = resized(x.dims(), axis, times(len, times(each, count)))?;
    x.reshaped(&[inner, 1, len, 1, outer])?
        .stretched(&[inner, each, len, count, outer])?
        .reshaped(&dims)
}

fn tile(call: &Call) -> Result<Array> {
    let (x, counts) = (call.array("data")?, call.wholes("reps", 0, Kind::Shape)?);
    let mut dims = Dims::from(x.dims());
    dims.resize(dims.len().max(counts.len()), 1);
    checked_len(
        &dims
            .iter()
            .zip(&counts)
            .map(|(&extent, &count)| times(extent, count as usize))
            .collect::<Dims>(),
    )?;
    counts
        .iter()
        .enumerate()
        .try_fold(x.reshaped(&dims)?, |x, (axis, &count)| repeated(&x, axis, 1, count as usize))
}

fn repeat(call: &Call) -> Result<Array> {
    let (x, each) = (call.array("data")?, call.count("repeats", 0)?);
    match call.axis_or_none("axis", x.dims())? {
        Some(axis) => repeated(&x, axis, each, 1),
        None => repeated(&x.reshaped(&[x.len()])?, 0, each, 1),
    }
}

fn pad(call: &Call) -> Result<Array> {
    let (x, mode) = (call.array("data")?, call.choice("mode", &["constant", "edge", "reflect"])?);
    let widths: Vec<_> =
        call.wholes("pad_width", 0, Kind::Shape)?.iter().map(|&width| width as usize).collect();
    if widths.len() != 2 * x.dims().len() {
        let problem =
            format!("must have two numbers for each dimension, not {} in all.", widths.len());
        return Err(check::with_dims(x.dims())(Error::about(Kind::Shape, "pad_width", problem)));
    }
    let axes = x.dims().iter().zip(widths.chunks(2)).map(|(&len, pair)| (len, pair[1], pair[0]));
    let dims: Dims = axes.clone().map(|(len, before, after)| before + len + after).collect();
    checked_len(&dims)?;
    if mode == "constant" {
        let inside: Vec<_> =
            axes.map(|(count, start, _)| Index::Range { start, count, step: 1 }).collect();
        return constant(call, "constant_value", &dims, x.dtype(), x.placement())?.put(
            &inside,
            &x,
            x.dtype(),
        );
    }
    let index = |(len, before, after): (usize, usize, usize)| {
        let at = Term::positions(0, before + len + after, x.placement()) - before;
        let last = len as f64 - 1.0;
        Ok(match (before.max(after), mode) {
            (0, _) => Index::all(len),
            (_, "edge") if len > 0 => Index::List(at.clamp(0.0, last).get()?),
            (width, "reflect") if width < len => {
                Index::List((last - (last - at.map(Abs)).map(Abs)).get()?)
            }
            _ => {
                return Err(wrong_dims("data", x.dims(), "has too few values to fill `pad_width`"));
            }
        })
    };
    x.take(&axes.map(index).collect::<Result<Vec<_>>>()?)
}

operators! {
    name: "repeats",
    title: "Broadcast, tile and pad",
    about: "Broadcasting gives a view, which takes no memory.",
    parameters: "lhs,rhs The array to broadcast, and one that has the dims to give it.
        shape The new dims, in which 0 keeps an extent.
        size The new extent of each `axis`.
        lhs_axes,rhs_axes MXNet's axes of `lhs` that take their extents from those of `rhs`. The default is all.
        reps How often to repeat along each R dimension, from the first.
        repeats How often to repeat each position.
        mode `\"constant\"` pads with `constant_value`, `\"edge\"` with the nearest value, and `\"reflect\"` with a mirror image about the edge.
        pad_width For each R dimension, from the first, how much to add after it and then before it.
        constant_value A number, or `NA`.",
    returns: "An [MXNDArray] of the same type.",
    setup: "v <- mx.nd.array(matrix(1:3))",
    {
        /// Repeats extents of 1 to fill `shape`.
        "broadcast.to" ("&data, shape") "v, c(3, 2)" => broadcast_to;
        /// Repeats the extent of 1 along each `axis`.
        "broadcast.axis" | "broadcast.axes" ("&data, axis, size") "v, 0, 2" => broadcast_axes;
        /// Repeats extents of 1 to match another array.
        "broadcast.like" ("&lhs, &rhs, lhs_axes, rhs_axes") "v, diag(3)" => broadcast_like;
        /// Repeats the whole array.
        "tile" ("&data, reps") "v, c(2, 3)" => tile;
        /// Repeats each position along `axis`, or with none each value.
        "repeat" ("&data, repeats, axis") "v, 2" => repeat;
        /// Adds a border.
        "pad" | "Pad" ("&data, mode, pad_width, constant_value = 0") "v, 'edge', c(1, 2, 0, 0)" => pad;
    }
}
