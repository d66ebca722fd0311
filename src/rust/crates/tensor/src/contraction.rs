//! A matrix product whose columns and depth each run over several strided axes.
//!
//! A convolution is such a product of its weights and the windows of its input. The windows are only
//! a way of reading the input, so they are never copied.

use crate::{Dims, Lane, Layout, Op, Product, Reducer, Scalar};

/// The most axes that the columns or the depth can have: three spatial axes, and the examples or
/// the channels.
pub const MOST_AXES: usize = 4;

/// One index of a contraction, with its strides in the left factor, the right factor and the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dimension {
    pub extent: usize,
    pub strides: [isize; 3],
}

/// For each group, row and column, the sum over the depth of a left value times a right one. The left
/// factor does not change along the columns, nor the right one along the rows. No extent is 0.
#[derive(Clone, Copy, Debug)]
pub struct Contraction {
    pub lane: Lane,
    /// The addresses of the two factors.
    pub factors: [usize; 2],
    /// The rows are the fastest axis of the result, which is dense.
    pub rows: Dimension,
    pub groups: Dimension,
    /// `columns` and `depth` are each sorted by the right factor's stride, smallest first.
    pub columns: [Dimension; MOST_AXES],
    pub depth: [Dimension; MOST_AXES],
}

/// How a convolution's kernel slides over an array. Each list has an entry for each spatial axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kernel: Dims,
    pub stride: Dims,
    pub dilation: Dims,
}

impl Window {
    /// The span of the kernel along `axis`, including the gaps that dilation leaves.
    pub fn reach(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1).saturating_mul(self.dilation[axis]).saturating_add(1)
    }

    /// How many positions the kernel can take along `axis`, if the data has this `extent` there.
    pub fn count(&self, axis: usize, extent: usize) -> usize {
        extent.checked_sub(self.reach(axis)).map_or(0, |spare| spare / self.stride[axis] + 1)
    }
}

/// Sorts `axes` by the right factor's stride, and merges neighbours where every stride allows.
fn arranged(axes: impl Iterator<Item = Dimension>) -> [Dimension; MOST_AXES] {
    let mut axes: Vec<_> = axes.filter(|own| own.extent > 1).collect();
    axes.sort_by_key(|own| own.strides[1].abs());
    axes.dedup_by(|next, last| {
        let follows = next.strides == last.strides.map(|step| step * last.extent as isize);
        last.extent *= if follows { next.extent } else { 1 };
        follows
    });
    assert!(axes.len() <= MOST_AXES);
    std::array::from_fn(|k| *axes.get(k).unwrap_or(&Dimension { extent: 1, strides: [0; 3] }))
}

/// The number of positions in these axes.
pub fn positions(axes: &[Dimension]) -> usize {
    axes.iter().map(|own| own.extent).product()
}

impl Contraction {
    /// The convolution whose weights, data and result have these `layouts`. The addresses are left
    /// at 0.
    pub fn of_convolution(lane: Lane, window: &Window, layouts: [&Layout; 3]) -> Contraction {
        let [weights, data, out] = layouts;
        let last = out.dims.len() - 1;
        let along = |extent, strides| Dimension { extent, strides };
        let places = (2..last).map(|k| {
            along(out.dims[k], [0, data.step(k) * window.stride[k - 2] as isize, out.step(k)])
        });
        let taps = (2..last).map(|k| {
            let apart = data.step(k) * window.dilation[k - 2] as isize;
            along(weights.dims[k], [weights.step(k), apart, 0])
        });
        let examples = along(out.dims[last], [0, data.step(last), out.step(last)]);
        let channels = along(data.dims[0], [weights.step(last), data.step(0), 0]);
        Contraction {
            lane,
            factors: [0; 2],
            rows: along(out.dims[0], [weights.step(0), 0, 1]),
            groups: along(out.dims[1], layouts.map(|own| own.step(1))),
            columns: arranged(places.chain([examples])),
            depth: arranged([channels].into_iter().chain(taps)),
        }
    }

    pub fn of_product(product: &Product) -> Contraction {
        let &Product { lane, left, right, rows, depth, columns, batch } = product;
        let (a, b) = (left.strides, right.strides);
        let only = |extent, strides| arranged([Dimension { extent, strides }].into_iter());
        Contraction {
            lane,
            factors: [left.address, right.address],
            rows: Dimension { extent: rows, strides: [a[0], 0, 1] },
            groups: Dimension { extent: batch, strides: [a[2], b[2], (rows * columns) as isize] },
            columns: only(columns, [0, b[1], rows as isize]),
            depth: only(depth, [a[1], b[0], 0]),
        }
    }

    pub fn results(&self) -> usize {
        self.rows.extent * self.groups.extent * positions(&self.columns)
    }

    pub fn multiplications(&self) -> usize {
        self.results().saturating_mul(positions(&self.depth))
    }

    /// The reducer that adds up results over parts of the depth.
    pub fn adder(&self) -> Reducer {
        Reducer::new(Op::Add, Scalar::new(0.0, self.lane))
    }
}
