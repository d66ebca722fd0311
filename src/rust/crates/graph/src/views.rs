//! Pushing a view of an elementwise result into its inputs.

use mxnd_tensor::{Dims, Layout, Space};
use smallvec::SmallVec;

/// The coordinates of the element at `offset` in the dense layout `whole`.
pub fn coordinates(whole: &Layout, offset: usize) -> Dims {
    let along = |(&extent, &stride): (&usize, &isize)| offset / stride as usize % extent;
    whole.dims.iter().zip(&whole.strides).map(along).collect()
}

/// Returns the elements of `input` that `view` needs, or None if strides cannot describe them. For
/// example, `(a + b)[1:9]` needs `a[1:9]` of the input `a`.
///
/// `whole` is the dense layout of an elementwise result, `view` picks from its buffer, and `input`
/// broadcasts to it. The answer has the dims of `view`, and picks from the input's buffer.
pub fn push_view(view: &Layout, whole: &Layout, input: &Layout) -> Option<Layout> {
    let is_whole = view.offset == 0
        && view.dims == whole.dims
        && (0..view.dims.len()).all(|axis| view.step(axis) == whole.step(axis));
    if is_whole || input.dims.is_empty() {
        return Some(input.stretched(&view.dims));
    }
    // Merge the axes into runs, along each of which both the result and the input have one stride.
    let runs = Space::new(&whole.dims, &whole.order(), &[input]).axes;
    let mut pushed = Layout { offset: input.offset, ..view.clone() };
    // For each run: its stride in the result, and the least and greatest index that the view
    // reaches.
    let mut reached: SmallVec<[[isize; 3]; 4]> = SmallVec::new();
    let mut stride = 1;
    for run in &runs {
        let start = (view.offset / stride % run.extent) as isize;
        pushed.offset = pushed.offset.wrapping_add_signed(start * run.strides[0]);
        reached.push([stride as isize, start, start]);
        stride *= run.extent;
    }
    for axis in 0..view.dims.len() {
        let step = view.step(axis);
        pushed.strides[axis] = 0;
        let Some(run) = reached.iter().rposition(|run| run[0] <= step.abs()) else { continue };
        let [stride, least, greatest] = &mut reached[run];
        if step % *stride != 0 {
            return None;
        }
        pushed.strides[axis] = step / *stride * runs[run].strides[0];
        *(if step < 0 { least } else { greatest }) +=
            step / *stride * (view.dims[axis] as isize - 1);
    }
    let stays =
        reached.iter().zip(&runs).all(|(at, run)| at[1] >= 0 && at[2] < run.extent as isize);
    stays.then_some(pushed)
}

#[cfg(test)]
mod tests {
    use mxnd_tensor::Order;

    use super::*;

    fn shuffled(rng: &mut fastrand::Rng, dims: &[usize]) -> Layout {
        let mut axes = Order::Column.axes(dims.len());
        rng.shuffle(&mut axes);
        Layout::dense(dims, &axes)
    }

    fn random_view(rng: &mut fastrand::Rng, whole: &Layout) -> Layout {
        let mut view = whole.clone();
        for _ in 0..rng.usize(0..4) {
            let axis = rng.usize(..view.dims.len());
            let (extent, start) = (view.dims[axis], rng.usize(..view.dims[axis]));
            view = match rng.usize(..4) {
                0 => view.sliced(axis, start, (extent - start).div_ceil(2), 2),
                1 => view.sliced(axis, start, start + 1, -1),
                2 => view.reshaped(&[view.len()]).unwrap_or(view),
                _ => view.permuted(&Order::Row.axes(view.dims.len())),
            };
        }
        view
    }

    #[test]
    fn a_pushed_view_picks_the_elements_that_the_result_would_have_read() {
        let (mut rng, mut pushed) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let dims: Dims = (0..rng.usize(1..4)).map(|_| rng.usize(1..6)).collect();
            let own: Dims = dims.iter().map(|&n| if rng.usize(..4) == 0 { 1 } else { n }).collect();
            let (whole, input) = (shuffled(&mut rng, &dims), shuffled(&mut rng, &own));
            let view = random_view(&mut rng, &whole);
            let Some(got) = push_view(&view, &whole, &input) else { continue };
            pushed += 1;
            for index in 0..view.len() {
                let point = coordinates(&whole, view.position(index));
                let want: isize = (0..dims.len()).map(|k| point[k] as isize * input.step(k)).sum();
                assert_eq!(
                    got.position(index),
                    want as usize,
                    "{view:?} of {whole:?} in {input:?}"
                );
            }
        }
        assert!(pushed > 4500);
    }
}
