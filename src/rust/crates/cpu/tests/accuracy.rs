//! Our vector functions stay within 4 ULP of the C library's, on each instruction set.

use mxnd_cpu::{Cpu, Simd};
use mxnd_tensor::scalar::{Element, Real};
use mxnd_tensor::{Builder, Op, Space};

type Reference = fn(f64) -> f64;

const FUNCTIONS: [(Op, Reference); 19] = [
    (Op::Exp, f64::exp),
    (Op::Expm1, f64::exp_m1),
    (Op::Log, f64::ln),
    (Op::Log1p, f64::ln_1p),
    // MinGW's own log2 is wrong at -0.
    (Op::Log2, libm::log2),
    (Op::Log10, libm::log10),
    (Op::Sinh, f64::sinh),
    (Op::Cosh, f64::cosh),
    (Op::Tanh, f64::tanh),
    (Op::Sin, f64::sin),
    (Op::Cos, f64::cos),
    (Op::Tan, f64::tan),
    (Op::Asin, f64::asin),
    (Op::Acos, f64::acos),
    (Op::Atan, f64::atan),
    (Op::Asinh, libm::asinh),
    (Op::Acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    (Op::Atanh, libm::atanh),
    (Op::Erf, libm::erf),
];

fn apply<T: Element>(op: Op, args: &[&[T]], simd: Simd) -> Vec<T> {
    let mut builder = Builder::default();
    let regs: Vec<_> = (0..args.len()).map(|input| builder.input(input, T::LANE)).collect();
    let result = builder.apply(op, &regs);
    let mut job = builder.finish(result);
    job.inputs.extend(args.iter().map(|values| values.as_ptr() as usize));
    let mut out = vec![T::default(); args[0].len()];
    let space = Space::flat(out.len(), args.len());
    // SAFETY: the inputs and `out` are dense, apart and equally long.
    unsafe { Cpu { threads: 2, simd }.map(&job, &space, out.as_mut_ptr() as usize) };
    out
}

/// Test arguments: random bit patterns, values at each scale around 1, the limits of the range of
/// `exp`, and values close to the zeros of `sin`.
fn arguments() -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut values = vec![0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    for k in 0..30_000 {
        let unit = 2.0 * rng.f64() - 1.0;
        values.extend([
            f64::from_bits(rng.u64(..)),
            f32::from_bits(rng.u32(..)).into(),
            unit * 2f64.powi(rng.i32(-30..24)),
            unit * [2.0, 110.0, 760.0][k % 3],
            1.0 + unit * 2f64.powi(rng.i32(-52..0)),
            rng.i32(0..600_000) as f64 * std::f64::consts::FRAC_PI_2,
        ]);
    }
    values
}

fn ulps<T: Real + Into<f64>>(got: T, want: f64) -> f64 {
    let (got, rounded): (f64, f64) = (got.into(), T::of(want).into());
    if got.to_bits() == rounded.to_bits() || (got.is_nan() && want.is_nan()) {
        return 0.0;
    }
    if !got.is_finite() || !rounded.is_finite() || got.is_sign_negative() != want.is_sign_negative()
    {
        return f64::INFINITY;
    }
    let least = if T::FRACTION == 23 { -126.0 } else { -1022.0 };
    (got - want).abs() / (want.abs().log2().floor().max(least) - f64::from(T::FRACTION)).exp2()
}

fn check_functions<T: Real + Into<f64>>() {
    let x: Vec<T> = arguments().into_iter().map(T::of).collect();
    for (op, reference) in FUNCTIONS {
        let want: Vec<f64> = x.iter().map(|&x| reference(x.into())).collect();
        for simd in Simd::available() {
            let errors =
                apply(op, &[&x], simd).into_iter().zip(&want).map(|(got, &want)| ulps(got, want));
            let (at, worst) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
            println!("{op:?} {:?} {}: {worst:.2} ULP", T::LANE, simd.name());
            assert!(worst <= 4.0, "{op:?}({:e}) is {worst} ULP off on {simd:?}", x[at].into());
            assert!(apply(op, &[&[T::NA; 40]], simd).into_iter().all(T::is_na), "{op:?} lost NA");
        }
    }
}

#[test]
fn float32_functions() {
    check_functions::<f32>();
}

#[test]
fn float64_functions() {
    check_functions::<f64>();
}

#[test]
fn angles() {
    let (mut rng, y) = (fastrand::Rng::with_seed(5), arguments());
    let edges = y[..7].iter().flat_map(|&a| y[..7].iter().map(move |&b| (a, b)));
    let pair = |&own: &f64| [(own, y[rng.usize(..y.len())]), (own, own * (6.0 * rng.f64() - 3.0))];
    let (y, x): (Vec<f64>, Vec<f64>) = y.iter().flat_map(pair).chain(edges).unzip();
    for simd in Simd::available() {
        for (i, got) in apply(Op::Atan2, &[&y, &x], simd).into_iter().enumerate() {
            assert!(ulps(got, y[i].atan2(x[i])) <= 4.0, "atan2({:e}, {:e})", y[i], x[i]);
        }
    }
}

#[test]
fn normal_quantiles_invert_the_log_of_the_tail() {
    let z: Vec<f64> = (0..40_000).map(|k| -(f64::from(k) * 5e-4).powi(2).exp()).collect();
    let z = &z[..z.partition_point(|&z| z > -1e150)];
    for simd in Simd::available() {
        let log = apply(Op::NormalLogCdf, &[z], simd);
        let offset: Vec<f64> = log.iter().map(|log| log.exp() - 0.5).collect();
        for (got, &want) in apply(Op::NormalQuantile, &[&offset, &log], simd).into_iter().zip(z) {
            assert!(ulps(got, want) <= 12.0, "{want:e} came back as {got:e}");
        }
    }
}

/// Checks the recurrence from shape `a` to `a + 1` (DLMF 8.8.5 and 8.17.20). The ratio for the
/// lower tail is 1 more than a multiple of the ratio for the next shape, and that for the upper
/// tail is 1 less. The shapes tested cross every boundary between methods of evaluation.
#[test]
fn ratios_of_tails_follow_their_recurrences() {
    let mut rng = fastrand::Rng::with_seed(6);
    let ratio = |op: Op, args| op.evaluate(args).unwrap().0;
    for _ in 0..100_000 {
        let mut shape = || [10f64.powf(9.0 * rng.f64() - 3.0), 99.0 + rng.f64()][rng.usize(..2)];
        let (a, b) = (shape(), shape());
        let x = (a + (12.0 * rng.f64() - 6.0) * (a + 1.0).sqrt()).abs();
        let odds = x / b;
        let gamma = [a, a + 1.0].map(|a| ratio(Op::GammaRatio, [a, x, 0.0]));
        let beta = [a, a + 1.0].map(|a| ratio(Op::BetaRatio, [odds, a, b]));
        for ([own, next], step, growth) in [
            (gamma, 1.0, x / (a + 1.0)),
            (beta, b / (a + b), odds / (1.0 + odds) * (a + b + 1.0) / (a + 1.0)),
        ] {
            let error = (own - step - growth * next).abs() / (own.abs() + step);
            let allowed = 1e-14 * (10.0 + a.min(b).sqrt());
            assert!(own * next < 0.0 || error < allowed, "{a} {b} {x}: {error:e}");
        }
    }
}

#[test]
fn float32_powers() {
    let mut rng = fastrand::Rng::with_seed(3);
    let x: Vec<f32> =
        (0..50_000).map(|_| (rng.f32() - 0.2) * 2f32.powi(rng.i32(-20..20))).collect();
    let y: Vec<f32> =
        (0..50_000).map(|_| rng.i32(-400..400) as f32 / [1.0, 37.0][rng.usize(..2)]).collect();
    for simd in Simd::available() {
        for (i, got) in apply(Op::Pow, &[&x, &y], simd).into_iter().enumerate() {
            assert!(ulps(got, f64::from(x[i]).powf(y[i].into())) <= 1.0, "{}^{}", x[i], y[i]);
        }
    }
}

#[test]
fn remainders_are_exact() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut draw = |_| (rng.f64() - 0.5) * 2f64.powi(rng.i32(-40..40));
    let (x, y): (Vec<f64>, Vec<f64>) =
        ((0..50_000).map(&mut draw).collect(), (0..50_000).map(&mut draw).collect());
    for simd in Simd::available() {
        for (i, got) in apply(Op::Mod, &[&x, &y], simd).into_iter().enumerate() {
            let rest = x[i] % y[i];
            assert_eq!(
                got,
                if rest * y[i] < 0.0 { rest + y[i] } else { rest },
                "{} %% {}",
                x[i],
                y[i]
            );
        }
    }
}
