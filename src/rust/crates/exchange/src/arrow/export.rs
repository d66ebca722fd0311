//! Exports a matrix as an Arrow array of fixed-size lists, one for each row, over memory that we
//! own.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::CString;
use std::sync::Arc;

use mxnd_ops::Term;
use mxnd_ops::reduce::Reduction;
use mxnd_runtime::{Array, HostView};
use mxnd_tensor::{DType, Op, Result};

use super::{Column, Data, FORMATS, Schema};

const NULLABLE: i64 = 2;

thread_local! {
    /// The memory that is on loan to Arrow. Each entry has a token, of which the Arrow array holds
    /// a clone. Arrow may release an array on any thread, but only this thread can free the memory.
    /// So a release only drops the token, and [`free_released`] frees the memory later.
    static LENT: RefCell<Vec<(Arc<()>, Vec<HostView>)>> = RefCell::default();
}

/// Frees the memory of the arrays that Arrow has released.
pub fn free_released() {
    let mut all = LENT.take();
    all.retain(|own| Arc::strong_count(&own.0) > 1);
    LENT.with_borrow_mut(|lent| lent.append(&mut all));
}

/// The private data of an exported [`Schema`] or [`Data`], which owns what that structure points
/// to.
struct Private<T> {
    /// This field is one pointer, so its address serves as Arrow's list of children.
    child: Option<Box<T>>,
    _rest: Box<dyn Any + Send>,
}

macro_rules! releaser {
    ($name:ident, $type:ty) => {
        unsafe extern "C" fn $name(own: *mut $type) {
            // SAFETY: a consumer calls this once, on a structure that we filled. It may have moved the
            // child, which then has no callback.
            unsafe {
                let private = Box::from_raw((*own).private as *mut Private<$type>);
                if let Some((release, mut child)) =
                    private.child.and_then(|child| Some((child.release?, child)))
                {
                    release(&mut *child);
                }
                (*own).release = None;
            }
        }
    };
}

releaser!(release_schema, Schema);
releaser!(release_data, Data);

/// Boxes `child` and `rest` as a structure's private data. Returns the address of the box, the
/// address of the list of children, and the number of children.
fn private<T>(child: Option<T>, rest: impl Any + Send) -> (usize, usize, i64) {
    let count = child.is_some().into();
    let private =
        Box::into_raw(Box::new(Private { child: child.map(Box::new), _rest: Box::new(rest) }));
    // SAFETY: this only takes an address within the new box.
    (private as usize, unsafe { &raw const (*private).child } as usize, count)
}

fn schema(format: CString, child: Option<Schema>) -> Schema {
    let (text, name) = (format.as_ptr() as usize, c"item".as_ptr() as usize);
    let (private, children, child_count) = private(child, format);
    let release = Some(release_schema as _);
    Schema {
        format: text,
        name,
        flags: NULLABLE,
        child_count,
        children,
        release,
        private,
        ..Schema::default()
    }
}

/// `buffers` starts with the address of the validity bits, or with 0 if all values are valid.
fn data(len: usize, buffers: Vec<usize>, token: Arc<()>, child: Option<Data>) -> Data {
    // Arrow counts the nulls itself if it is told -1.
    let (null_count, buffer_count, list) =
        (-i64::from(buffers[0] != 0), buffers.len() as i64, buffers.as_ptr() as usize);
    let (private, children, child_count) = private(child, (buffers, token));
    let release = Some(release_data as _);
    Data {
        length: len as i64,
        null_count,
        buffer_count,
        buffers: list,
        child_count,
        children,
        release,
        private,
        ..Data::default()
    }
}

/// Packs a logical vector that has no NA into bits, with the low bit of each byte first.
fn packed(logicals: &Term, len: usize) -> Result<HostView> {
    let bits = logicals.cast(DType::F64).padded(0, [0, len.next_multiple_of(8) - len], 0.0);
    let weighted =
        bits.reshaped(&[8, len.div_ceil(8)]) * Term::column(&[1., 2., 4., 8., 16., 32., 64., 128.]);
    weighted
        .reduce(Reduction::Sum, &[0], false)
        .stored_as(DType::U8, "x")
        .get()?
        .host_view(DType::U8)
}

impl Column {
    /// Exports the rows of the matrix `x`, with NA as null. Numbers that are already row-major on
    /// the host are not copied, unless their memory could change.
    pub fn of_rows(x: &Array) -> Result<Column> {
        free_released();
        let (&[rows, width], len) = (x.dims().try_into().expect("a matrix"), x.len());
        let dtype = if x.dtype() == DType::BF16 { DType::F32 } else { x.dtype() };
        let flat = Term::from(x).transposed().flat().get()?;
        let values = Term::from(&flat);
        let is_na = match dtype {
            _ if dtype.is_float() => {
                values.test(Op::IsNa).with(Op::And, values.test(Op::IsNan).test(Op::Not))
            }
            _ if dtype.bounds().is_some() => Term::number(0.0, DType::Bool),
            _ => values.test(Op::IsNa),
        };
        let mut views = vec![match dtype {
            DType::Bool => packed(&values.or(0.0), len)?,
            // Arrow assumes that its memory never changes, so copy memory that could.
            _ if flat.is_live() || flat.is_on_file() => flat.host_copy(dtype)?,
            _ => flat.host_view(dtype)?,
        }];
        views.extend(is_na.anywhere()?.then(|| packed(&is_na.test(Op::Not), len)).transpose()?);
        let (buffers, token) =
            (vec![views.get(1).map_or(0, |own| own.address), views[0].address], Arc::new(()));
        LENT.with_borrow_mut(|lent| lent.push((token.clone(), views)));
        let format = FORMATS.iter().find(|own| own.1 == dtype).expect("each type").0;
        let list = CString::new(format!("+w:{width}")).expect("no NUL");
        Ok(Column {
            schema: schema(list, Some(schema(format.into(), None))),
            data: data(rows, vec![0], token.clone(), Some(data(len, buffers, token, None))),
        })
    }
}
