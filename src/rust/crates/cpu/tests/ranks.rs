//! Sorting and selection agree with the standard library's sort, however the values are spread.

use fastrand::Rng;
use mxnd_cpu::{Cpu, Simd};
use mxnd_tensor::{Lane, Select, Selection, Sort};

const LENGTHS: [usize; 8] = [1, 24, 25, 300, 2049, 32_768, 32_769, 150_001];

fn machines() -> [Cpu; 2] {
    [1, 3].map(|threads| Cpu { threads, simd: Simd::available()[0] })
}

/// Lines that are even, skewed, mostly tied, in order, periodic, or have wild or missing values.
fn lines(rng: &mut Rng, len: usize) -> Vec<Vec<f64>> {
    let spreads: [fn(&mut Rng, usize) -> f64; 8] = [
        |rng, _| rng.f64() - 0.5,
        |rng, _| (600.0 * (rng.f64() - 0.5)).exp(),
        |rng, _| if rng.usize(..200) == 0 { rng.f64() } else { 0.25 },
        |_, i| -(i as f64),
        |_, i| (i % 200) as f64,
        |rng, i| if i == 7 { 1e6 } else { rng.u8(..5).into() },
        |rng, _| [f64::NAN, f64::INFINITY, -f64::MAX, f64::MAX, 0.0, 5e-324][rng.usize(..6)],
        |rng, _| if rng.bool() { f64::NAN } else { rng.u8(..3).into() },
    ];
    spreads.iter().map(|draw| (0..len).map(|i| draw(rng, i)).collect()).collect()
}

fn check_order<K: Ord + Copy>(keys: &[K], lane: Lane, len: usize) {
    let stable_order = |line: &[K]| {
        let mut order: Vec<i64> = (0..len as i64).collect();
        order.sort_by_key(|&at| line[at as usize]);
        order
    };
    let want: Vec<i64> = keys.chunks(len).flat_map(stable_order).collect();
    for cpu in machines() {
        let mut got = vec![-1i64; keys.len()];
        let work = Sort { lane, keys: keys.as_ptr() as usize, len, lines: keys.len() / len };
        // SAFETY: both vectors have room for the lines.
        unsafe { cpu.order(&work, got.as_mut_ptr() as usize) }.unwrap();
        assert!(got == want, "{len} keys on {cpu:?}");
    }
}

#[test]
fn the_sort_is_stable() {
    let mut rng = Rng::with_seed(11);
    for len in LENGTHS {
        let values = lines(&mut rng, len).concat();
        let short = |value: &f64| if value.is_nan() { i32::MAX } else { *value as i32 };
        check_order(&values.iter().map(short).collect::<Vec<_>>(), Lane::I32, len);
        let long = |value: &f64| value.to_bits().cast_signed();
        check_order(&values.iter().map(long).collect::<Vec<_>>(), Lane::I64, len);
    }
}

#[test]
fn selection_finds_each_rank_among_the_values_that_are_present() {
    let mut rng = Rng::with_seed(12);
    let all: Vec<_> =
        LENGTHS.iter().flat_map(|&len| lines(&mut rng, len)).chain([vec![]]).collect();
    let (mut starts, mut ends, mut ranks, mut want) = (vec![], vec![], vec![], vec![]);
    for line in &all {
        let start = ends.last().copied().unwrap_or(0);
        let mut sorted: Vec<_> = line.iter().copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        let (last, any) = (sorted.len() as i64 - 1, rng.i64(0..=line.len() as i64));
        for rank in [last, 0, any, last / 2, any, last / 2 + 1, last + 1, i64::MIN] {
            ranks.push(rank);
            want.push(sorted.get(rank as usize).copied());
        }
        starts.push(start);
        ends.push(start + line.len());
    }
    let values = all.concat();
    let work = Select {
        values: values.as_ptr() as usize,
        starts: starts.as_ptr() as usize,
        ends: ends.as_ptr() as usize,
        ranks: ranks.as_ptr() as usize,
        len: values.len(),
        lines: all.len(),
        count: ranks.len() / all.len(),
    };
    for cpu in machines() {
        let mut got = vec![0f64; ranks.len()];
        // SAFETY: the vectors are as long as `work` says.
        assert_eq!(unsafe { cpu.select(&work, got.as_mut_ptr() as usize) }.unwrap(), 0);
        let got: Vec<_> =
            got.into_iter().map(|own| Some(own).filter(|own| !own.is_nan())).collect();
        assert_eq!(got, want, "{cpu:?}");
    }
}
