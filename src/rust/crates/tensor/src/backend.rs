//! What a device must be able to do. Everything else is composed from these primitives.

use crate::{
    Contraction, Fold, Job, Product, Reducer, Result, Scan, ScatterAdd, Select, Softmax, Sort,
    Space,
};

/// The primitives, over addresses in one device's memory.
///
/// Each writes a dense result to `out`, and returns the [flags](crate::flag) that it has raised. A
/// device that only queues the work returns none, and puts them in the job's report later.
///
/// # Safety
/// For every primitive, the inputs must be aligned and readable wherever its arguments reach. `out`
/// must be aligned, have room for the result, and overlap no input.
#[allow(clippy::missing_safety_doc, reason = "the trait says it once for all")]
pub trait Backend {
    /// Computes the job's result at each position of `space`. `out` is unused if the program stores
    /// its result itself.
    unsafe fn map(&self, job: &Job, space: &Space, out: usize) -> Result<u32>;

    /// The totals of the job's results over `fold.reduced`. Neither space may be empty.
    unsafe fn reduce(&self, job: &Job, fold: &Fold, reducer: Reducer, out: usize) -> Result<u32>;

    /// The running totals of the job's results over `space`, which `scan` describes.
    unsafe fn scan(
        &self,
        job: &Job,
        space: &Space,
        scan: &Scan,
        reducer: Reducer,
        out: usize,
    ) -> Result<u32>;

    /// The length of the parts to cut lines into, if `inner * outer` whole lines of a [`Scan`] would
    /// be too few to keep the device busy. It is at least 64.
    fn scan_chunk(&self, inner: usize, outer: usize, reducer: Reducer) -> Option<usize>;

    /// For each line of keys, the int64 positions from 0 that sort it. Ties keep their order.
    unsafe fn order(&self, work: &Sort, out: usize) -> Result<u32>;

    /// How the device finds the values of a few ranks, if it has a quicker way than to sort.
    fn selection(&self) -> Option<&dyn Selection>;

    /// Adds each value to the element of `out` at its offset. This is the only primitive whose
    /// `out` holds values beforehand. Equal calls must always add in the same order.
    unsafe fn scatter_add(&self, work: &ScatterAdd, out: usize) -> Result<u32>;

    /// The softmax of each line, for lines that [`Backend::suits_softmax`] accepts. Here alone,
    /// `out` may be the input itself.
    unsafe fn softmax(&self, work: &Softmax, out: usize) -> Result<u32>;

    /// Whether [`Backend::softmax`] takes such lines, and beats separate passes over all of them.
    fn suits_softmax(&self, len: usize, lines: usize) -> bool;

    /// The products, one column-major matrix after another.
    unsafe fn matmul(&self, product: &Product, out: usize) -> Result<u32>;

    /// The sums of products that make up a convolution.
    unsafe fn contract(&self, work: &Contraction, out: usize) -> Result<u32>;
}

pub trait Selection {
    /// Whether the device can select `count` ranks from each of `lines` lines, which have `len`
    /// values in all, and does so faster than it sorts.
    fn suits(&self, len: usize, lines: usize, count: usize) -> bool;

    /// For each line, the value of each of its ranks. NaN has no rank, and a rank that the line does not
    /// have gives NA.
    ///
    /// # Safety
    /// As for the primitives of a [`Backend`].
    unsafe fn select(&self, work: &Select, out: usize) -> Result<u32>;
}
