//! NumPy's names for element types.

use extended::Extended;
use mxnd_ops::check::quote;
use mxnd_runtime::Array;
use mxnd_tensor::{DType, Error, Kind, Result};

const CODES: [(&str, DType); 12] = {
    use DType::*;
    [
        ("b1", Bool),
        ("f2", F16),
        ("f4", F32),
        ("f8", F64),
        ("i1", I8),
        ("i2", I16),
        ("i4", I32),
        ("i8", I64),
        ("u1", U8),
        ("u2", U16),
        ("u4", U32),
        ("u8", U64),
    ]
};

/// The size in bytes of x87's 80-bit float, including its padding.
const LONG_DOUBLE: usize = 16;

/// An element type as it is stored in another program's memory or file.
#[derive(Clone, Copy)]
pub struct Element {
    pub dtype: DType,
    /// The size in bytes. It is that of `dtype`, except for a long double, which becomes float64.
    pub size: usize,
    pub big_endian: bool,
}

impl From<DType> for Element {
    fn from(dtype: DType) -> Element {
        Element { dtype, size: dtype.size(), big_endian: false }
    }
}

pub fn unsupported(what: &str) -> Error {
    Error::new(Kind::DType, format!("Arrays of {what} are not supported."))
}

impl Element {
    pub fn parse(typestr: &str) -> Result<Element> {
        let code = typestr.strip_prefix(['<', '>', '|', '=']).unwrap_or("");
        let element = match CODES.iter().find(|(known, _)| *known == code) {
            Some(&(_, dtype)) => dtype.into(),
            // On other processors, "f16" names a different format.
            None if code == "f16" && cfg!(target_arch = "x86_64") => {
                Element { size: LONG_DOUBLE, ..DType::F64.into() }
            }
            None => {
                let what = match code.chars().next() {
                    Some('c') => "complex numbers",
                    Some('S' | 'a') => "byte strings",
                    Some('U') => "Unicode strings",
                    Some('M') => "datetimes",
                    Some('m') => "timedeltas",
                    Some('O') => "pickled Python objects",
                    Some('V') => "structured records",
                    Some('t') => "bit fields",
                    _ => "an unknown type",
                };
                return Err(unsupported(&format!("{what} (typestr {})", quote(typestr))));
            }
        };
        Ok(Element { big_endian: typestr.starts_with('>') && element.size > 1, ..element })
    }

    pub fn is_long_double(self) -> bool {
        self.size == LONG_DOUBLE
    }

    /// Converts `bytes`, which holds each element in little-endian order, to an array with `dims`.
    pub fn decode(self, bytes: &Array, dims: &[usize]) -> Result<Array> {
        if !self.is_long_double() {
            return bytes.decoded(dims, self.dtype);
        }
        let convert = |values: &mut [f64]| {
            bytes.read(DType::U8, |bytes: &[u8]| {
                for (value, item) in values.iter_mut().zip(bytes.chunks(LONG_DOUBLE)) {
                    *value = Extended::from_le_bytes(*item.first_chunk().expect("a whole item"))
                        .to_f64();
                }
                Ok(())
            })
        };
        Array::filled(dims, DType::F64, convert)?.placed(bytes.placement())
    }
}

pub fn typestr(dtype: DType, arg: &'static str) -> Result<String> {
    let (code, _) = CODES.iter().find(|(_, known)| *known == dtype).ok_or_else(|| {
        Error::about(
            Kind::DType,
            arg,
            format!("is {}, for which NumPy has no type. Cast it to float32.", dtype.name()),
        )
    })?;
    Ok(format!("{}{code}", if dtype.size() == 1 { '|' } else { '<' }))
}
