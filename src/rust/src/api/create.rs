//! Making arrays, and copying them between types and devices.

use extendr_api::prelude::*;
use mxnd_ops::create;
use mxnd_runtime::{Array, Device, Placement};
use mxnd_tensor::{DType, Kind};

use crate::call::guard;
use crate::import::Owner;
use crate::options::PLACEMENT;
use crate::{altrep, args, export, import, labels, trace};

/// The largest whole number below which doubles have no gaps.
const MAX_SEED: i64 = 1 << 53;

#[extendr]
fn ffi_array(x: Robj, ctx: Robj, dtype: Robj) -> Robj {
    guard(|| {
        let (placement, dtype) =
            (args::placement(&ctx, "ctx")?, args::dtype(&dtype)?.unwrap_or(DType::F32));
        trace::note_operand(false);
        let array = import::source(&x, "src.array")?.converted(dtype, placement, "src.array")?;
        Ok(labels::set(export::ndarray(array)?, &labels::of(&x)))
    })
}

#[extendr]
fn ffi_as_ndarray(x: Robj, ctx: Robj, dtype: Robj, copy: bool) -> Robj {
    guard(|| {
        trace::note_operand(false);
        let known = altrep::value(&x)?;
        let own = known.as_ref().map(Array::placement);
        let placement =
            own.filter(|_| ctx.is_null()).map_or_else(|| args::placement(&ctx, "ctx"), Ok)?;
        // Memory that is not R's own may belong to another array, which a write must not reach.
        let owner = if copy || !altrep::is_ordinary(&x) { Owner::User } else { Owner::Sharer };
        let on_host = Placement::Pinned(Device::Cpu);
        let array = known.map_or_else(|| import::owned_by(owner, &x, "x", on_host), Ok)?;
        let dtype = args::dtype(&dtype)?.unwrap_or(array.dtype());
        let (same_type, shares) = (dtype == array.dtype(), array.is_live());
        let array = match placement {
            _ if same_type && own == Some(placement) && copy => {
                let own = if shares { array.detached()? } else { array };
                return Ok(labels::copy_all(&x, export::vector(own)?));
            }
            _ if same_type
                && own == Some(placement)
                && altrep::is_ndarray(&x)
                && !altrep::is_proxy(&x) =>
            {
                return Ok(x.clone());
            }
            // The values stay where they are until work on them is routed elsewhere.
            Placement::Auto if same_type && !(shares && copy) => array.placed(placement)?,
            _ if same_type && !copy && placement == array.placement() => array,
            _ => array.converted(dtype, placement, "x")?,
        };
        Ok(labels::copy(&x, export::vector(array)?))
    })
}

#[extendr]
fn ffi_copy_to(src: Robj, ctx: Robj) -> Robj {
    guard(|| {
        trace::note_operand(false);
        let (placement, array) = (args::placement(&ctx, "ctx")?, import::source(&src, "src")?);
        Ok(labels::copy(&src, export::vector(array.converted(array.dtype(), placement, "src")?)?))
    })
}

/// Converts `value`, base R's plain result from `x`, to an NDArray in the context of `x`. With
/// `narrow`, doubles become float32 if `x` computes in that type.
#[extendr]
fn ffi_like(value: Robj, x: Robj, narrow: bool) -> Robj {
    guard(|| {
        let (array, like) = (import::source(&value, "value")?, import::array(&x, "x")?);
        let narrow = narrow && array.dtype() == DType::F64 && like.dtype().widened() == DType::F32;
        let dtype = if narrow { DType::F32 } else { array.dtype() };
        Ok(labels::copy_all(
            &value,
            export::vector(array.converted(dtype, like.placement(), "value")?)?,
        ))
    })
}

#[extendr]
fn ffi_full(shape: Robj, value: f64, ctx: Robj, dtype: Robj) -> Robj {
    guard(|| {
        let (dims, dtype) = (args::shape(&shape)?, args::dtype(&dtype)?.unwrap_or(DType::F32));
        export::ndarray(create::full(&dims, value, dtype, args::placement(&ctx, "ctx")?)?)
    })
}

#[extendr]
fn ffi_check_seed(seed: Robj) -> Robj {
    guard(|| Ok(args::whole(&seed, "seed", -MAX_SEED, MAX_SEED, Kind::Argument)? as f64))
}

/// Draws a normal or uniform sample. `stream` is the generator's key and the sample's number.
#[extendr]
fn ffi_random(
    normal: bool,
    shape: Robj,
    a: Robj,
    b: Robj,
    ctx: Robj,
    dtype: Robj,
    stream: &[f64],
) -> Robj {
    guard(|| {
        let (dims, dtype) = (args::shape(&shape)?, args::dtype(&dtype)?.unwrap_or(DType::F32));
        let (placement, stream) = (args::placement(&ctx, "ctx")?, &trace::stream(stream)?);
        trace::note_operand(false);
        export::ndarray(match normal {
            true => create::normal(
                &dims,
                [args::finite(&a, "mean")?, args::finite(&b, "sd")?],
                "sd",
                stream,
                dtype,
                placement,
            )?,
            false => create::uniform(
                &dims,
                [args::finite(&a, "min")?, args::finite(&b, "max")?],
                ["min", "max"],
                stream,
                dtype,
                placement,
            )?,
        })
    })
}

#[extendr]
fn ffi_check_device_id(id: Robj) -> Robj {
    guard(|| Ok(args::whole(&id, "dev.id", 0, i32::MAX.into(), Kind::Device)? as i32))
}

#[extendr]
fn ffi_set_default_context(ctx: Robj) -> Robj {
    guard(|| args::placement(&ctx, "new").map(|placement| PLACEMENT.set(placement)))
}

extendr_module! {
    mod create;
    fn ffi_array;
    fn ffi_as_ndarray;
    fn ffi_copy_to;
    fn ffi_like;
    fn ffi_full;
    fn ffi_check_seed;
    fn ffi_random;
    fn ffi_check_device_id;
    fn ffi_set_default_context;
}
