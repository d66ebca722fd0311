//! R's dimnames, as a safetensors file keeps them in its metadata.
//!
//! The key `"dimnames"` holds JSON text: an object with an entry for each array that has any. That is a
//! list with `[title, labels]` for each dimension. The title is text, which may be empty, and the labels
//! are null or a list of text and nulls, which stand for NA.

use indexmap::IndexMap;
use mxnd_tensor::Result;

use crate::files::damaged;

pub const KEY: &str = "dimnames";

/// The title and the labels of each dimension. It is empty for an array that has no dimnames.
pub type Dimnames = Vec<Labels>;
type Labels = (String, Option<Vec<Option<String>>>);

/// The JSON text for the dimnames of the arrays called `names`, or `None` if none of them has any.
pub(crate) fn to_text(names: &[String], all: &[Dimnames]) -> Option<String> {
    let named: IndexMap<_, _> = names.iter().zip(all).filter(|own| !own.1.is_empty()).collect();
    (!named.is_empty()).then(|| serde_json::to_string(&named).expect("text is JSON"))
}

/// The dimnames in `text` for each of the arrays with these names and dims.
pub(crate) fn from_text<'a>(
    text: &str,
    arrays: impl Iterator<Item = (&'a str, &'a [usize])>,
) -> Result<Vec<Dimnames>> {
    let mut named: IndexMap<String, Dimnames> = serde_json::from_str(text)
        .map_err(|error| damaged(format!("They are damaged: {error}")))?;
    let take = |(name, dims): (&str, &[usize])| {
        let own = named.swap_remove(name).unwrap_or_default();
        let fits = |((title, labels), &extent): (&Labels, &usize)| {
            let mut texts = labels.iter().flatten().flatten().chain([title]);
            labels.as_ref().is_none_or(|all| all.len() == extent)
                && !texts.any(|text| text.contains('\0'))
        };
        match own.is_empty() || (own.len() == dims.len() && own.iter().zip(dims).all(fits)) {
            true => Ok(own),
            false => {
                Err(damaged(format!("Those of {} do not fit it", mxnd_ops::check::quote(name))))
            }
        }
    };
    arrays.map(take).collect()
}
