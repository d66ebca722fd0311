//! Work on whole lines is right at every length, wherever a vector, a tile or a block ends.

use fastrand::Rng;
use mxnd_cpu::{Cpu, Simd};
use mxnd_tensor::{Builder, Fold, Job, Lane, Matrix, Op, Product, Reducer, Softmax};

fn lengths() -> impl Iterator<Item = usize> {
    let edges = [512, 1024, 2048, 4096, 5120, 1 << 16].into_iter();
    (1..200).chain(edges.flat_map(|edge| [edge - 1, edge, edge + 1, edge + 37, edge + 70]))
}

fn machines() -> impl Iterator<Item = Cpu> {
    Simd::available().into_iter().flat_map(|simd| [1, 3].map(|threads| Cpu { threads, simd }))
}

/// Reduces each run of `len` of the job's results. `T` is the type of the reducer's totals.
fn totals<T: Copy + Default>(
    cpu: Cpu,
    job: &Job,
    [len, runs]: [usize; 2],
    reducer: Reducer,
) -> Vec<T> {
    let mut out = vec![T::default(); runs];
    // SAFETY: the job's input holds the runs, and `out` has a place for each.
    unsafe { cpu.reduce(job, &Fold::of_runs(runs, len), reducer, out.as_mut_ptr() as usize) }
        .unwrap();
    out
}

fn magnitudes(values: &[f32]) -> Job {
    let mut builder = Builder::default();
    let value = builder.input(0, Lane::F32);
    let result = builder.apply(Op::Abs, &[value]);
    let mut job = builder.finish(result);
    job.inputs.push(values.as_ptr() as usize);
    job
}

#[test]
fn sums_of_runs_have_the_same_bits_fused_or_not() {
    let mut rng = Rng::with_seed(7);
    for len in lengths() {
        let runs = 3 + 9000 / len;
        let values: Vec<f32> =
            (0..len * runs).map(|_| rng.f32() * 2f32.powi(rng.i32(-40..0))).collect();
        let jobs = [Job::copy(Lane::F32, values.as_ptr() as usize), magnitudes(&values)];
        let sum =
            |cpu, job| totals::<f64>(cpu, job, [len, runs], Reducer::new(Op::AddWide, 0f64.into()));
        let got: Vec<_> =
            machines().flat_map(|cpu| jobs.each_ref().map(|job| sum(cpu, job))).collect();
        assert!(got.iter().all(|other| *other == got[0]), "{len}");
        for (run, got) in values.chunks(len).zip(&got[0]) {
            let want: f64 = run.iter().copied().map(f64::from).sum();
            assert!((got - want).abs() <= 1e-12 * want, "{len}");
        }
    }
}

#[test]
fn a_maximum_sees_every_place_of_its_own_run() {
    for len in lengths().filter(|&len| len < 1100) {
        // Run `k` has its peak at place `k`, and that of the next run is higher.
        let peak = |k: usize| if k.is_multiple_of(len + 1) { (k / len) as f32 } else { -1.0 };
        let values: Vec<f32> = (0..len * len).map(peak).collect();
        let job = Job::copy(Lane::F32, values.as_ptr() as usize);
        for cpu in machines() {
            let got = totals::<f32>(cpu, &job, [len, len], Reducer::new(Op::Max, f32::MIN.into()));
            assert!(got.into_iter().eq((0..len).map(|k| k as f32)), "{len} on {cpu:?}");
        }
    }
}

#[test]
fn a_softmax_keeps_to_its_own_line() {
    let mut rng = Rng::with_seed(8);
    for len in lengths().filter(|&len| Cpu::suits_softmax(len, 3)) {
        let lines = 3 + 3000 / len;
        let mut values: Vec<f64> = (0..len * lines).map(|_| 9.0 * rng.f64()).collect();
        // One line has a maximum that overflows unless it is subtracted. The next has a NaN, which
        // must make all its results NaN.
        values[len - 1] = 800.0;
        values[len + rng.usize(..len)] = f64::NAN;
        let want = values.chunks(len).flat_map(|line| {
            let peak = line.iter().copied().fold(0.0, f64::max);
            let total = line.iter().map(|x| (x - peak).exp()).sum::<f64>().ln();
            line.iter().map(move |x| x - peak - total)
        });
        let want: Vec<f64> = want.collect();
        for (cpu, log) in machines().flat_map(|cpu| [(cpu, false), (cpu, true)]) {
            let from = values.as_ptr() as usize;
            let work =
                Softmax { lane: Lane::F64, from, counts: None, len, lines, temperature: 1.0, log };
            let mut out = vec![0f64; values.len()];
            // SAFETY: both vectors hold the lines.
            unsafe { cpu.softmax(&work, out.as_mut_ptr() as usize) };
            for (got, &want) in out.into_iter().zip(&want) {
                let (want, scale) = if log { (want, 1.0) } else { (want.exp(), want.exp()) };
                let same = (got - want).abs() <= 1e-11 * scale || (got.is_nan() && want.is_nan());
                assert!(same, "{got} for {want} at {len} on {cpu:?}");
            }
        }
    }
}

#[test]
fn the_blocks_of_a_product_cover_it_once() {
    let mut rng = Rng::with_seed(9);
    for [rows, depth, columns] in [
        [257, 300, 251],
        [600, 70, 517],
        [33, 700, 1030],
        [1100, 900, 9],
        [70, 9000, 65],
        [1, 3000, 3000],
    ] {
        // Small whole numbers, so that any order of addition is exact.
        let mut draw = |len| (0..len).map(|_| rng.i8(-3..4).into()).collect::<Vec<f32>>();
        let (a, b) = (draw(rows * depth), draw(depth * columns));
        let matrix = |values: &[f32], rows: usize| Matrix {
            address: values.as_ptr() as usize,
            strides: [1, rows as isize, 0],
        };
        let (left, right) = (matrix(&a, rows), matrix(&b, depth));
        let product = Product { lane: Lane::F32, left, right, rows, depth, columns, batch: 1 };
        let mut out = vec![f32::NAN; rows * columns];
        let cpu = Cpu { threads: 3, simd: Simd::available()[0] };
        // SAFETY: the three vectors are dense matrices of these sizes.
        unsafe { cpu.matmul(&product, out.as_mut_ptr() as usize) }.unwrap();
        for (at, got) in out.into_iter().enumerate() {
            let term = |k| a[at % rows + k * rows] * b[k + at / rows * depth];
            assert_eq!(got, (0..depth).map(term).sum::<f32>(), "{rows} x {depth} x {columns}");
        }
    }
}

#[test]
fn a_matrix_times_a_vector_is_right_however_they_lie() {
    let mut rng = Rng::with_seed(10);
    let sizes =
        [[1, 70_001], [3, 40_000], [17, 16], [301, 299], [9000, 21], [21, 9000], [70_001, 2]];
    for ([results, depth], cpu) in
        sizes.repeat(4).into_iter().flat_map(|own| machines().map(move |cpu| (own, cpu)))
    {
        // The matrix is part of a larger one, and the vector may be every other value.
        let (by_rows, on_left, step) = (rng.bool(), rng.bool(), rng.usize(1..3));
        let [down, across] = if by_rows { [depth + 3, 1] } else { [1, results + 3] };
        let mut draw = |len| (0..len).map(|_| rng.i8(-3..4).into()).collect::<Vec<f64>>();
        let (a, b) = (draw(results * down + depth * across), draw(depth * step));
        let side = |values: &[f64], [first, second]: [usize; 2]| {
            let [first, second] = if on_left { [first, second] } else { [second, first] };
            Matrix {
                address: values.as_ptr() as usize,
                strides: [first as isize, second as isize, 0],
            }
        };
        let (matrix, vector) = (side(&a, [down, across]), side(&b, [step, 0]));
        let (left, right, rows, columns) =
            if on_left { (matrix, vector, results, 1) } else { (vector, matrix, 1, results) };
        let product = Product { lane: Lane::F64, left, right, rows, depth, columns, batch: 1 };
        let mut out = vec![f64::NAN; results];
        // SAFETY: the strides stay within the two vectors, and `out` has room.
        unsafe { cpu.matmul(&product, out.as_mut_ptr() as usize) }.unwrap();
        for (at, got) in out.into_iter().enumerate() {
            let want: f64 = (0..depth).map(|k| a[at * down + k * across] * b[k * step]).sum();
            assert_eq!(got, want, "{product:?} on {cpu:?}");
        }
    }
}
