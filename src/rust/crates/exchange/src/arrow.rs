//! Arrow's C data interface, for columns of numbers and logicals.

use std::ffi::{CStr, c_char};
use std::rc::Rc;

use mxnd_ops::check::quote;
use mxnd_ops::create;
use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Error, Kind, Result};

use crate::element::unsupported;
use crate::masks;
use crate::strided::{Lender, Strided};

#[repr(C)]
#[derive(Default)]
pub struct Schema {
    format: usize,
    name: usize,
    metadata: usize,
    flags: i64,
    child_count: i64,
    children: usize,
    dictionary: usize,
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    private: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct Data {
    length: i64,
    null_count: i64,
    offset: i64,
    buffer_count: i64,
    child_count: i64,
    buffers: usize,
    children: usize,
    dictionary: usize,
    release: Option<unsafe extern "C" fn(*mut Data)>,
    private: usize,
}

/// The two structures that a producer fills. Dropping them gives its memory back.
#[derive(Default)]
pub struct Column {
    pub schema: Schema,
    pub data: Data,
}

impl Drop for Column {
    fn drop(&mut self) {
        // SAFETY: only a producer sets these, for us to call once.
        unsafe {
            self.schema.release.inspect(|release| release(&mut self.schema));
            self.data.release.inspect(|release| release(&mut self.data));
        }
    }
}

fn dtype(format: &str) -> Result<DType> {
    use DType::*;
    let mut known =
        "bcCsSiIlLefg".chars().zip([Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64]);
    let what = match format.chars().next() {
        Some('u' | 'U' | 'v') => "strings",
        Some('z' | 'Z' | 'w') => "binary data",
        Some('d') => "decimals",
        Some('t') => "dates or times",
        _ => "nested values",
    };
    let found = known.find(|(code, _)| format.chars().eq([*code]));
    found
        .map(|(_, dtype)| dtype)
        .ok_or_else(|| unsupported(&format!("{what} (Arrow's format {})", quote(format))))
}

impl Column {
    /// The values, with nulls as NA. Without any, numbers stay in Arrow's memory.
    ///
    /// # Safety
    /// The structures must be as [`Default`] or a producer left them.
    pub unsafe fn array(self, placement: Placement) -> Result<Array> {
        if self.schema.release.is_none() || self.data.release.is_none() {
            return Err(Error::new(
                Kind::Format,
                "Arrow has not exported this array, or has freed it.",
            ));
        }
        if self.schema.dictionary != 0 {
            return Err(unsupported("factors (Arrow's dictionaries)"));
        }
        let (first, len) = (self.data.offset as usize, self.data.length as usize);
        // SAFETY: a schema's format is a C string.
        let format =
            unsafe { CStr::from_ptr(self.schema.format as *const c_char) }.to_string_lossy();
        if format == "n" {
            return create::full(&[len], f64::NAN, DType::Bool, placement);
        }
        let (dtype, has_nulls) = (dtype(&format)?, self.data.null_count != 0);
        // SAFETY: these types have two buffers, which never change and last until the release.
        let ([validity, values], lender) = unsafe {
            (
                *(self.data.buffers as *const [usize; 2]),
                Lender::fixed(Rc::new(self), None, placement),
            )
        };
        let bits = |address: usize| {
            let bytes = Strided::vector(
                (address + first / 8) as u64,
                DType::U8,
                (first % 8 + len).div_ceil(8),
            );
            masks::bits(&bytes.array(&lender)?, first % 8, len)
        };
        let values = match dtype {
            DType::Bool if len > 0 => bits(values),
            _ => Strided::vector((values + first * dtype.size()) as u64, dtype, len).array(&lender),
        }?;
        if has_nulls && validity != 0 && len > 0 {
            masks::apply(values, &bits(validity)?)
        } else {
            Ok(values)
        }
    }
}
