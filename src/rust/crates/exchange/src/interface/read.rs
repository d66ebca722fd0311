//! Reads an array interface, and makes an array over the memory that it describes.

use mxnd_ops::Term;
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Error, Kind, MAX_RANK, Op, Result, show_dims};
use serde_json::{Map, Value};

use crate::element::Element;
use crate::strided::{Lender, Strided};
use crate::{columns, masks};

/// Enough for a hundred thousand columns with masks.
const MOST_TEXT: usize = 64 << 20;

fn malformed(problem: impl std::fmt::Display) -> Error {
    Error::about(Kind::Format, "json", problem)
}

/// The JSON object that describes one array. `path` is the prefix of its keys in error messages:
/// empty for the array itself, and "mask." for its mask.
struct Keys<'a> {
    object: &'a Map<String, Value>,
    path: &'static str,
}

/// A whole number. R's JSON writers give large ones as text, or with an exponent.
fn whole(value: &Value) -> Option<i128> {
    match value {
        Value::String(text) => text.parse().ok(),
        _ => (value.as_i64().map(i128::from).or(value.as_u64().map(i128::from))).or(value
            .as_f64()
            .filter(|x| x.fract() == 0.0 && x.abs() < 2f64.powi(53))
            .map(|x| x as i128)),
    }
}

fn wholes<T: TryFrom<i128>>(value: &Value) -> Option<Vec<T>> {
    value
        .as_array()?
        .iter()
        .map(|item| whole(item).filter(|_| item.is_number())?.try_into().ok())
        .collect()
}

impl<'a> Keys<'a> {
    /// Parses the value of `key` with `read`, or gives `None` if it is absent or null. `wanted`
    /// describes a valid value, for the error message.
    fn optional<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let read = |value: &'a Value| {
            let shown = || value.to_string().chars().take(60).collect::<String>();
            read(value).ok_or_else(|| {
                malformed(format!("must have {wanted} as \"{}{key}\", not {}.", self.path, shown()))
            })
        };
        self.object.get(key).filter(|value| !value.is_null()).map(read).transpose()
    }

    fn required<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T> {
        self.optional(key, wanted, read)?
            .ok_or_else(|| malformed(format!("is missing the key \"{}{key}\".", self.path)))
    }

    fn typestr(&self) -> Result<&'a str> {
        self.required("typestr", "text such as \"<f4\"", Value::as_str)
    }

    fn strided(&self, element: Element) -> Result<Strided> {
        let version = |value: &Value| value.as_u64().filter(|&version| version <= 3);
        // Masks are often written without a version.
        match self.path {
            "" => self.required("version", "0 to 3", version).map(drop),
            _ => self.optional("version", "0 to 3", version).map(drop),
        }?;
        let dims: Vec<usize> = self.required("shape", "a list of extents", wholes)?;
        if dims.len() > MAX_RANK {
            return Err(Error::about(
                Kind::Shape,
                "json",
                format!("can have at most {MAX_RANK} dims, not {}.", dims.len()),
            ));
        }
        let strides = |value| wholes(value).filter(|strides| strides.len() == dims.len());
        let strides = self.optional("strides", "a whole number for each extent", strides)?;
        let (address, read_only) = self.required("data", "[address, read-only flag]", |value| {
            match &value.as_array()?[..] {
                [address, Value::Bool(flag)] => Some((whole(address)?.try_into().ok()?, *flag)),
                _ => None,
            }
        })?;
        let stream = |value| whole(value)?.try_into().ok().filter(|&stream: &usize| stream > 0);
        let stream = self.optional("stream", "null, 1, 2 or a handle", stream)?;
        Ok(Strided { address, element, dims: dims.into(), strides, read_only, stream })
    }

    /// Reads this object as the mask of an array with `dims`. Returns logicals that are true where
    /// a value is valid, in a shape that broadcasts to `dims`.
    fn valid(&self, dims: &[usize], lender: &Lender) -> Result<Array> {
        let typestr = self.typestr()?;
        let packed = matches!(typestr.get(1..), Some("t1" | "i1"));
        let mut mask =
            self.strided(if packed { DType::U8.into() } else { Element::parse(typestr)? })?;
        let own = mask.dims.clone();
        let refuse = |problem: &str| {
            let shapes =
                format!("its shape is {}, and the array's {}", show_dims(&own), show_dims(dims));
            Err(Error::about(Kind::Shape, "json", format!("has a mask that {problem}: {shapes}.")))
        };
        let rows = match (dims, &own[..]) {
            (&[rows], &[len]) | (&[rows, 1], &[len, ..])
                if packed || (dims.len() == 1 && len != 1) =>
            {
                if len < rows {
                    return refuse("is too short");
                }
                // Writers pad a mask beyond the last row.
                mask.dims = Dims::from_elem(if packed { rows.div_ceil(8) } else { rows }, 1);
                rows
            }
            _ if packed => return refuse("is made of bits, which only suits one dimension"),
            _ => 0,
        };
        if packed {
            if mask.strides.take().is_some_and(|strides| strides[0] != 1 && rows > 8) {
                return refuse("is made of bits, but is not contiguous");
            }
            let short = |error| Error {
                message: format!("The mask is too short or misplaced. {error}"),
                ..error
            };
            return masks::bits(&mask.array(lender).map_err(short)?, 0, rows)?.reshaped(dims);
        }
        // NumPy broadcasts from the last dimension.
        let padded =
            [&vec![1; dims.len().saturating_sub(mask.dims.len())][..], &mask.dims].concat();
        if padded.len() != dims.len()
            || padded.iter().zip(dims).any(|(&own, &extent)| own != 1 && own != extent)
        {
            return refuse("does not broadcast");
        }
        Term::from(mask.array(lender)).is(Op::Ne, 0.0).or(1.0).reshaped(&padded).get()
    }
}

fn array(value: &Value, lender: &Lender) -> Result<Array> {
    let object =
        value.as_object().ok_or_else(|| malformed("must be an object, or a list of them."))?;
    let keys = Keys { object, path: "" };
    let array = keys.strided(Element::parse(keys.typestr()?)?)?.array(lender)?;
    match keys.optional("mask", "an array interface", Value::as_object)? {
        Some(object) => {
            let valid = Keys { object, path: "mask." }.valid(array.dims(), lender)?;
            masks::apply(array, &valid)
        }
        None => Ok(array),
    }
}

/// The array that `json` describes, or the matrix of a list of columns.
pub fn read(json: &[u8], lender: &Lender) -> Result<Array> {
    if json.len() > MOST_TEXT {
        return Err(malformed(format!(
            "has {} bytes, where the limit is {MOST_TEXT}.",
            json.len()
        )));
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    match serde_json::from_slice(json)
        .map_err(|error| malformed(format!("is not JSON: {error}.")))?
    {
        Value::Array(list) if list.is_empty() => Err(malformed("must list at least one column.")),
        Value::Array(list) => {
            let column = |(k, value)| {
                array(value, lender).map_err(|error| Error {
                    message: format!("In column {}: {error}", k + 1),
                    ..error
                })
            };
            columns::matrix(&list.iter().enumerate().map(column).collect::<Result<Vec<_>>>()?)
        }
        value => array(&value, lender),
    }
}
