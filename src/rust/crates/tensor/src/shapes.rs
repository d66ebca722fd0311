//! The arguments of the primitives on lines and matrices, which both back ends take.

use crate::{Lane, Op, Reducer, Scalar};

/// Running totals along the middle axis of a space of `inner * len * outer` positions.
///
/// A line is cut into parts of `chunk` positions. Each part is scanned by itself, starting from the
/// identity, and the totals of the parts before it are then merged into each of its results.
///
/// Those totals form levels. The first level has the total of each part, the second has the total of
/// each group of `chunk` entries of the first, and so on. Each level is scanned within its groups
/// only. A result takes one carry from each level, starting with the first. So the last result of a
/// part is rounded exactly as the start of the next part is, and a sum of values that are not
/// negative never decreases, which `findInterval(u, cumsum(weights))` relies on.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub inner: usize,
    pub len: usize,
    pub outer: usize,
    pub chunk: usize,
    /// The address of the scanned levels, which lie one after another. Each is a dense array of
    /// `inner * entries * outer` accumulators. Without it, the parts do not affect each other.
    pub carries: Option<usize>,
    /// Whether to write only the final total of each part, rather than every running total.
    pub totals: bool,
}

impl Scan {
    pub fn parts(&self) -> usize {
        self.len.div_ceil(self.chunk)
    }

    /// The number of entries that each level has for one line.
    pub fn levels(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.parts()), |entries| Some(entries.div_ceil(self.chunk)))
            .take_while(|&entries| entries > 1)
    }
}

/// The address of a matrix's first element, and its strides down a column, along a row, and on to the
/// next matrix of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub address: usize,
    pub strides: [isize; 3],
}

/// For each of `batch` pairs, a `rows` by `depth` matrix times a `depth` by `columns` one, of floats.
/// No size is 0.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub lane: Lane,
    pub left: Matrix,
    pub right: Matrix,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub batch: usize,
}

impl Product {
    /// The number of values in all the results.
    pub fn results(&self) -> usize {
        self.rows * self.columns * self.batch
    }

    /// The reducer that adds up products over parts of the depth.
    pub fn adder(&self) -> Reducer {
        Reducer::new(Op::Add, Scalar::new(0.0, self.lane))
    }
}

/// A sort of each of `lines` dense runs of `len` int32 or int64 keys. No size is 0.
#[derive(Clone, Copy, Debug)]
pub struct Sort {
    pub lane: Lane,
    pub keys: usize,
    pub len: usize,
    pub lines: usize,
}

/// A selection of order statistics from `len` dense doubles. Each of `lines` lines has an int64
/// start and end, and `count` int64 ranks, counted from 0. No size is 0.
#[derive(Clone, Copy, Debug)]
pub struct Select {
    pub values: usize,
    pub starts: usize,
    pub ends: usize,
    pub ranks: usize,
    pub len: usize,
    pub lines: usize,
    pub count: usize,
}

/// A scatter-add of `count` dense floats at as many int64 offsets. An offset that is negative, NA
/// or not below `limit` is skipped. The count is not 0.
#[derive(Clone, Copy, Debug)]
pub struct ScatterAdd {
    pub lane: Lane,
    pub values: usize,
    pub offsets: usize,
    pub count: usize,
    pub limit: usize,
}

/// The softmax of each of `lines` dense runs of `len` floats over `temperature`, or its log.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub lane: Lane,
    pub from: usize,
    /// If given, the address of an int32 for each line, which says how many of its leading values
    /// take part. The rest have probability 0.
    pub counts: Option<usize>,
    pub len: usize,
    pub lines: usize,
    pub temperature: f64,
    pub log: bool,
}
