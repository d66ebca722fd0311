//! Joins columns of mixed types into one matrix.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, Result, show_dims};

/// The dtype of a matrix that holds `columns`. It follows the promotion of arithmetic, except that
/// float32 with integers of 32 bits or more gives float64, so that they keep their values.
fn holding(columns: &[Array]) -> DType {
    let promoted = columns.iter().map(Array::dtype).reduce(mxnd_ops::promote).unwrap_or(DType::F32);
    let long = |column: &Array| !column.dtype().is_float() && column.dtype().size() >= 4;
    if promoted == DType::F32 && columns.iter().any(long) { DType::F64 } else { promoted }
}

pub fn matrix(columns: &[Array]) -> Result<Array> {
    let (rows, dtype) = (columns.first().map_or(0, Array::len), holding(columns));
    let part = |(k, column): (usize, &Array)| {
        let refuse =
            |kind, problem: String| Err(Error::new(kind, format!("Column {} {problem}.", k + 1)));
        match *column.dims() {
            [len] | [len, 1] if len != rows => {
                refuse(Kind::Shape, format!("has {len} rows, but the first has {rows}"))
            }
            [len] | [len, 1] if len > i32::MAX as usize => {
                refuse(Kind::Shape, "has more rows than an R matrix can".into())
            }
            [_] | [_, 1] if column.placement().join(columns[0].placement()).is_err() => refuse(
                Kind::Device,
                format!("is on {}, but the first is on {}", column.device(), columns[0].device()),
            ),
            [_] | [_, 1] if dtype == DType::F64 => mxnd_ops::checked(column),
            [_] | [_, 1] => Ok(column.clone()),
            _ => refuse(
                Kind::Shape,
                format!("must have one dimension, but has the shape {}", show_dims(column.dims())),
            ),
        }
    };
    let parts = columns.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?;
    Array::joined(&parts, 1, &[rows, columns.len()], dtype)
}
