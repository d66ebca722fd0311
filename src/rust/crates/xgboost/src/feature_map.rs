//! Parses XGBoost's feature maps. Each line has a feature's number from 0, its name and its type.
//!
//! XGBoost puts tabs or spaces between them, and lets a name have spaces in it. R's `write.table`
//! and `write.csv` add quotes, a header and row names, and may separate with commas or semicolons.
//! The numbers must count up, so a map is only read in a dialect that fits every line.

use mxnd_tensor::{Error, Kind, Result};

/// The types that XGBoost lets a feature have.
pub const KINDS: [&str; 5] = ["i", "q", "int", "float", "c"];

const BLANKS: &[char] = &[' ', '\t'];
const SEPARATORS: [&[char]; 4] = [BLANKS, &['\t'], &[','], &[';']];

/// A name and a type.
pub type Feature = (String, &'static str);

#[derive(Clone, Copy)]
struct Dialect {
    separators: &'static [char],
    row_names: bool,
}

/// What is between the quotes, if `field` has them.
fn quoted(field: &str) -> Option<&str> {
    field.strip_prefix('"')?.strip_suffix('"')
}

fn bare(field: &str) -> &str {
    quoted(field).unwrap_or(field)
}

/// R writes a double such as 100000 as `1e+05`.
fn number(field: &str) -> Option<f64> {
    bare(field).parse().ok()
}

/// Unescapes the contents of a quoted field, in which each quote is either preceded by a backslash
/// or doubled. Returns `None` if neither rule accounts for every quote.
fn unescaped(text: &str) -> Option<String> {
    let escape =
        ["\\\"", "\"\""].into_iter().find(|escape| !text.replace(escape, "").contains('"'));
    escape.map(|escape| text.replace(escape, "\""))
}

impl Dialect {
    /// The first field of `line`, and the rest.
    fn split_first(self, line: &str) -> Option<(&str, &str)> {
        let is_whole = |field: &str| !field.starts_with('"') || quoted(field).is_some();
        let (at, _) = line
            .match_indices(self.separators)
            .find(|&(at, _)| is_whole(line[..at].trim_ascii()))?;
        Some((line[..at].trim_ascii(), line[at + 1..].trim_ascii()))
    }

    fn feature(self, line: &str, position: usize) -> Option<Feature> {
        let line = if self.row_names { self.split_first(line)?.1 } else { line };
        let (first, rest) = self.split_first(line)?;
        let (name, last) = rest.rsplit_once(self.separators)?;
        let (name, last) = (name.trim_ascii(), last.trim_ascii());
        let kind = KINDS.into_iter().find(|kind| *kind == bare(last))?;
        let splits = |c| c == '\t' || (c != ' ' && self.separators.contains(&c));
        let name = match quoted(name) {
            Some(text) => unescaped(text)?,
            // Reject a name that is really several fields: either it has a separator in it, or the
            // type is quoted, and a writer that quotes types would have quoted the name too.
            None if name.contains(splits) || quoted(last).is_some() => return None,
            None => name.into(),
        };
        (number(first)? == position as f64 && !name.is_empty() && !name.contains('\0'))
            .then_some((name, kind))
    }

    /// Whether the first `line` is a header, which has no number in it. A feature's line still has
    /// a number even if it is otherwise mistyped.
    fn is_header(self, line: &str) -> bool {
        let mut fields = line.split([' ', '\t', ',', ';']);
        line.contains(self.separators)
            && fields.all(|field| !number(field).is_some_and(f64::is_finite))
    }

    /// Parses `lines` in this dialect. The error has the position of the first feature that does
    /// not fit, and its line number.
    fn read(self, lines: &[(usize, &str)]) -> std::result::Result<Vec<Feature>, (usize, usize)> {
        let header = lines.len() > 1 && self.is_header(lines[0].1);
        let feature = |(k, &(row, line))| self.feature(line, k).ok_or((k, row));
        lines[header.into()..].iter().enumerate().map(feature).collect()
    }
}

/// The name and type of each feature.
pub fn parse(text: &[u8]) -> Result<Vec<Feature>> {
    let refuse = |row, problem: &str| Error::new(Kind::Format, format!("Line {row} {problem}."));
    let mut lines = Vec::new();
    for (row, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        let line = str::from_utf8(line).map_err(|_| refuse(row, "is not UTF-8"))?;
        // A spreadsheet fills its empty rows and columns with separators.
        let is_filler = |c: char| c.is_ascii_whitespace() || c == ',' || c == ';';
        let line = line.trim_start_matches('\u{feff}').trim_ascii().trim_end_matches(is_filler);
        if !line.is_empty() {
            lines.push((row, line));
        }
    }
    // The dialect that gets furthest is the likeliest, so the error is about its line.
    let mut furthest = (0, 0);
    for row_names in [false, true] {
        for separators in SEPARATORS {
            match (Dialect { separators, row_names }).read(&lines) {
                Ok(features) => return Ok(features),
                Err(stop) => furthest = furthest.max(stop),
            }
        }
    }
    let (position, row) = furthest;
    let kinds = KINDS.join(", ");
    Err(refuse(row, &format!("must have the number {position}, a name, and one of {kinds}")))
}
