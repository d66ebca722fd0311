//! Subsetting, assignment and selection by a condition.

use mxnd_runtime::{Array, Device, Index};
use mxnd_tensor::{DType, Dims, Op, Result};

use crate::Operand;
use crate::operand::{holding, storing_type};
use crate::recycle::recycled;
use crate::reduce::{Reduction, accumulate, reduce_all};

/// A mask with more values than this is not materialised just so that the host can search it.
const MOST_STORED: usize = 1 << 27;

/// Converts R's `positions`, counted from 1 and perhaps fractional, to an [`Index::List`].
pub fn list(positions: &Array) -> Result<Index> {
    let positions = positions.reshaped(&[positions.len()])?.cast_exact(DType::I64)?;
    Array::apply_exact(Op::Sub, DType::I64, &[&positions, &Array::number(1.0, DType::I64)])
        .map(Index::List)
}

/// Converts `positions` from 0 to R's positions from 1. They are int32, or float64 if `extent` is
/// too large for that.
pub fn from_one(positions: &Array, extent: usize) -> Result<Array> {
    let dtype = if extent > i32::MAX as usize { DType::F64 } else { DType::I32 };
    Array::apply_exact(Op::Add, dtype, &[&positions.cast_exact(dtype)?, &Array::number(1.0, dtype)])
}

/// `x` at every combination of `indices`. A type that has no NA is widened if an index is NA.
pub fn take(x: &Array, indices: &[Index]) -> Result<Array> {
    for index in indices.iter().filter(|_| x.dtype().bounds().is_some()) {
        if let Index::List(list) = index
            && reduce_all(list, Reduction::Count, false)? < list.len() as f64
        {
            return x.converted(x.dtype().widened(), x.placement(), "x")?.take(indices);
        }
    }
    x.take(indices)
}

/// The type of `x` once `value` is assigned into it. `x` keeps a narrow type if `value` clearly
/// fits it. The values that are not replaced never lose digits.
fn assigned_type(x: &Operand, value: &Operand) -> Result<DType> {
    let (own, common) = (x.array.dtype(), x.common_type(value)?);
    let common = match value.plain {
        true if common == DType::F32 && value.has_long_whole_numbers()? => DType::F64,
        true => common,
        false => holding(own, value.array.dtype()).widened(),
    };
    let fits = match (own.bounds(), value.number) {
        (Some((low, high)), Some(number)) => {
            number.fract() == 0.0 && (low..=high).contains(&(number as i128))
        }
        (Some(_), None) => false,
        (None, _) => value.plain,
    };
    Ok(if value.array.dtype() == own || (fits && common == own.widened()) { own } else { common })
}

/// `x` with `value`, recycled, at every combination of `indices`.
pub fn put(x: &Operand, indices: &[Index], value: &Operand) -> Result<Array> {
    let dtype = assigned_type(x, value)?;

    let values =
        fitted(value, dtype.widened(), &indices.iter().map(Index::count).collect::<Dims>())?;
    x.array.put(indices, &values, dtype)
}

/// `x` with the one `value` wherever `mask`, which broadcasts to it, is true. This stays lazy.
pub fn put_where(x: &Operand, mask: &Array, value: &Operand) -> Result<Array> {
    let dtype = assigned_type(x, value)?;
    let wide = dtype.widened();
    let mask = recycled(mask, x.array.dims())?;
    let mask = Array::apply(Op::Coalesce, DType::Bool, &[&mask, &Array::number(0.0, DType::Bool)])?;
    let result = Array::apply(
        Op::Select,
        wide,
        &[&fitted(value, wide, x.array.dims())?, &x.cast(wide)?, &mask],
    )?;
    if dtype == wide { Ok(result) } else { result.converted(dtype, result.placement(), "value") }
}

/// `x` as a native `dtype`, recycled to broadcast to `dims`.
fn fitted(x: &Operand, dtype: DType, dims: &[usize]) -> Result<Array> {
    match x.number {
        Some(_) => x.cast(dtype),
        None => recycled(&x.array, dims)?.cast(dtype),
    }
}

/// R's `ifelse`, with both branches recycled or cut to the length of `test`.
pub fn select(test: &Array, yes: &Operand, no: &Operand) -> Result<Array> {
    let dtype = storing_type([yes, no])?.widened();
    let [yes, no] = [fitted(yes, dtype, test.dims())?, fitted(no, dtype, test.dims())?];
    Array::apply(Op::Select, dtype, &[&yes, &no, &test.cast(DType::Bool)?])
}

/// Whether `test` is true anywhere, and whether it is false anywhere. This waits for the device.
pub fn outcomes(test: &Array) -> Result<[bool; 2]> {
    let mask = test.cast(DType::Bool)?;
    if mask.is_traced() || mask.device() != Device::Cpu || mask.len() > MOST_STORED {
        let [any, all] = [Reduction::Any, Reduction::All].map(|each| reduce_all(&mask, each, true));
        return Ok([any? == 1.0, all? == 0.0]);
    }
    mask.wait()?;
    // A logical is stored as a byte, of which 0x80 is NA.
    mask.read(DType::Bool, |bytes: &[u8]| {
        Ok([bytes.iter().any(|byte| byte & 0x7F != 0), bytes.contains(&0)])
    })
}

/// The positions from 1 at which the logical `mask` is true. With `keep_na`, an NA in the mask
/// gives an NA among them, as a subscript needs.
pub fn which(mask: &Array, keep_na: bool) -> Result<Array> {
    let (long, mask) = (DType::I64, mask.reshaped(&[mask.len()])?);
    // The length of the result depends on the values, on either device.
    mask.note_read();
    let dtype = if mask.len() > i32::MAX as usize { DType::F64 } else { DType::I32 };
    if mask.len() <= MOST_STORED && mask.dtype() == DType::Bool && mask.device() == Device::Cpu {
        return which_on_host(&mask, keep_na)?.placed(mask.placement());
    }
    let number = |value: f64| Array::number(value, long);
    let chosen = Array::apply(
        Op::Coalesce,
        DType::Bool,
        &[&mask, &Array::number(keep_na.into(), DType::Bool)],
    )?;
    let ranks = accumulate(&chosen, Reduction::Sum, 0)?;
    let count = if mask.is_empty() {
        0.0
    } else {
        reduce_all(&ranks.element(mask.len() - 1)?, Reduction::Sum, false)?
    };
    let place = Array::apply_exact(Op::Sub, long, &[&ranks, &number(1.0)])?;
    let places = Array::apply(Op::Select, long, &[&place, &number(f64::NAN), &chosen])?;
    let position = Array::apply_exact(
        Op::Add,
        long,
        &[&Array::positions(mask.len(), mask.placement()), &number(1.0)],
    )?;
    let positions = Array::apply(Op::Select, long, &[&position, &position, &mask])?;
    Array::number(0.0, dtype).stretched(&[count as usize])?.put(
        &[Index::List(places)],
        &positions,
        dtype,
    )
}

/// Computes [`which`] on the host in one pass. The mask has to be read in any case, to learn the
/// length of the result.
fn which_on_host(mask: &Array, keep_na: bool) -> Result<Array> {
    mask.wait()?;
    // A logical is stored as a byte, of which 0x80 is NA.
    let wanted = if keep_na { 0xFF } else { 0x7F };
    mask.read(DType::Bool, |bytes: &[u8]| {
        let count_in = |part: &[u8]| part.iter().map(|own| u8::from(own & wanted != 0)).sum::<u8>();
        let count = bytes.chunks(128).map(|part| usize::from(count_in(part))).sum();
        Array::filled(&[count], DType::I32, |positions: &mut [i32]| {
            let mut found = 0;
            // Writing every position and keeping only some has no branch to mispredict.
            for (&byte, position) in bytes.iter().zip(1..) {
                let Some(slot) = positions.get_mut(found) else { break };
                *slot = if byte == 0x80 { i32::MIN } else { position };
                found += usize::from(byte & wanted != 0);
            }
            Ok(())
        })
    })
}

/// `parts` side by side along `axis` of an array of `dims`. A part comes with its extent on that
/// axis, and is recycled to fill its place.
pub fn join(parts: &[(Operand, usize)], axis: usize, dims: &[usize]) -> Result<Array> {
    let dtype = storing_type(parts.iter().map(|(part, _)| part))?;
    let fill = |(part, extent): &(Operand, usize)| {
        let mut own = Dims::from(dims);
        own[axis] = *extent;
        let values = match part.array.is_empty() && !own.contains(&0) {
            true => Array::number(f64::NAN, dtype.widened()),
            false => fitted(part, dtype.widened(), &own)?,
        };
        if values.dims() == &own[..] || *extent == 1 { Ok(values) } else { values.stretched(&own) }
    };
    Array::joined(&parts.iter().map(fill).collect::<Result<Vec<_>>>()?, axis, dims, dtype)
}
