//! Arrow's C data interface, for columns of numbers and logicals, and for lists of them.

mod export;
mod import;

use std::ffi::CStr;

use mxnd_tensor::DType;

pub use self::export::free_released;

const FORMATS: [(&CStr, DType); 12] = {
    use DType::*;
    [
        (c"b", Bool),
        (c"c", I8),
        (c"C", U8),
        (c"s", I16),
        (c"S", U16),
        (c"i", I32),
        (c"I", U32),
        (c"l", I64),
        (c"L", U64),
        (c"e", F16),
        (c"f", F32),
        (c"g", F64),
    ]
};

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

/// The `ArrowSchema` and `ArrowArray` that a producer fills. Dropping this calls their release
/// callbacks, which gives the memory back to the producer.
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
