//! A feature map that is read must read the same once written out again.
#![no_main]

use mxnd_xgboost::feature_map::parse;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(features) = parse(bytes) {
        let line = |(k, (name, kind)): (usize, &(String, &str))| {
            format!("{k}\t\"{}\"\t{kind}\n", name.replace('"', "\\\""))
        };
        let text: String = features.iter().enumerate().map(line).collect();
        assert_eq!(parse(text.as_bytes()).ok(), Some(features));
    }
});
