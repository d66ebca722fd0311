//! New arrays without randomness.

use mxnd_runtime::{Array, Index, Placement};
use mxnd_tensor::{DType, Error, Kind, MAX_LEN, Op, Result, checked_len};

use super::Call;
use super::call::{missing, times};
use super::parameters::MOST;
use super::triangles::diagonal;
use crate::check::refuse;
use crate::{Term, create};

/// An array filled with the parameter `name`, which `dtype` must be able to hold.
pub(super) fn constant(
    call: &Call,
    name: &'static str,
    dims: &[usize],
    dtype: DType,
    placement: Placement,
) -> Result<Array> {
    let value = Term::number(call.number_or_na(name)?, DType::F64).stored_as(dtype, name).get()?;
    Array::joined(
        &[value.placed(placement)?.stretched(&[checked_len(dims)?])?],
        0,
        &[checked_len(dims)?],
        dtype,
    )?
    .reshaped(dims)
}

fn new_type(call: &Call) -> Result<DType> {
    Ok(call.dtype("dtype", |_| true)?.unwrap_or(DType::F32))
}

fn filled_like(call: &Call, value: f64) -> Result<Array> {
    let x = call.array("data")?;
    call.label(0..x.dims().len());
    create::full(x.dims(), value, x.dtype(), x.placement())
}

fn sizes(call: &Call, sizes: impl FnOnce(&Array) -> Vec<usize>) -> Result<Array> {
    let x = call.array("data")?;
    let sizes = sizes(&x);
    let fill = |slots: &mut [i64]| {
        slots.iter_mut().zip(&sizes).for_each(|(slot, &size)| *slot = size as i64);
        Ok(())
    };
    Array::filled(&[sizes.len()], DType::I64, fill)?.placed(x.placement())
}

fn arange(call: &Call) -> Result<Array> {
    let (first, step, each) =
        (call.finite("start")?, call.finite("step")?, call.count("repeats", 1)?);
    let (start, stop) = if call.has("stop") { (first, call.finite("stop")?) } else { (0.0, first) };
    if step == 0.0 {
        return Err(refuse(Kind::Argument, "step", "a number other than 0", "0"));
    }
    let len = times(((stop - start) / step).ceil() as usize, each);
    if len > MAX_LEN {
        return Err(Error::about(Kind::Shape, "step", "gives more than R's limit of 2^52 values."));
    }
    let placement = call.context()?;
    let steps = Term::positions(0, len, placement);
    let steps = if each > 1 { steps.with(Op::FloorDiv, each) } else { steps };
    (steps.cast(DType::F64) * step + start).get()?.converted(new_type(call)?, placement, "dtype")
}

fn eye(call: &Call) -> Result<Array> {
    let (columns, rows, dtype) = (call.count("N", 0)?, call.count("M", 0)?, new_type(call)?);
    let dims = [if rows == 0 { columns } else { rows }, columns];
    let ones: Index = diagonal(dims, call.whole("k", -MOST, MOST)?);
    let zeros = create::full(&[checked_len(&dims)?], 0.0, dtype, call.context()?)?;
    zeros.put(&[ones], &Array::number(1.0, dtype.widened()), dtype)?.reshaped(&dims)
}

fn target<'a>(call: &'a Call) -> Result<&'a Array> {
    call.target.as_ref().ok_or_else(|| missing("out"))
}

operators! {
    name: "creation",
    title: "Ranges, identity matrices and constant arrays",
    about: "See also [mx.nd.zeros()]. MXNet had the first three only in other languages.",
    parameters: "start,stop,step The range, which leaves out `stop`. With no `stop`, it runs from 0 to `start`.
        repeats How often to give each value.
        N,M The numbers of R's columns and rows, which are MXNet's rows and columns. `M = 0` means `N`.
        k How many of R's rows below the main diagonal the ones lie.
        shape The dims.
        val A number, or `NA`.
        dtype The element type; see [mx.nd.array()].",
    returns: "An [MXNDArray].",
    setup: "m <- mx.nd.array(matrix(1:6, 2))",
    {
        /// Evenly spaced values.
        "arange" ("start, stop, step = 1, repeats = 1, ctx, dtype = 'float32'") "0, 1, 0.25" => arange;
        /// Ones on a diagonal, and zeros elsewhere.
        "eye" ("N, M = 0, k = 0, ctx, dtype = 'float32'") "3" => eye;
        /// One value everywhere.
        "full" ("shape, val, ctx, dtype = 'float32'") "c(2, 3), 7" => |c| {
            constant(c, "val", &c.shape("shape")?.ok_or_else(|| missing("shape"))?, new_type(c)?, c.context()?)
        };
        /// Zeros with the dims, type and context of `data`.
        "zeros.like" ("&data") "m" => |c| filled_like(c, 0.0);
        /// The same with ones.
        "ones.like" ("&data") "m" => |c| filled_like(c, 1.0);
        /// `rev(dim(data))` as int64.
        "shape.array" ("&data") "m" => |c| sizes(c, |x| x.dims().iter().rev().copied().collect());
        /// `length(data)` as int64.
        "size.array" ("&data") "m" => |c| sizes(c, |x| vec![x.len()]);

        "internal.set.value" ("src") "" => |c| {
            let out = target(c)?;
            constant(c, "src", out.dims(), out.dtype(), out.placement())
        };
        "internal.copyto" ("&data") "" => |c| {
            let x = c.array("data")?;
            x.converted(x.dtype(), c.target.as_ref().unwrap_or(&x).placement(), "data")
        };
    }
}
