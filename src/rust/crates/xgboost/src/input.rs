//! Converts arrays to the types and layouts that XGBoost reads correctly.

use std::ffi::CString;

use mxnd_exchange::interface::describe;
use mxnd_ops::Term;
use mxnd_runtime::{Array, Device, Export, Placement};
use mxnd_tensor::{DType, Op, Order, Result};

use crate::library::text;

/// An array interface, with the memory that it describes.
pub(crate) struct Input {
    pub json: CString,
    _exports: Vec<Export>,
}

impl Input {
    /// Describes `x` as floats with positive strides, converting or copying it if need be. XGBoost
    /// has no bool and no NA other than NaN, and reads strides as unsigned. It works in float32.
    pub fn floats(x: &Array, device: Device) -> Result<Input> {
        let x = match x.dtype() {
            DType::F32 | DType::F64 => x.clone(),
            _ => x.converted(DType::F32, Placement::Pinned(device), "x")?,
        };
        let layout = x.layout();
        let forward = layout
            .dims
            .iter()
            .zip(&layout.strides)
            .all(|(&extent, &stride)| stride > 0 && extent != 1);
        Input::exactly(&if forward { x } else { x.contiguous(Order::Column)? }, device)
    }

    /// Describes the features `x`, and returns the value that XGBoost should treat as missing.
    ///
    /// XGBoost compares with `missing` in float32, where other values of a wider type could round
    /// to the same number. So unless `x` is float32, the missing values are replaced with NaN here.
    pub fn features(x: &Array, missing: f64, device: Device) -> Result<(Input, f64)> {
        if missing.is_nan() || x.dtype() == DType::F32 {
            return Ok((Input::floats(x, device)?, missing));
        }
        let values = Term::from(x);
        let is_int64 = missing.fract() == 0.0 && missing.abs() < i64::MAX as f64;
        let exact = if x.dtype() == DType::I64 && is_int64 { DType::I64 } else { DType::F64 };
        let gaps = values.cast(exact).is(Op::Eq, missing);
        let marked = gaps.choose(f64::NAN, values.cast(DType::F64)).get()?;
        let marked = marked.converted(DType::F32, Placement::Pinned(device), "x")?;
        Ok((Input::floats(&marked, device)?, f64::NAN))
    }

    pub fn exactly(x: &Array, device: Device) -> Result<Input> {
        let description = describe(x, device)?;
        Ok(Input { json: text(description.json), _exports: description.exports })
    }
}

/// The JSON object `keys` with an entry for `missing` added. That entry is written by hand, because
/// XGBoost wants a bare `NaN`, which JSON writers do not produce.
pub(crate) fn config(missing: f64, keys: serde_json::Value) -> CString {
    let missing = match missing as f32 {
        missing if missing.is_nan() => "NaN".into(),
        missing if missing.is_infinite() => {
            if missing < 0.0 { "-Infinity" } else { "Infinity" }.into()
        }
        missing => format!("{missing:E}"),
    };
    text(format!("{{\"missing\":{missing},{}", &keys.to_string()[1..]))
}
