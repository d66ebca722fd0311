#![no_main]

use mxnd_exchange::files::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mxnd_fuzz::load(Format::Params, bytes));
