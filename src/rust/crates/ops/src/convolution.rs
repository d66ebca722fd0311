//! Convolution, its transpose, and its gradient with respect to the weights. All three use the same
//! primitive.
//!
//! The axes here are those of [`Primitive::Convolution`](mxnd_runtime::Primitive). Channels come
//! first, so that they lie side by side in memory. A layer hands R a permuted view, and elementwise
//! work keeps that order, so a network converts its input once.

use mxnd_runtime::Array;
use mxnd_tensor::{Dims, Order, Result, Window, checked_len};

use crate::Term;
use crate::windows::{framed, inverse};

/// Swaps the first and last axes: channels and examples in data, or filters and channels in
/// weights.
fn ends_swapped(x: &Array) -> Result<Array> {
    let mut axes = Order::Column.axes(x.dims().len());
    axes.swap(0, x.dims().len() - 1);
    x.permuted(&axes)
}

/// `weights` laid out so that a back end reads them in the same order as the data.
fn arranged(weights: &Array) -> Result<Array> {
    let (dims, last) = (weights.dims(), weights.dims().len() - 1);
    // A kernel of one tap is read almost as quickly without rearranging. So it is copied only if it
    // is a constant of a compiled function, which copies it once.
    let order: Dims = match dims[last] {
        1 if dims[1] > 1 => [1, 0].into_iter().chain(2..=last).collect(),
        _ if !weights.is_fixed_in_plan() && dims[2..last].iter().all(|&taps| taps == 1) => {
            return Ok(weights.clone());
        }
        _ => [0, last].into_iter().chain(2..last).chain([1]).collect(),
    };
    weights.permuted(&order)?.contiguous(Order::Column)?.permuted(&inverse(&order))
}

/// Convolves `data` with `weights`. `margins` has the number of zeros to add before and after the
/// data along each spatial axis.
pub fn convolve(
    data: &Array,
    weights: &Array,
    window: &Window,
    margins: &[[usize; 2]],
) -> Result<Array> {
    let padded = framed(&data.contiguous(Order::Column)?, 2, margins, 0.0)?;
    padded.contiguous(Order::Column)?.convolved(&arranged(weights)?, window)
}

/// `x` with `step - 1` zeros between neighbours along `axis`.
fn spread(x: &Array, axis: usize, step: usize) -> Result<Array> {
    let (mut dims, len) = (Dims::from(x.dims()), x.dims()[axis]);
    let mut split = dims.clone();
    split.insert(axis, 1);
    dims[axis] = len.saturating_mul(step);
    let wide = framed(&x.reshaped(&split)?, axis, &[[0, step - 1]], 0.0)?;
    wide.reshaped(&dims)?.sliced(axis, 0, (len - 1) * step + 1, 1)
}

/// The transpose of [`convolve`] without padding, which adds each value of `data` to its whole
/// window. Along spatial axis `k`, the result has the `extents[k]` positions from `starts[k]` on.
///
/// The taps that reach an output position depend on its residue modulo the stride. With stride 2
/// and four taps, even positions use taps 0 and 2, and odd ones taps 1 and 3. So each residue gets
/// its own filters in an ordinary convolution, whose results are then interleaved.
pub fn transpose(
    data: &Array,
    weights: &Array,
    window: &Window,
    [starts, extents]: [&[usize]; 2],
) -> Result<Array> {
    let (rank, channels) = (starts.len(), weights.dims()[starts.len() + 2]);
    let (filters, groups, examples) = (data.dims()[0], data.dims()[1], data.dims()[rank + 2]);
    let dims = [&[channels, groups], extents, &[examples]].concat();
    if checked_len(&dims)? == 0 || data.is_empty() {
        return crate::create::full(&dims, 0.0, data.dtype(), data.placement());
    }
    let (mut weights, mut inner) = (weights.clone(), window.clone());
    let (mut residues, mut margins, mut data) = (Dims::new(), Vec::new(), data.clone());
    for (k, &stride) in window.stride.iter().enumerate() {
        if stride > 1 && window.dilation[k] > 1 {
            weights = spread(&weights, k + 2, std::mem::replace(&mut inner.dilation[k], 1))?;
        }
        let taps = weights.dims()[k + 2];
        residues.push(stride.min(taps));
        (inner.kernel[k], inner.stride[k]) = (taps.div_ceil(stride), 1);
        weights = framed(&weights, k + 2, &[[0, residues[k] * inner.kernel[k] - taps]], 0.0)?;
        // Only the part of `data` that contributes to the wanted positions is convolved.
        let (first, end) = (starts[k] / stride, (starts[k] + extents[k]).div_ceil(stride));
        let (back, len) = (inner.reach(k) - 1, data.dims()[k + 2]);
        let (low, high) = (first.saturating_sub(back).min(len), end.min(len));
        data = Term::from(data).sliced(k + 2, low, high - low).get()?;
        let before = back.saturating_sub(first);
        margins.push([before, end - first + back - before - (high - low)]);
    }
    let pairs =
        |a: &[usize], b: &[usize]| -> Vec<_> { (0..rank).flat_map(|k| [a[k], b[k]]).collect() };
    let every_other = |from: usize| (0..rank).map(move |k| from + 2 * k);
    let split = [&[filters, groups], &pairs(&residues, &inner.kernel)[..], &[channels]].concat();
    let order: Dims = [2 * rank + 2]
        .into_iter()
        .chain(every_other(2))
        .chain([1])
        .chain(every_other(3))
        .chain([0])
        .collect();
    let rows = channels * residues.iter().product::<usize>();
    let flipped =
        every_other(3).fold(Term::from(weights).reshaped(&split), |own, k| own.reversed(k));
    let weights = flipped
        .permuted(&order)
        .reshaped(&[&[rows, groups], &inner.kernel[..], &[filters]].concat());
    let result = convolve(&data, &weights.get()?, &inner, &margins)?;
    let places = &result.dims()[2..rank + 2];
    let apart = [&[channels], &residues[..], &[groups], places, &[examples]].concat();
    let interleaved = (0..rank).flat_map(|k| [1 + k, rank + 2 + k]);
    let order: Dims = [0, rank + 1].into_iter().chain(interleaved).chain([2 * rank + 2]).collect();
    let gaps: Vec<_> =
        (0..rank).flat_map(|k| [[0, window.stride[k] - residues[k]], [0, 0]]).collect();
    let result = result.reshaped(&apart)?.permuted(&order)?.contiguous(Order::Column)?;
    let lengths: Vec<_> = (0..rank).map(|k| places[k] * window.stride[k]).collect();
    let whole = Term::from(framed(&result, 2, &gaps, 0.0))
        .reshaped(&[&[channels, groups], &lengths[..], &[examples]].concat());
    (0..rank)
        .fold(whole, |own, k| own.sliced(k + 2, starts[k] % window.stride[k], extents[k]))
        .get()
}

/// The gradient with respect to the weights, given the cotangent `g` of the result. It is a
/// convolution in which examples take the place of channels, and `g` is the kernel.
pub fn by_weights(data: &Array, g: &Array, window: &Window) -> Result<Array> {
    let rank = window.kernel.len();
    let swapped = Window {
        kernel: g.dims()[2..rank + 2].into(),
        stride: window.dilation.clone(),
        dilation: window.stride.clone(),
    };
    let reached =
        |own: Term, k: usize| own.sliced(k + 2, 0, swapped.reach(k) + window.reach(k) - 1);
    let data = (0..rank).fold(Term::from(data), reached).then(ends_swapped).get()?;
    data.convolved(&g.contiguous(Order::Column)?, &swapped)
}
