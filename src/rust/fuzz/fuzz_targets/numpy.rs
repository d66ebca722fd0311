//! NumPy's files and safetensors, told apart by their first byte.
#![no_main]

use mxnd_exchange::files::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let format = match bytes.first() {
        Some(0x93) => Format::Npy,
        Some(b'P') => Format::Npz,
        _ => Format::Safetensors,
    };
    mxnd_fuzz::load(format, bytes);
});
