//! The loop nest of a kernel: extents, and how each input steps along them.

use smallvec::SmallVec;

use crate::{Dims, Layout};

#[derive(Clone, Debug)]
pub struct Axis {
    pub extent: usize,
    /// One stride for each input, in elements.
    pub strides: SmallVec<[isize; 4]>,
}

/// Axes from fastest to slowest, with unit extents dropped and neighbours merged wherever every
/// input allows. Position `i` is the `i`th point visited; no axes at all is one point.
#[derive(Clone, Debug, Default)]
pub struct Space {
    pub axes: SmallVec<[Axis; 2]>,
}

impl Space {
    /// Walks `axes` of an array of `dims`, to which each of `inputs` broadcasts.
    pub fn new(dims: &[usize], axes: &[usize], inputs: &[&Layout]) -> Space {
        Space::merging(axes.iter().map(|&axis| Axis {
            extent: dims[axis],
            strides: inputs.iter().map(|layout| layout.step(axis)).collect(),
        }))
    }

    /// `len` points over inputs that are all dense.
    pub fn flat(len: usize, inputs: usize) -> Space {
        Space::merging([Axis { extent: len, strides: SmallVec::from_elem(1, inputs) }])
    }

    pub fn merging(axes: impl IntoIterator<Item = Axis>) -> Space {
        let mut merged: SmallVec<[Axis; 2]> = SmallVec::new();
        for axis in axes.into_iter().filter(|axis| axis.extent != 1) {
            match merged.last_mut() {
                Some(last) if last.runs_into(&axis) => last.extent *= axis.extent,
                _ => merged.push(axis),
            }
        }
        Space { axes: merged }
    }

    /// This space, repeated at each point of `outer`.
    pub fn then(&self, outer: &Space) -> Space {
        Space::merging(self.axes.iter().chain(&outer.axes).cloned())
    }

    #[inline]
    pub fn points(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }

    /// The extent of `axis` and the stride of `input` along it, or `(1, 0)` past the last axis.
    #[inline]
    pub fn along(&self, axis: usize, input: usize) -> (usize, isize) {
        self.axes.get(axis).map_or((1, 0), |axis| (axis.extent, axis.strides[input]))
    }

    /// Whether the offset of `input` at each position is that position.
    #[inline]
    pub fn is_dense(&self, input: usize) -> bool {
        let mut expected = 1;
        self.axes.iter().all(|axis| {
            let dense = axis.strides[input] == expected;
            expected *= axis.extent as isize;
            dense
        })
    }

    #[inline]
    pub fn offset(&self, input: usize, mut position: usize) -> isize {
        let mut offset = 0;
        for axis in &self.axes {
            if position < axis.extent {
                return offset + position as isize * axis.strides[input];
            }
            offset += (position % axis.extent) as isize * axis.strides[input];
            position /= axis.extent;
        }
        offset
    }

    /// If `input` is strided along the first axis but contiguous along another, returns that other
    /// axis. Such an input is read in tiles.
    pub fn transposed_axis(&self, input: usize) -> Option<usize> {
        if self.along(0, input).1.abs() <= 1 {
            return None;
        }
        self.axes.iter().position(|axis| axis.strides[input].abs() == 1)
    }

    /// The order of axes that reads memory best: the one that all full-sized inputs agree on,
    /// otherwise column-major.
    pub fn best_order(dims: &[usize], inputs: &[&Layout]) -> Dims {
        let column: Dims = (0..dims.len()).collect();
        if inputs
            .iter()
            .all(|layout| layout.strides.is_sorted() && layout.strides.iter().all(|&s| s >= 0))
        {
            return column;
        }
        let moving: Dims = column.iter().copied().filter(|&axis| dims[axis] > 1).collect();
        let mut orders = inputs
            .iter()
            .filter(|layout| moving.iter().all(|&axis| layout.step(axis) != 0))
            .map(|layout| {
                let mut order = moving.clone();
                order.sort_by_key(|&axis| layout.step(axis).abs());
                order
            });
        match orders.next() {
            Some(mut order) if order != moving && orders.all(|other| other == order) => {
                order.extend(column.into_iter().filter(|&axis| dims[axis] <= 1));
                order
            }
            _ => column,
        }
    }
}

impl Axis {
    fn runs_into(&self, next: &Axis) -> bool {
        self.strides.iter().zip(&next.strides).all(|(a, b)| a * self.extent as isize == *b)
    }
}

/// The loop nest of a reduction. The result is dense over `kept`.
#[derive(Clone, Debug)]
pub struct Fold {
    pub kept: Space,
    pub reduced: Space,
    /// Whether the reduction runs along the axis that is fastest in memory.
    pub along_memory: bool,
}

impl Fold {
    /// Merges `parts` dense blocks of `len` partial results each.
    pub fn of_blocks(len: usize, parts: usize) -> Fold {
        Fold::of_matrix([len, parts], 1)
    }

    /// Merges each of `len` dense runs of `parts` partial results.
    pub fn of_runs(len: usize, parts: usize) -> Fold {
        Fold::of_matrix([parts, len], 0)
    }

    fn of_matrix(dims: [usize; 2], axis: usize) -> Fold {
        let layout = Layout::column_major(&dims);
        Fold {
            kept: Space::new(&dims, &[1 - axis], &[&layout]),
            reduced: Space::new(&dims, &[axis], &[&layout]),
            along_memory: axis == 0 || dims[0] == 1,
        }
    }
}
