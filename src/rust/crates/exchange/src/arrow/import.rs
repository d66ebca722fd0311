//! Imports the columns that Arrow has exported, sharing their memory where possible.

use std::ffi::{CStr, c_char};
use std::rc::Rc;

use mxnd_ops::check::quote;
use mxnd_ops::{Term, create};
use mxnd_runtime::{Array, Index, Placement};
use mxnd_tensor::{DType, Error, Kind, Result};

use super::{Column, Data, FORMATS, Schema};
use crate::element::unsupported;
use crate::masks;
use crate::strided::{Lender, Strided};

/// A column or its child. The structures and their buffers last as long as `lender`.
struct Part<'a> {
    schema: &'a Schema,
    data: &'a Data,
    lender: &'a Lender,
    placement: Placement,
}

impl Part<'_> {
    fn format(&self) -> String {
        // SAFETY: a schema's format is a C string.
        unsafe { CStr::from_ptr(self.schema.format as *const c_char) }.to_string_lossy().into()
    }

    /// The dtype of the values. If they are not numbers or logicals, the error describes them, for
    /// use in a message.
    fn dtype(&self) -> std::result::Result<DType, String> {
        let format = self.format();
        let what = match (
            FORMATS.iter().find(|own| own.0.to_bytes() == format.as_bytes()),
            format.chars().next(),
        ) {
            _ if self.schema.dictionary != 0 => return Err("factors (Arrow's dictionaries)".into()),
            (Some(&(_, dtype)), _) => return Ok(dtype),
            (_, Some('n')) => return Ok(DType::Bool),
            (_, Some('u' | 'U' | 'v')) => "strings",
            (_, Some('z' | 'Z' | 'w')) => "binary data",
            (_, Some('d')) => "decimals",
            (_, Some('t')) => "dates or times",
            _ => "nested values",
        };
        Err(format!("{what} (Arrow's format {})", quote(&format)))
    }

    fn buffer(&self, k: usize) -> usize {
        assert!((k as i64) < self.data.buffer_count);
        // SAFETY: the list has that many addresses.
        unsafe { *(self.data.buffers as *const usize).add(k) }
    }

    /// Unpacks `len` bits of buffer `k` into logicals, starting with the bit for value `first`.
    fn bits(&self, k: usize, first: usize, len: usize) -> Result<Array> {
        let first = first + self.data.offset as usize;
        let bytes = Strided::vector(
            (self.buffer(k) + first / 8) as u64,
            DType::U8,
            (first % 8 + len).div_ceil(8),
        );
        masks::bits(&bytes.array(self.lender)?, first % 8, len)
    }

    fn has_nulls(&self) -> bool {
        self.data.null_count != 0 && self.buffer(0) != 0
    }

    fn is_valid(&self, k: usize) -> bool {
        let bit = k + self.data.offset as usize;
        // SAFETY: the first buffer has a bit for each value, if there is one.
        !self.has_nulls()
            || unsafe { *(self.buffer(0) as *const u8).add(bit / 8) } >> (bit % 8) & 1 == 1
    }

    /// `len` values from number `first` on.
    fn values(&self, dtype: DType, first: usize, len: usize) -> Result<Array> {
        if len == 0 || self.format() == "n" {
            return create::full(
                &[len],
                if len == 0 { 0.0 } else { f64::NAN },
                dtype,
                self.placement,
            );
        }
        let address = self.buffer(1) + (first + self.data.offset as usize) * dtype.size();
        let values = match dtype {
            DType::Bool => self.bits(1, first, len),
            _ => Strided::vector(address as u64, dtype, len).array(self.lender),
        }?;
        if self.has_nulls() { masks::apply(values, &self.bits(0, first, len)?) } else { Ok(values) }
    }

    /// Converts a column of lists to a matrix with a row for each list. `start(row)` gives the
    /// index at which that row begins in the child. `width` is the lists' length, if the type fixes
    /// it.
    fn rows(&self, width: Option<usize>, start: impl Fn(usize) -> usize) -> Result<Array> {
        // SAFETY: a list has one child, which lasts as long as it does.
        let (schema, data) = unsafe {
            (
                &**(self.schema.children as *const *const Schema),
                &**(self.data.children as *const *const Data),
            )
        };
        let (child, count) = (Part { schema, data, ..*self }, self.data.length as usize);
        let (mut rows, len) = ((0..count).filter(|&row| self.is_valid(row)), |row: usize| {
            start(row + 1) - start(row)
        });
        let dtype = child.dtype().map_err(|what| {
            let row = rows.clone().find(|&row| len(row) > 0).unwrap_or(0) + 1;
            Error::new(Kind::DType, format!("Row {row} has {what}, which an NDArray cannot hold."))
        })?;
        let first = rows.next();
        let width = width.or(first.map(len)).unwrap_or(0);
        if let Some((row, first)) = rows.find(|&row| len(row) != width).zip(first) {
            let (row, own, first) = (row + 1, len(row), first + 1);
            let problem = format!(
                "Row {row} has a length of {own}, but row {first} has {width}. A matrix needs equal ones."
            );
            return Err(Error::new(Kind::Shape, problem));
        }
        if count == 0 || width == 0 {
            return create::full(&[count, width], 0.0, dtype, self.placement);
        }
        let values = child.values(dtype, start(0), start(count) - start(0))?;
        let columns = match (0..count).all(|row| len(row) == width) {
            true => values.reshaped(&[width, count])?,
            // A null row may have any length, so gather the rows. A null row takes the child's
            // first values, which are then masked.
            false => {
                let starts = Array::filled(&[count], DType::I64, |all: &mut [i64]| {
                    (0..count)
                        .filter(|&row| self.is_valid(row))
                        .for_each(|row| all[row] = (start(row) - start(0)) as i64);
                    Ok(())
                })?;
                values
                    .windows(0, width)?
                    .permuted(&[1, 0])?
                    .take(&[Index::all(width), Index::List(starts)])?
            }
        };
        let valid = || Term::from(self.bits(0, 0, count)).reshaped(&[1, count]).get();
        if self.has_nulls() { masks::apply(columns, &valid()?)? } else { columns }.permuted(&[1, 0])
    }

    /// Where row `k` of a list begins, by its offsets of type `T`.
    fn offset<T: Copy + Into<i64>>(&self, k: usize) -> usize {
        // SAFETY: the second buffer has an offset for each row, and one more.
        unsafe { (self.buffer(1) as *const T).add(self.data.offset as usize + k).read_unaligned() }
            .into() as usize
    }
}

impl Column {
    /// Converts the column to a vector, or a column of lists to a matrix with a row for each. Nulls
    /// become NA. If there are no nulls, numbers stay in Arrow's memory and are not copied.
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
        let own = Rc::new(self);
        // SAFETY: the buffers never change, and last until the release.
        let lender = &unsafe { Lender::fixed(own.clone(), None, placement) };
        let whole = Part { schema: &own.schema, data: &own.data, lender, placement };
        let format = whole.format();
        match (&format[..], format.strip_prefix("+w:").and_then(|width| width.parse().ok())) {
            (_, Some(width)) => {
                whole.rows(Some(width), |row| (own.data.offset as usize + row) * width)
            }
            ("+l", _) => whole.rows(None, |row| whole.offset::<i32>(row)),
            ("+L", _) => whole.rows(None, |row| whole.offset::<i64>(row)),
            _ => whole.values(
                whole.dtype().map_err(|what| unsupported(&what))?,
                0,
                own.data.length as usize,
            ),
        }
    }
}
