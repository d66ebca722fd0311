//! Sliding windows: padding, the windows as a view, and their totals.

use mxnd_runtime::{Array, Block};
use mxnd_tensor::{Dims, Op, Result, checked_len};

use crate::Term;
use crate::reduce::Reduction;

/// Windows of up to this many values are totalled as a formula over views. That fuses with the work
/// around it, and its gradient needs no scatter.
const FEW_TAPS: usize = 8;

/// Pads `x` with `value`. `margins` has the counts before and after for each axis from `first` on.
/// The axes keep their order in memory.
pub fn framed(x: &Array, first: usize, margins: &[[usize; 2]], value: f64) -> Result<Array> {
    let (mut inner, mut dims) = (Block::whole(x.dims()), Dims::from(x.dims()));
    for (axis, &[before, after]) in (first..).zip(margins) {
        inner.start[axis] = before;
        dims[axis] = dims[axis].saturating_add(before).saturating_add(after);
    }
    checked_len(&dims)?;
    let filler = Array::number(value, x.dtype().widened());
    if dims[..] == *x.dims() {
        return Ok(x.clone());
    } else if x.is_empty() {
        return filler.stretched(&dims)?.placed(x.placement());
    }
    let order = x.layout().order();
    let ordered = |list: &[usize]| order.iter().map(|&axis| list[axis]).collect::<Dims>();
    let inner = Block { start: ordered(&inner.start), dims: ordered(&inner.dims) };
    let values = Term::from(x).stored_as(filler.dtype(), "data").permuted(&order).get()?;
    filler.stretched(&ordered(&dims))?.with_block(&inner, &values)?.permuted(&inverse(&order))
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[usize]) -> Dims {
    let place = |axis| order.iter().position(|&own| own == axis).expect("each axis");
    (0..order.len()).map(place).collect()
}

/// A view of `count` windows along `axis` that start `stride` apart. Each has `taps` values,
/// `dilation` apart, which lie along a new axis after `axis`.
pub fn windows(x: &Term, axis: usize, [taps, stride, dilation, count]: [usize; 4]) -> Term {
    x.then(|x| x.windows(axis, (taps - 1) * dilation + 1)).stepped(axis, 0, count, stride).stepped(
        axis + 1,
        0,
        taps,
        dilation,
    )
}

/// The sum or the greatest value of each of `count` windows of `taps` floats along `axis`.
pub fn totals(x: &Term, axis: usize, [taps, stride, count]: [usize; 3], greatest: bool) -> Term {
    let (op, reduction) =
        if greatest { (Op::Max, Reduction::Max) } else { (Op::Add, Reduction::Sum) };
    if taps <= FEW_TAPS {
        let tap = |k: usize| x.stepped(axis, k, count, stride);
        return (1..taps).fold(tap(0), |total, k| total.with(op, tap(k)));
    }
    x.then(|own| {
        let mut dims = Dims::from(own.dims());
        dims[axis] = count;
        let all = windows(x, axis, [taps, stride, 1, count]).reduce(reduction, &[axis + 1], false);
        all.as_float(own.dtype().widened()).reshaped(&dims).get()
    })
}
