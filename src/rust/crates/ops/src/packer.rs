//! Collects batches and concatenates them along the last axis.

use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Dims, Error, Kind, Result, checked_len, show_dims};

use crate::holding;

/// The batches so far. Arrays never change, so `push` only keeps its batch, and each value is
/// copied once, by `get`.
#[derive(Default)]
pub struct Packer {
    parts: Vec<Array>,
    /// The dims, type and placement of the concatenated parts.
    whole: Option<(Dims, DType, Placement)>,
}

impl Packer {
    /// Adds a batch of rank 1 or more. On an error the packer is as it was.
    pub fn push(&mut self, batch: &Array) -> Result<()> {
        let mut whole = (Dims::from(batch.dims()), batch.dtype(), batch.placement());
        if let Some((dims, dtype, placement)) = &self.whole {
            let last = dims.len() - 1;
            if whole.0.len() != dims.len() || whole.0[..last] != dims[..last] {
                let (given, held) = (show_dims(&whole.0), show_dims(dims));
                let problem = format!(
                    "has dims {given}, but the packer holds {held}; only the last extent may differ."
                );
                return Err(Error::about(Kind::Shape, "x", problem));
            }
            whole.0[last] += dims[last];
            whole = (whole.0, holding(*dtype, whole.1), placement.join(whole.2)?);
        }
        checked_len(&whole.0)?;
        if whole.0.len() > 1 && whole.0[whole.0.len() - 1] > i32::MAX as usize {
            return Err(Error::about(
                Kind::Shape,
                "x",
                format!("would take the last extent past R's limit of {}.", i32::MAX),
            ));
        }
        // Pending work or a view would keep much larger arrays alive.
        self.parts.push(batch.compacted()?);
        self.whole = Some(whole);
        Ok(())
    }

    /// Everything pushed so far; an empty vector if that is nothing.
    pub fn get(&mut self) -> Result<Array> {
        let Some((dims, dtype, _)) = &self.whole else {
            return Array::joined(&[], 0, &[0], DType::F32);
        };
        if self.parts.len() > 1 {
            self.parts = vec![Array::joined(&self.parts, dims.len() - 1, dims, *dtype)?];
        }
        Ok(self.parts[0].clone())
    }
}
