//! Array interfaces whose addresses are offsets into a buffer.
#![no_main]

use std::rc::Rc;

use mxnd_exchange::{Lender, interface};
use mxnd_runtime::Placement;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    mxnd_fuzz::limit_memory();
    let buffer: Rc<Vec<u8>> = Rc::new((0..1000).map(|k| (k * 37) as u8).collect());
    let range = buffer.as_ptr_range();
    let range = range.start as usize..range.end as usize;
    // SAFETY: the lender keeps the buffer, which nothing writes to.
    let lender = unsafe { Lender::fixed(buffer, Some(range), Placement::Auto) };
    if let Ok(array) = interface::read(json, &lender) {
        mxnd_fuzz::values(&array);
    }
});
