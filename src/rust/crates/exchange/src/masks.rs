//! Converts other libraries' validity masks to NA.

use mxnd_ops::Term;
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Op, Result};

/// Unpacks `len` bits of `bytes`, starting at bit `first`, into a logical vector. The low bit of
/// each byte comes first.
pub fn bits(bytes: &Array, first: usize, len: usize) -> Result<Array> {
    let weights = Array::filled(&[8], DType::I32, |weights: &mut [i32]| {
        weights.iter_mut().enumerate().for_each(|(bit, weight)| *weight = 1 << bit);
        Ok(())
    })?;
    let shifted =
        Term::from(bytes).reshaped(&[1, bytes.len()]).with(Op::FloorDiv, Term::from(weights));
    shifted.with(Op::Mod, 2.0).is(Op::Eq, 1.0).flat().get()?.sliced(0, first, len, 1)
}

/// Returns `x` with NA where the logical `valid` is false. If all values are valid, this is `x`
/// itself. Otherwise, a type that has no NA is widened to one that does.
pub fn apply(x: Array, valid: &Array) -> Result<Array> {
    x.placement().join(valid.placement())?;
    let valid = Term::from(valid);
    if !valid.test(Op::Not).anywhere()? {
        return Ok(x);
    }
    let dtype = if x.dtype().bounds().is_some() { x.dtype().widened() } else { x.dtype() };
    let values = match x.dtype() {
        // Zero the masked values first, so that they cannot cause a warning about lost digits.
        DType::U64 => valid
            .choose(Term::from(x.reinterpreted(DType::I64)), 0.0)
            .then(|bits| mxnd_ops::checked(&bits.reinterpreted(DType::U64)?)),
        _ => x.into(),
    };
    let na = Term::from(Array::constant(mxnd_tensor::Scalar::na(dtype.lane()), dtype.widened()));
    valid.choose(values, na).stored_as(dtype, "x").get()
}
