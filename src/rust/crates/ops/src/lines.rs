//! Sorting and the matrix product.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Op, Result};

use crate::{Operand, Term};

/// The int64 positions from 0 that sort `x` along its first axis: stable, with NA and NaN last.
pub fn order(x: &Array, decreasing: bool) -> Result<Array> {
    let short = x.dtype().lane().size() == 4 && x.dims()[0] < 1 << 32;
    let [float, key] = if short { [DType::F32, DType::I32] } else { [DType::F64, DType::I64] };
    let dtype = if x.dtype().widened().is_float() { float } else { key };
    let mut values = x.cast(dtype)?;
    if decreasing {
        values = Array::apply(Op::Neg, dtype, &[&values])?;
    }
    Array::apply(Op::SortKey, key, &[&values])?.order()
}

/// The product of two conformable matrices, in float32 if that is their common type.
pub fn matmul(a: &Operand, b: &Operand) -> Result<Array> {
    let dtype = if a.common_type(b)? == DType::F32 { DType::F32 } else { DType::F64 };
    let [a, b] = [a, b].map(|side| Term::from(&side.array).stored_as(dtype, "x").get());
    a?.matmul(&b?)
}
