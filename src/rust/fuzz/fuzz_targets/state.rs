//! What `saveRDS` keeps of an array. One that opens must be saved as it came.
#![no_main]

use mxnd_exchange::state::State;
use mxnd_runtime::Array;

libfuzzer_sys::fuzz_target!(|input: (i32, i32, String, Vec<u8>)| {
    let (version, context, dtype, bytes) = input;
    let copy = |dims: &[usize], dtype| {
        Array::filled(dims, dtype, |to: &mut [u8]| {
            to.copy_from_slice(&bytes);
            Ok(())
        })
    };
    let state = State { version, dtype, context };
    if let Ok(array) = state.array(bytes.len(), copy) {
        mxnd_fuzz::values(&array);
        assert_eq!(State::of(&array).dtype, state.dtype);
        assert_eq!(array.len() * array.dtype().size(), bytes.len());
    }
});
