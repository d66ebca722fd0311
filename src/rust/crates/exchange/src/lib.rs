//! Arrays to and from other programs' formats.

pub mod params;

use mxnd_array::Array;
use mxnd_tensor::{Error, Kind};

/// What a file holds.
pub struct Contents {
    /// None where the file marks an array as absent.
    pub arrays: Vec<Option<Array>>,
    /// One for each array, or none at all.
    pub names: Vec<Vec<u8>>,
}

fn failed(error: std::io::Error) -> Error {
    Error::new(Kind::File, format!("{error}."))
}
