//! Files, from seeds that MXNet wrote.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mxnd_fuzz::load(bytes));
