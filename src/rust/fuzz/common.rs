//! What the targets share.

use mxnd_exchange::files;
use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Result};

/// A small input may describe a huge array, which is no fault but would take too long.
pub const MOST_VALUES: usize = 1 << 16;

/// Has host memory run out early, for the same reason.
pub fn limit_memory() {
    mxnd_tensor::faults::cap_host(1 << 22);
}

/// Reads every value, so that the sanitizer sees any that lies out of bounds.
pub fn values(array: &Array) -> Option<Result<Vec<u64>>> {
    let bits = |values: &[f64]| Ok(values.iter().map(|value| value.to_bits()).collect());
    (array.len() <= MOST_VALUES).then(|| array.read(DType::F64, bits))
}

/// Loads `bytes` as a file, both read and mapped, which must agree.
pub fn load(bytes: &[u8]) {
    limit_memory();
    let path = std::env::temp_dir().join(format!("mxnd-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).expect("a temporary file");
    let [read, mapped] = [false, true].map(|map| {
        let contents = files::load(&path, Placement::Auto, map).ok()?;
        let facts = |array: &Array| (array.dims().to_vec(), values(array).map(Result::ok));
        Some((contents.arrays.iter().flatten().map(facts).collect::<Vec<_>>(), contents.names))
    });
    std::fs::remove_file(&path).expect("the same file");
    assert_eq!(read, mapped);
}
