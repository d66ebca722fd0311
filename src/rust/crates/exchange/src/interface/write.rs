//! Describes an array's memory to another library as an array interface.

use mxnd_ops::Term;
use mxnd_runtime::{Array, Device, Export};
use mxnd_tensor::{DType, Op, Result};
use serde_json::{Value, json};

use crate::element::typestr;

/// The JSON text of an array interface. Its addresses are valid for as long as `exports` live.
pub struct Description {
    pub json: String,
    pub exports: Vec<Export>,
}

fn object(export: &Export) -> Result<Value> {
    let strides: Vec<_> =
        export.layout.strides.iter().map(|stride| stride * export.dtype.size() as isize).collect();
    let on_gpu = export.device != Device::Cpu;
    // For an empty array, CUDA's interface requires a null pointer, but XGBoost refuses a null
    // pointer on the host.
    let address = if on_gpu && export.layout.is_empty() { 0 } else { export.address };
    let mut object = json!({
        "data": [address, !export.writable],
        "shape": export.layout.dims[..],
        "strides": strides,
        "typestr": typestr(export.dtype, "x")?,
        "version": 3,
    });
    if on_gpu {
        object["stream"] = Value::Null;
    }
    Ok(object)
}

/// The interface of values that have no NA.
pub fn of_export(export: &Export) -> Result<String> {
    object(export).map(|object| object.to_string())
}

/// The interface of `array` on `device`. Other libraries would read a logical or integer NA as an
/// ordinary number, so an array that has any is given a mask.
pub fn describe(array: &Array, device: Device) -> Result<Description> {
    typestr(array.dtype(), "x")?;
    let mut exports = vec![array.export(device)?];
    let mut whole = object(&exports[0])?;
    let has_coded_na = matches!(array.dtype(), DType::Bool | DType::I32 | DType::I64);
    if has_coded_na && Term::from(array).test(Op::IsNa).anywhere()? {
        exports.push(Term::from(array).test(Op::IsNa).test(Op::Not).get()?.export(device)?);
        whole["mask"] = object(&exports[1])?;
    }
    Ok(Description { json: whole.to_string(), exports })
}
