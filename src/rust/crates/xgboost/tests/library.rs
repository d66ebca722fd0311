//! Loading XGBoost's library, which each system does in its own way.

use mxnd_tensor::Kind;
use mxnd_xgboost::Library;

#[test]
fn a_missing_library_is_named() {
    let path = std::env::temp_dir().join("no such папка").join("xgboost.dll");
    // SAFETY: there is no such file.
    let error = unsafe { Library::open(&path) }.err().unwrap();
    assert_eq!(error.kind, Kind::Xgboost);
    assert!(error.message.contains("no such папка"), "{}", error.message);
}
