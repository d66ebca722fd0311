//! Where the elements of an array lie in its buffer.

use smallvec::SmallVec;

use crate::{Error, Kind, Result};

pub const MAX_RANK: usize = 32;
/// The length of R's longest vector.
pub const MAX_LEN: usize = 1 << 52;

pub type Dims = SmallVec<[usize; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Column,
    Row,
}

impl Order {
    /// The axes of an array of this rank, fastest first.
    pub fn axes(self, rank: usize) -> Dims {
        match self {
            Order::Column => (0..rank).collect(),
            Order::Row => (0..rank).rev().collect(),
        }
    }
}

pub fn show_dims(dims: &[usize]) -> String {
    match dims {
        [] => "scalar".into(),
        _ => dims.iter().map(usize::to_string).collect::<Vec<_>>().join(" x "),
    }
}

/// The number of elements, if R can hold an array of these dims.
pub fn checked_len(dims: &[usize]) -> Result<usize> {
    if dims.len() > MAX_RANK {
        let message = format!("An array can have at most {MAX_RANK} dims, not {}.", dims.len());
        return Err(Error::new(Kind::Shape, message));
    }
    // An extent of 0 counts as 1, so that the strides of an empty array cannot overflow either.
    let span = dims.iter().try_fold(1usize, |len, &extent| len.checked_mul(extent.max(1)));
    match span {
        Some(span) if span <= MAX_LEN => Ok(dims.iter().product()),
        _ => Err(Error::new(
            Kind::Shape,
            format!("Dims {} overflow R's limit of 2^52 values.", show_dims(dims)),
        )),
    }
}

/// The dims that `a` and `b` broadcast to, if any. Axes align from the first, and an extent of 1
/// repeats.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Dims> {
    let extent = |dims: &[usize], axis: usize| dims.get(axis).copied().unwrap_or(1);
    (0..a.len().max(b.len()))
        .map(|axis| match (extent(a, axis), extent(b, axis)) {
            (1, other) | (other, 1) => Some(other),
            (x, y) => (x == y).then_some(x),
        })
        .collect()
}

/// Dims, with strides and an offset counted in elements.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub dims: Dims,
    pub strides: SmallVec<[isize; 4]>,
    pub offset: usize,
}

impl Clone for Layout {
    /// The derived `clone` would copy an element at a time, and every node clones a layout or two.
    fn clone(&self) -> Layout {
        let (dims, strides) = (Dims::from_slice(&self.dims), SmallVec::from_slice(&self.strides));
        Layout { dims, strides, offset: self.offset }
    }
}

impl Layout {
    /// A layout without gaps, in which `axes` lists the axes from fastest to slowest.
    pub fn dense(dims: &[usize], axes: &[usize]) -> Layout {
        let mut strides = SmallVec::from_elem(0, dims.len());
        let mut stride = 1;
        for &axis in axes {
            strides[axis] = stride;
            stride *= dims[axis].max(1) as isize;
        }
        Layout { dims: Dims::from_slice(dims), strides, offset: 0 }
    }

    pub fn column_major(dims: &[usize]) -> Layout {
        Layout::dense(dims, &Order::Column.axes(dims.len()))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// Whether walking `axes`, the first fastest, visits consecutive elements.
    pub fn is_dense(&self, axes: &[usize]) -> bool {
        let mut stride = 1;
        let follows = |&axis: &usize| {
            let fits = self.dims[axis] == 1 || self.strides[axis] == stride;
            stride *= self.dims[axis] as isize;
            fits
        };
        self.is_empty() || axes.iter().all(follows)
    }

    /// The axes from fastest to slowest. Those of extent 1 come last.
    pub fn order(&self) -> Dims {
        let mut axes = Order::Column.axes(self.dims.len());
        axes.sort_by_key(|&axis| (self.dims[axis] == 1, self.strides[axis].unsigned_abs()));
        axes
    }

    /// Whether the layout is broadcast, with a stride of 0 along some axis of extent above 1.
    pub fn repeats(&self) -> bool {
        self.dims.iter().zip(&self.strides).any(|(&extent, &stride)| extent > 1 && stride == 0)
    }

    /// The same elements, repeated to fill `dims`, which these dims must broadcast to.
    #[inline]
    pub fn stretched(&self, dims: &[usize]) -> Layout {
        let strides = (0..dims.len()).map(|axis| self.step(axis)).collect();
        Layout { dims: Dims::from_slice(dims), strides, offset: self.offset }
    }

    /// The lowest position that the layout reaches, and the length of the range from there to the
    /// highest.
    pub fn span(&self) -> (usize, usize) {
        if self.is_empty() {
            return (0, 0);
        }
        let reach = || (0..self.dims.len()).map(|k| (self.dims[k] as isize - 1) * self.strides[k]);
        let before: isize = reach().map(|far| far.min(0)).sum();
        (
            self.offset.wrapping_add_signed(before),
            1 + reach().map(isize::unsigned_abs).sum::<usize>(),
        )
    }

    /// The stride along `axis` when broadcasting: 0 where the extent is 1 or the axis is absent.
    #[inline]
    pub fn step(&self, axis: usize) -> isize {
        match self.dims.get(axis) {
            None | Some(1) => 0,
            Some(_) => self.strides[axis],
        }
    }

    /// Axis `k` of the result is axis `axes[k]` of this layout.
    pub fn permuted(&self, axes: &[usize]) -> Layout {
        Layout {
            dims: axes.iter().map(|&axis| self.dims[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// Keeps `count` positions of `axis`, from `start` and `step` apart.
    ///
    /// # Panics
    /// If a kept position is outside the axis: kernels rely on layouts staying in bounds.
    pub fn sliced(&self, axis: usize, start: usize, count: usize, step: isize) -> Layout {
        let mut view = self.clone();
        view.dims[axis] = count;
        view.strides[axis] *= step;
        if !view.is_empty() {
            let last = start.wrapping_add_signed((count - 1) as isize * step);
            assert!(start.max(last) < self.dims[axis], "slice out of bounds");
            view.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        view
    }

    /// The same elements in the same column-major order under new dims, if strides can say so.
    pub fn reshaped(&self, dims: &[usize]) -> Option<Layout> {
        assert_eq!(self.len(), dims.iter().product(), "reshape changes the length");
        let mut view = Layout::column_major(dims);
        if self.is_empty() {
            return Some(view);
        }
        view.offset = self.offset;
        let mut old = self.dims.iter().zip(&self.strides).filter(|(extent, _)| **extent != 1);
        // New axes are cut from an evenly spaced run of old elements, of which `left` remain,
        // `stride` apart.
        let (mut left, mut stride) = (1, 1);
        for (axis, &extent) in dims.iter().enumerate() {
            while left % extent != 0 {
                let (&more, &next) = old.next()?;
                if left == 1 {
                    stride = next;
                } else if next != stride * left as isize {
                    return None;
                }
                left *= more;
            }
            view.strides[axis] = stride;
            stride *= extent as isize;
            left /= extent;
        }
        Some(view)
    }

    /// The buffer position of element `index`, counted in column-major order.
    pub fn position(&self, mut index: usize) -> usize {
        let mut position = self.offset;
        for (&extent, &stride) in self.dims.iter().zip(&self.strides) {
            position = position.wrapping_add_signed((index % extent) as isize * stride);
            index /= extent;
        }
        position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshaped_view_keeps_every_position() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut views = 0;
        for _ in 0..2000 {
            let dims: Dims = (0..rng.usize(0..5)).map(|_| rng.usize(1..5)).collect();
            let mut axes = Order::Column.axes(dims.len());
            rng.shuffle(&mut axes);
            let layout = Layout::dense(&dims, &axes);
            let mut target = Dims::new();
            let mut left = layout.len();
            while left > 1 {
                let extent = rng.usize(1..=left);
                if left.is_multiple_of(extent) {
                    target.push(extent);
                    left /= extent;
                }
            }
            match layout.reshaped(&target) {
                Some(view) => {
                    views += 1;
                    assert!((0..view.len()).all(|i| view.position(i) == layout.position(i)));
                }
                None => assert!(!layout.is_dense(&Order::Column.axes(dims.len()))),
            }
        }
        assert!(views > 1000);
    }

    #[test]
    fn broadcasting_aligns_from_the_first_axis() {
        assert_eq!(broadcast(&[3], &[3, 4]).unwrap()[..], [3, 4]);
        assert_eq!(broadcast(&[1, 4], &[0, 1]).unwrap()[..], [0, 4]);
        assert_eq!(broadcast(&[4], &[3, 4]), None);
    }

    #[test]
    fn lengths_past_the_limits_are_refused() {
        assert!(checked_len(&[1; MAX_RANK + 1]).is_err());
        assert!(checked_len(&[1 << 31, 1 << 31, 1 << 31, 0]).is_err());
        assert_eq!(checked_len(&[1 << 26, 1 << 26]).unwrap(), MAX_LEN);
    }
}
