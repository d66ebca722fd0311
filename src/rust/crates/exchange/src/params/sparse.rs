//! Where the stored values of a sparse array belong. MXNet's rows lie along R's last dimension.

use std::ops::Range;

use mxnd_tensor::Result;

use crate::files::damaged;

/// The indices of a sparse array, which have been checked against its shape.
pub enum Pattern {
    /// Whole rows of `width` values.
    Rows { width: usize, rows: Vec<usize> },
    /// Row `i` has the values from `starts[i]` to before `starts[i + 1]`, in those `columns`.
    Compressed { width: usize, starts: Vec<usize>, columns: Vec<usize> },
}

impl Pattern {
    /// `stored` is the dims of the stored values, and `lists` the one or two arrays of indices.
    pub fn new(dims: &[usize], stored: &[usize], mut lists: Vec<Vec<usize>>) -> Result<Pattern> {
        let wrong = || damaged("Its sparse indices do not fit its shape");
        let (&height, row) = dims.split_last().ok_or_else(wrong)?;
        let (width, count) = (row.iter().product(), stored.iter().product::<usize>());
        let last = lists.pop().unwrap_or_default();
        let (fits, pattern) = match lists.pop() {
            None => (
                last.len().checked_mul(width) == Some(count)
                    && last.iter().all(|&row| row < height),
                Pattern::Rows { width, rows: last },
            ),
            Some(starts) => {
                // A matrix of zeros may have no starts at all.
                let spans = (starts.is_empty() && count == 0)
                    || (starts.len() == height + 1
                        && starts[0] == 0
                        && starts[height] == count
                        && starts.is_sorted());
                (
                    row.len() == 1
                        && spans
                        && last.len() == count
                        && last.iter().all(|&column| column < width),
                    Pattern::Compressed { width, starts, columns: last },
                )
            }
        };
        fits.then_some(pattern).ok_or_else(wrong)
    }

    /// Calls `each` with the ranges of the dense array that the stored values fill, in stored
    /// order.
    pub fn runs(&self, mut each: impl FnMut(Range<usize>) -> Result<()>) -> Result<()> {
        match self {
            Pattern::Rows { width, rows } => {
                rows.iter().try_for_each(|row| each(row * width..(row + 1) * width))
            }
            Pattern::Compressed { width, starts, columns } => {
                starts.windows(2).enumerate().try_for_each(|(row, span)| {
                    columns[span[0]..span[1]]
                        .iter()
                        .try_for_each(|column| each(row * width + column..row * width + column + 1))
                })
            }
        }
    }
}
