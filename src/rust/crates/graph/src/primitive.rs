//! The primitives, and the rule that gives the shape of each one's result.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use mxnd_tensor::{Dims, Factorisation, Layout, Op, Reducer, Scalar, Space, Window, broadcast};

/// What a node computes from its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    /// Values that are already stored. A [`Graph`](crate::Graph) lists each leaf as this.
    Input,
    Constant(Scalar),
    /// The vector 0, 1, 2 and so on, of this length.
    Iota(usize),
    /// An op on inputs that broadcast together.
    Map(Op),
    /// The input, converted between two types that compute natively.
    Cast,
    /// Some elements of the input's buffer, which the node's own layout picks.
    View,
    /// The input in a new buffer, with the node's own dtype and layout.
    Copy,
    /// Reduces the axes whose bits are set in the mask. Each becomes an extent of 1.
    Reduce(Reducer, u32),
    /// Running totals along this axis.
    Scan(Reducer, usize),
    /// The positions that sort dense keys along their first axis.
    Sort,
    /// `(values, starts, ends, ranks)`: order statistics. Column `k` of the result has the values
    /// of the ranks in column `k` of `ranks`, among `values[starts[k]..ends[k]]`. All four are
    /// dense.
    Select,
    /// The softmax of dense lines along `axis`. `temperature` holds the bits of a double. A second
    /// input has a dense int32 for each line, which says how many of its values take part.
    Softmax {
        axis: usize,
        temperature: u64,
        log: bool,
    },
    /// The product of two matrices, or of each pair along a third axis.
    Product,
    /// `(data, weights)`, with no padding. The data's axes are channel, group, one to three spatial
    /// axes, and example. The weights' axes are filter, group, the spatial axes, and channel. The
    /// result has the data's axes, with filter in place of channel.
    Convolution(Arc<Window>),
    /// `(a)` or `(a, b)`, which are dense float64 with a batch along their third axis. The result has a
    /// column of [`Factorisation::width`] for each matrix.
    Factor(Factorisation),
    /// `(table, offsets)`: the elements of a dense vector at int64 offsets. An NA offset gives NA,
    /// or 0 in a dtype that has no NA.
    Gather,
    /// `(array, values, offsets)`: the array, with `values` written at column-major `offsets`.
    Scatter,
    /// Like `Scatter`, but adds floats to the array's elements. The values and offsets are dense.
    ScatterAdd,
    /// `(array, values)`: the array, with `values` written to the elements that this layout picks
    /// from its column-major order.
    Update(Arc<Layout>),
    /// Each input in its own block of the result, which it broadcasts to.
    Concat(Arc<Tiling>),
    /// The result with this index of a compiled function. The inputs are the arguments that its
    /// plan reads.
    Replay(Function, usize),
}

/// A compiled function, which only the runtime can look into. It is equal only to itself.
#[derive(Clone, Debug)]
pub struct Function(pub Rc<dyn Any>);

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Rc::as_ptr(&self.0).addr().hash(hasher);
    }
}

/// A rectangular part of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub start: Dims,
    pub dims: Dims,
}

/// Blocks that fill an array of `dims` and do not overlap.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub dims: Dims,
    pub blocks: Vec<Block>,
}

impl Block {
    pub fn whole(dims: &[usize]) -> Block {
        Block { start: Dims::from_elem(0, dims.len()), dims: dims.into() }
    }

    /// The part of `layout` that lies in this block.
    pub fn of(&self, layout: &Layout) -> Layout {
        let skipped = self.start.iter().zip(&layout.strides).map(|(&at, step)| at as isize * step);
        let offset = layout.offset.wrapping_add_signed(skipped.sum());
        Layout { dims: self.dims.clone(), strides: layout.strides.clone(), offset }
            .stretched(&self.dims)
    }

    pub fn contains(&self, point: &[usize]) -> bool {
        (0..point.len()).all(|k| (self.start[k]..self.start[k] + self.dims[k]).contains(&point[k]))
    }
}

/// The rows and columns of a factorisation's `a`, and the columns of its `b`.
pub fn matrix_sizes(inputs: &[&Layout]) -> [usize; 3] {
    [inputs[0].dims[0], inputs[0].dims[1], inputs.get(1).map_or(0, |b| b.dims[1])]
}

impl Primitive {
    /// The shape rule: the dims of the result, and the order that it will have in memory.
    ///
    /// The order is fixed now, so that a view can be taken of work that has not run, and so that a
    /// reduction adds in the same order whenever it runs.
    ///
    /// # Panics
    /// If the inputs do not conform, or for a primitive whose node is given its layout.
    pub fn layout(&self, inputs: &[&Layout]) -> Layout {
        let like_inputs = |dims: &[usize]| Layout::dense(dims, &Space::best_order(dims, inputs));
        match self {
            Primitive::Constant(_) => Layout::column_major(&[]),
            Primitive::Iota(len) => Layout::column_major(&[*len]),
            Primitive::Softmax { .. } => {
                Layout::dense(&inputs[0].dims, &Space::best_order(&inputs[0].dims, &inputs[..1]))
            }
            Primitive::Map(_) | Primitive::Cast => {
                let widen = |dims: Dims, input: &&Layout| match input.dims.is_empty()
                    || input.dims == dims
                {
                    true => dims,
                    false => broadcast(&dims, &input.dims).expect("inputs that broadcast"),
                };
                like_inputs(&inputs[1..].iter().fold(Dims::from_slice(&inputs[0].dims), widen))
            }
            Primitive::Reduce(_, axes) => {
                let all = &inputs[0].dims;
                let extent = |axis: usize| if axes >> axis & 1 == 1 { 1 } else { all[axis] };
                let dims: Dims = (0..all.len()).map(extent).collect();
                Layout::dense(&dims, &Space::best_order(all, inputs))
            }
            Primitive::Product => {
                let (left, right) = (&inputs[0].dims, &inputs[1].dims);
                assert!(left[1] == right[0] && left[2..] == right[2..] && left.len() <= 3);
                let dims: Dims = [left[0]].into_iter().chain(right[1..].iter().copied()).collect();
                Layout::column_major(&dims)
            }
            Primitive::Convolution(window) => {
                let (mut dims, weights) = (inputs[0].dims.clone(), &inputs[1].dims);
                let last = dims.len() - 1;
                assert!(weights[1..] == [&[dims[1]], &window.kernel[..], &[dims[0]]].concat());
                assert!(weights.len() == dims.len());
                dims[0] = weights[0];
                (2..last).for_each(|axis| dims[axis] = window.count(axis - 2, dims[axis]));
                Layout::column_major(&dims)
            }
            Primitive::Factor(kind) => {
                Layout::column_major(&[kind.width(matrix_sizes(inputs)), inputs[0].dims[2]])
            }
            Primitive::Scan(..)
            | Primitive::Sort
            | Primitive::Scatter
            | Primitive::ScatterAdd
            | Primitive::Update(_) => Layout::column_major(&inputs[0].dims),
            Primitive::Gather => Layout::column_major(&inputs[1].dims),
            Primitive::Select => Layout::column_major(&inputs[3].dims),
            Primitive::Concat(tiling) => Layout::column_major(&tiling.dims),
            Primitive::Input | Primitive::View | Primitive::Copy | Primitive::Replay(..) => {
                panic!("no rule for {self:?}")
            }
        }
    }

    /// Whether each element depends on one element of each input, so that it can be computed inside
    /// the kernel that needs it. A gather's table is the exception: it is read from memory.
    pub fn is_elementwise(&self) -> bool {
        use Primitive::*;
        matches!(self, Constant(_) | Iota(_) | Map(_) | Cast | Gather)
    }

    /// Whether the result is its first input with some changes, which can be made in place.
    pub fn changes_input(&self) -> bool {
        matches!(self, Primitive::Scatter | Primitive::ScatterAdd | Primitive::Update(_))
    }

    /// The rough cost of each element of a result that has `len` elements, counted in additions.
    pub fn cost(&self, len: usize, first_input: Option<&Layout>) -> usize {
        match (self, first_input) {
            (Primitive::Map(op), _) => op.cost(),
            (Primitive::Input | Primitive::Constant(_) | Primitive::View, _) => 0,
            (Primitive::Reduce(..), Some(input)) => input.len() / len,
            (Primitive::Select, Some(input)) => 20 * input.len().div_ceil(len),
            (Primitive::Product, Some(left)) => 1 + left.dims[1] / 2,
            (Primitive::Convolution(window), Some(data)) => {
                1 + data.dims[0] * window.kernel.iter().product::<usize>() / 2
            }
            (Primitive::Sort | Primitive::ScatterAdd | Primitive::Factor(_), _) => 200,
            (Primitive::Replay(..), _) => 400,
            (Primitive::Softmax { .. }, _) => 20,
            (Primitive::Scan(..) | Primitive::Gather | Primitive::Scatter, _) => 6,
            _ => 1,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Primitive::Input => "input",
            Primitive::Constant(_) => "constant",
            Primitive::Iota(_) => "position",
            Primitive::Map(_) | Primitive::Cast => "map",
            Primitive::View => "view",
            Primitive::Copy => "copy",
            Primitive::Reduce(..) => "reduce",
            Primitive::Scan(..) => "scan",
            Primitive::Sort => "sort",
            Primitive::Select => "select",
            Primitive::Softmax { .. } => "softmax",
            Primitive::Product => "product",
            Primitive::Convolution(_) => "convolution",
            Primitive::Factor(_) => "factorise",
            Primitive::Gather => "gather",
            Primitive::Scatter => "scatter",
            Primitive::ScatterAdd => "scatter_add",
            Primitive::Update(_) => "update",
            Primitive::Concat(_) => "concat",
            Primitive::Replay(..) => "replay",
        }
    }
}
