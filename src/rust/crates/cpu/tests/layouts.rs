//! Copies and reductions over random strided views agree with ndarray.

use fastrand::Rng;
use mxnd_cpu::{Cpu, Simd};
use mxnd_tensor::scalar::Element;
use mxnd_tensor::{Fold, Job, Lane, Layout, Op, Reducer, Space};
use ndarray::{ArrayD, ArrayViewD, Axis, Slice};

/// Ranks 0 to 8, with a few long axes among short ones.
fn random_array<T>(rng: &mut Rng, mut value: impl FnMut(&mut Rng) -> T) -> ArrayD<T> {
    let mut room = 150_000;
    let mut dims: Vec<usize> = (0..rng.usize(0..=8))
        .map(|_| {
            let longest = [1, 4, 4, 20, 300, 3000][rng.usize(..6)].min(room);
            let extent = rng.usize(1..=longest);
            room /= extent;
            extent
        })
        .collect();
    rng.shuffle(&mut dims);
    ArrayD::from_shape_simple_fn(dims, || value(rng))
}

fn random_view<'a, T>(rng: &mut Rng, array: &'a ArrayD<T>) -> ArrayViewD<'a, T> {
    let mut view = array.view();
    for axis in 0..view.ndim() {
        if rng.usize(..4) == 0 {
            let start = rng.usize(..view.len_of(Axis(axis)).min(3)) as isize;
            view.slice_axis_inplace(
                Axis(axis),
                Slice::new(start, None, [1, 2, -1][rng.usize(..3)]),
            );
        }
    }
    let mut axes: Vec<usize> = (0..view.ndim()).collect();
    rng.shuffle(&mut axes);
    view.permuted_axes(axes)
}

fn layout_of<T>(view: &ArrayViewD<T>) -> Layout {
    Layout { dims: view.shape().into(), strides: view.strides().into(), offset: 0 }
}

fn check_copy<T: Element + PartialEq>(view: &ArrayViewD<T>) {
    let row_major: Vec<usize> = (0..view.ndim()).rev().collect();
    let space = Space::new(view.shape(), &row_major, &[&layout_of(view)]);
    for simd in Simd::available() {
        let mut out = vec![T::default(); view.len()];
        let job = Job::copy(T::LANE, view.as_ptr() as usize);
        // SAFETY: the space is that of the view, and `out` is as long.
        unsafe { Cpu { threads: 2, simd }.map(&job, &space, out.as_mut_ptr() as usize) };
        assert!(view.iter().eq(&out), "{:?} on {simd:?}", layout_of(view));
    }
}

fn check_copies<T: Element + PartialEq>(value: fn(&mut Rng) -> T) {
    let mut rng = Rng::with_seed(size_of::<T>() as u64);
    for _ in 0..300 {
        let array = random_array(&mut rng, value);
        check_copy(&random_view(&mut rng, &array));
    }
}

#[test]
fn copies_of_each_element_size() {
    check_copies(|rng| rng.u8(..));
    check_copies(|rng| rng.u16(..));
    check_copies(|rng| rng.i32(..));
    check_copies(|rng| rng.i64(..));
}

#[test]
fn copies_of_many_small_matrices() {
    for dims in [[700, 1, 3, 3], [5, 41, 8, 8], [3, 130, 2, 7], [9, 2, 25, 20]] {
        let array = ArrayD::from_shape_vec(
            dims.to_vec(),
            (0..dims.iter().product::<usize>() as i32).collect(),
        )
        .unwrap();
        for axes in [[0, 1, 3, 2], [1, 0, 3, 2], [0, 3, 2, 1]] {
            check_copy(&array.view().permuted_axes(axes.to_vec()));
        }
    }
}

#[test]
fn copies_large_enough_to_stream() {
    for dims in [[2101, 2003], [90_001, 50], [3, 1_500_001]] {
        let array =
            ArrayD::from_shape_vec(dims.to_vec(), (0..(dims[0] * dims[1]) as i32).collect())
                .unwrap();
        check_copy(&array.view());
        check_copy(&array.t());
    }
}

fn sum(view: &ArrayViewD<f32>, kept: usize, along_memory: bool, cpu: Cpu) -> Vec<f64> {
    let space = |axes: std::ops::Range<usize>| {
        Space::new(view.shape(), &axes.rev().collect::<Vec<_>>(), &[&layout_of(view)])
    };
    let fold = Fold { kept: space(0..kept), reduced: space(kept..view.ndim()), along_memory };
    let reducer = Reducer::new(Op::AddWide, 0f64.into());
    let mut out = vec![f64::NAN; fold.kept.points()];
    let job = Job::copy(Lane::F32, view.as_ptr() as usize);
    // SAFETY: the two spaces make up the view, and `out` has a place for each result.
    unsafe { cpu.reduce(&job, &fold, reducer, out.as_mut_ptr() as usize) }.unwrap();
    out
}

fn check_sums(view: &ArrayViewD<f32>, kept: usize) {
    let mut want = view.mapv(f64::from);
    while want.ndim() > kept {
        want = want.sum_axis(Axis(kept));
    }
    for along_memory in [false, true] {
        let levels = Simd::available();
        let got = sum(view, kept, along_memory, Cpu { threads: 1, simd: levels[0] });
        let close = got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= 1e-10 * want);
        assert!(close, "{:?} keeping {kept}", layout_of(view));
        for simd in levels {
            assert_eq!(sum(view, kept, along_memory, Cpu { threads: 3, simd }), got);
        }
    }
}

/// Spread over many magnitudes, so that another order of addition would change the bits.
fn addend(rng: &mut Rng) -> f32 {
    rng.f32() * 2f32.powi(rng.i32(-40..0))
}

#[test]
fn sums_are_right_and_the_same_on_any_threads_and_instruction_set() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..300 {
        let array = random_array(&mut rng, addend);
        let view = random_view(&mut rng, &array);
        check_sums(&view, rng.usize(0..=view.ndim()));
    }
}

#[test]
fn sums_along_a_middle_axis() {
    let mut rng = Rng::with_seed(10);
    for dims in [[7, 400, 30], [3, 1031, 513], [4, 9, 1000], [2, 90_001, 3], [3, 6, 5000]] {
        let array = ArrayD::from_shape_simple_fn(dims.to_vec(), || addend(&mut rng));
        check_sums(&array.view().permuted_axes(vec![0, 2, 1]), 2);
    }
}

#[test]
fn sums_large_enough_to_be_cut_into_parts() {
    let mut rng = Rng::with_seed(6);
    for dims in [[5001, 700], [3, 500_001]] {
        let array = ArrayD::from_shape_simple_fn(dims.to_vec(), || addend(&mut rng));
        for view in [array.view(), array.t()] {
            (0..2).for_each(|kept| check_sums(&view, kept));
        }
    }
}
