//! Arrays in the forms that XGBoost reads rightly.

use std::ffi::CString;

use mxnd_array::{Array, Device, Export};
use mxnd_exchange::interface::describe;
use mxnd_tensor::{DType, Order, Result};

use crate::library::text;

/// An array interface, with the memory that it describes.
pub(crate) struct Input {
    pub json: CString,
    _exports: Vec<Export>,
}

impl Input {
    /// XGBoost knows no NA but NaN and no bool, and takes strides as unsigned. It works in float32.
    pub fn floats(x: &Array, device: Device) -> Result<Input> {
        let x = match x.dtype() {
            DType::F32 | DType::F64 => x.clone(),
            _ => x.converted(DType::F32, mxnd_array::Placement::Pinned(device), "x")?,
        };
        let layout = x.layout()?;
        let forward = layout
            .dims
            .iter()
            .zip(&layout.strides)
            .all(|(&extent, &stride)| stride > 0 && extent != 1);
        Input::exactly(&if forward { x } else { x.contiguous(Order::Column)? }, device)
    }

    pub fn exactly(x: &Array, device: Device) -> Result<Input> {
        let description = describe(x, device)?;
        Ok(Input { json: text(description.json), _exports: description.exports })
    }
}

/// JSON for `keys`, with the bare `NaN` that XGBoost wants and no JSON writer gives.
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
