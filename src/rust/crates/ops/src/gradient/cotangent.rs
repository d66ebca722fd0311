//! Accumulating a cotangent from its shares, many of which may be for small views of its array.

use std::collections::{BTreeMap, BTreeSet};

use mxnd_runtime::{Array, Block};
use mxnd_tensor::{DType, Dims, Layout, Order, Result};

use super::{unbroadcast, zeros};
use crate::Term;
use crate::reduce::Reduction::Sum;
use crate::windows::inverse;

/// Up to this many shares for rectangular blocks ("boxes") are each padded with zeros, which fuses.
/// More are combined by a scatter-add.
const FEW_BOXES: usize = 8;

#[derive(Default)]
pub struct Cotangent {
    /// The shares for the whole array, which broadcast to it.
    dense: Option<Array>,
    /// Shares from ops that broadcast the array to these dims. Those with equal dims are added
    /// together first, and only then summed over the broadcast axes.
    spread: Vec<(Dims, Array)>,
    /// The offsets at which `dense` counts as 0.
    cleared: BTreeSet<usize>,
    /// The shares for single elements, by offset.
    elements: BTreeMap<usize, Array>,
    /// The shares for other views. Their strides are positive, and grow from one axis to the next.
    parts: Vec<(Layout, Array)>,
}

fn sum(earlier: Option<Array>, share: Term) -> Result<Array> {
    earlier.map_or_else(|| share.get(), |earlier| (Term::from(earlier) + &share).get())
}

/// Rearranges `view` and its `share` together, so that the strides are positive and increasing, as
/// [`Cotangent::parts`] needs.
fn ordered(view: &Layout, share: Term, dtype: DType) -> (Layout, Term) {
    let (mut view, mut share) = (view.clone(), share.then(|own| own.stretched(&view.dims)));
    let repeated: Dims =
        (0..view.dims.len()).filter(|&k| view.dims[k] > 1 && view.strides[k] == 0).collect();
    if !repeated.is_empty() {
        share = share.reduce(Sum, &repeated, false).as_float(dtype);
        repeated.iter().for_each(|&axis| view.dims[axis] = 1);
    }
    for axis in 0..view.dims.len() {
        if view.step(axis) < 0 {
            view = view.sliced(axis, view.dims[axis] - 1, view.dims[axis], -1);
            share = share.reversed(axis);
        }
    }
    let order = view.order();
    let mut view = view.permuted(&order);
    let rank = view.dims.iter().filter(|&&extent| extent > 1).count();
    view.dims.truncate(rank);
    view.strides.truncate(rank);
    let share = share.then(|own| own.permuted(&order)).reshaped(&view.dims);
    (view, share)
}

fn is_range(view: &Layout) -> bool {
    view.is_dense(&Order::Column.axes(view.dims.len()))
}

/// Gives `values`, which are in the memory order of the dense `array`, that array's dims.
fn in_place(values: Term, array: &Array) -> Term {
    let order = array.layout().order();
    values.reshaped(&array.layout().permuted(&order).dims).permuted(&inverse(&order))
}

/// Pads `share` with zeros to the size of the dense `array`, if `view` is a box within it. A
/// strided view may be a box once the array is reshaped by the view's strides: every second element
/// of a vector is one row of a matrix with two rows.
fn padded(view: &Layout, share: &Array, array: &Array) -> Option<Term> {
    let own = array.layout().permuted(&array.layout().order());
    boxed(view, share, &own)
        .or_else(|| {
            let strides = view.strides.iter().map(|&stride| stride as usize);
            let edges: Dims = [1].into_iter().chain(strides).chain([array.len()]).collect();
            let extent =
                |pair: &[usize]| pair[1].is_multiple_of(pair[0]).then(|| pair[1] / pair[0]);
            let dims: Dims = edges.windows(2).map(extent).collect::<Option<_>>()?;
            boxed(view, share, &Layout::column_major(&dims))
        })
        .map(|values| in_place(values, array))
}

/// Pads `share` with zeros to the dims of the column-major `whole`, if `view` is a box within it.
fn boxed(view: &Layout, share: &Array, whole: &Layout) -> Option<Term> {
    let along = |k: usize| view.offset / whole.strides[k].max(1) as usize % whole.dims[k];
    let mut inner = Block {
        start: (0..whole.dims.len()).map(along).collect(),
        dims: Dims::from_elem(1, whole.dims.len()),
    };
    for (&extent, &stride) in view.dims.iter().zip(&view.strides) {
        let axis =
            (0..whole.dims.len()).find(|&k| whole.step(k) == stride && inner.dims[k] == 1)?;
        inner.dims[axis] =
            Some(extent).filter(|extent| inner.start[axis] + extent <= whole.dims[axis])?;
    }
    let around = |zeros: &Array| zeros.with_block(&inner, &share.reshaped(&inner.dims)?);
    let zeros = Term::number(0.0, share.dtype()).then(|zero| zero.stretched(&whole.dims));
    Some(zeros.then(around))
}

/// Concatenates the sorted `parts` with zeros between them. Returns None unless they are contiguous
/// ranges that do not overlap.
fn end_to_end(parts: &[(Layout, Array)], array: &Array) -> Option<Term> {
    let (mut pieces, mut end) = (Vec::new(), 0);
    let gap =
        |len: usize| Term::number(0.0, array.dtype().widened()).then(|zero| zero.stretched(&[len]));
    for (view, share) in parts {
        pieces.extend([
            gap(view.offset.checked_sub(end).filter(|_| is_range(view))?),
            Term::from(share).flat(),
        ]);
        end = view.offset + view.len();
    }
    pieces.push(gap(array.len() - end));
    Some(in_place(Term::joined(&pieces, 0), array))
}

/// Scatter-adds the shares of any views into zeros with the dims of `array`.
fn scattered(parts: &[(Layout, Array)], array: &Array) -> Term {
    let count = parts.iter().map(|(view, _)| view.len()).sum();
    let offsets = Array::filled(&[count], DType::I64, |all: &mut [i64]| {
        let offsets = parts.iter().flat_map(|(view, _)| (0..view.len()).map(|k| view.position(k)));
        all.iter_mut().zip(offsets).for_each(|(own, offset)| *own = offset as i64);
        Ok(())
    });
    let values: Vec<_> = parts.iter().map(|(_, share)| Term::from(share).flat()).collect();
    let sums =
        zeros(array).flat().then(|zeros| zeros.add_at(&offsets?, &Term::joined(&values, 0).get()?));
    in_place(sums, array)
}

impl Cotangent {
    pub fn is_zero(&self) -> bool {
        self.dense.is_none()
            && self.spread.is_empty()
            && self.elements.is_empty()
            && self.parts.is_empty()
    }

    /// Adds a share that broadcasts to `array`.
    pub fn add(&mut self, share: Term, array: &Array) -> Result<()> {
        self.clear(array)?;
        self.dense = Some(sum(self.dense.take(), share)?);
        Ok(())
    }

    /// Adds a share that broadcasts to `dims`, from an op that broadcast `array` to those dims.
    pub fn add_spread(&mut self, share: Term, dims: &[usize], array: &Array) -> Result<()> {
        if dims.iter().product::<usize>() == array.len() {
            return self.add(unbroadcast(share, dims, array), array);
        }
        let same = self.spread.iter().position(|own| own.0[..] == *dims);
        let earlier = same.map(|place| self.spread.swap_remove(place).1);
        self.spread.push((dims.into(), sum(earlier, share.as_float(array.dtype().widened()))?));
        Ok(())
    }

    /// Adds the cotangent of a view of the dense `array`.
    pub fn add_view(&mut self, view: &Layout, share: Term, array: &Array) -> Result<()> {
        let (view, share) = ordered(view, share, array.dtype().widened());
        if view.len() == array.len() && is_range(&view) {
            return self.add(in_place(share, array), array);
        }
        if view.len() == 1 {
            return self.add_element(view.offset, share);
        }
        // The same view is often taken several times in a row.
        let same = self.parts.iter().rev().take(FEW_BOXES).position(|part| part.0 == view);
        let earlier = same.map(|back| self.parts.remove(self.parts.len() - 1 - back).1);
        self.parts.push((view, sum(earlier, share)?));
        Ok(())
    }

    fn add_element(&mut self, offset: usize, share: Term) -> Result<()> {
        let total = sum(self.elements.remove(&offset), share)?;
        self.elements.insert(offset, total);
        Ok(())
    }

    /// Removes and returns the cotangent of the element at `offset` in the column-major `array`, if
    /// it has one.
    pub fn take_element(&mut self, offset: usize, array: &Array) -> Result<Option<Term>> {
        if !self.parts.is_empty() || !self.spread.is_empty() {
            *self = Cotangent {
                dense: Some(std::mem::take(self).total(array)?),
                ..Cotangent::default()
            };
        }
        let own = self.elements.remove(&offset);
        Ok(match &self.dense {
            Some(dense) if self.cleared.insert(offset) => {
                Some(sum(own, dense.stretched(array.dims())?.element(offset).into()).into())
            }
            _ => own.map(Term::from),
        })
    }

    /// Adds all of `other`, which is for an array that is laid out as `array` is.
    pub fn absorb(&mut self, mut other: Cotangent, array: &Array) -> Result<()> {
        // Along a chain of assignments `other` is the larger, so the smaller is merged into it.
        std::mem::swap(self, &mut other);
        other.clear(array)?;
        other.dense.map_or(Ok(()), |dense| self.add(dense.into(), array))?;
        self.spread.extend(other.spread);
        self.parts.extend(other.parts);
        other
            .elements
            .into_iter()
            .try_for_each(|(offset, share)| self.add_element(offset, share.into()))
    }

    fn clear(&mut self, array: &Array) -> Result<()> {
        let cleared = std::mem::take(&mut self.cleared);
        if let Some(dense) = self.dense.as_mut().filter(|_| !cleared.is_empty()) {
            let offsets = Array::filled(&[cleared.len()], DType::I64, |all: &mut [i64]| {
                all.iter_mut().zip(cleared).for_each(|(own, offset)| *own = offset as i64);
                Ok(())
            })?;
            *dense = dense
                .stretched(array.dims())?
                .scattered(&offsets, &Array::number(0.0, dense.dtype()))?;
        }
        Ok(())
    }

    /// The sum of the shares, which broadcasts to `array`.
    pub fn total(mut self, array: &Array) -> Result<Array> {
        self.clear(array)?;
        for (dims, share) in std::mem::take(&mut self.spread) {
            self.add(unbroadcast(share.into(), &dims, array), array)?;
        }
        let element = |(offset, share)| (Layout { offset, ..Layout::column_major(&[]) }, share);
        let mut parts = self.parts;
        parts.extend(self.elements.into_iter().map(element));
        parts.sort_by_key(|(view, _)| view.offset);
        let boxes = || {
            let padded = |(view, share): &(Layout, Array)| padded(view, share, array);
            (parts.len() <= FEW_BOXES)
                .then(|| parts.iter().map(padded).collect::<Option<Vec<_>>>())?
        };
        let shares = match parts.len() {
            0 => Vec::new(),
            _ => end_to_end(&parts, array)
                .map(|own| vec![own])
                .or_else(boxes)
                .unwrap_or_else(|| vec![scattered(&parts, array)]),
        };
        let total =
            shares.into_iter().try_fold(self.dense, |total, share| sum(total, share).map(Some))?;
        Ok(total.unwrap_or_else(|| Array::number(0.0, array.dtype().widened())))
    }
}
