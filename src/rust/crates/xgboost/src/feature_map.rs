//! Feature maps. Each line has a feature's number from 0, its name and its type, with tabs or spaces
//! between. A name may have spaces in it.

use mxnd_tensor::{Error, Kind, Result};

/// The types that XGBoost lets a feature have.
pub const KINDS: [&str; 5] = ["i", "q", "int", "float", "c"];

fn is_blank(c: char) -> bool {
    c.is_ascii_whitespace()
}

/// The name and type of each feature.
pub fn parse(text: &[u8]) -> Result<Vec<(&str, &str)>> {
    let mut features = Vec::new();
    for (k, line) in text.split(|&byte| byte == b'\n').enumerate() {
        let refuse = |problem: &str| Error::new(Kind::Format, format!("Line {} {problem}.", k + 1));
        let line = str::from_utf8(line).map_err(|_| refuse("is not UTF-8"))?;
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        if line.is_empty() {
            continue;
        }
        let number = features.len();
        features.push(feature(line, number).ok_or_else(|| {
            refuse(&format!(
                "must have the number {number}, a name, and one of {}",
                KINDS.join(", ")
            ))
        })?);
    }
    Ok(features)
}

fn feature(line: &str, number: usize) -> Option<(&str, &str)> {
    let (first, rest) = line.split_once(is_blank)?;
    let (name, kind) = rest.trim_ascii().rsplit_once(is_blank)?;
    (first.parse() == Ok(number) && KINDS.contains(&kind) && !name.contains('\0'))
        .then(|| (name.trim_ascii(), kind))
}
