//! Order statistics: sorting by several keys, ranks, quantiles and adjusted p-values, as base R
//! defines them.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Result};

use crate::reduce::Reduction::{self, Count};
use crate::reduce::reduce_all;
use crate::statistics::{as_lines, real_type};
use crate::{Term, lines};

/// The offset of the first value of each column of a matrix, as a row.
pub(crate) fn column_starts(x: &Array) -> Term {
    Term::positions(1, x.dims()[1], x.placement()).exactly(Mul, x.dims()[0])
}

/// The offsets within a matrix that put each of its columns in order.
pub(crate) fn sorting_offsets(x: &Array, decreasing: bool) -> Term {
    let order = Term::from(lines::order(x, decreasing));
    if x.dims()[1] == 1 { order } else { order.exactly(Add, column_starts(x)) }
}

/// Each column of a matrix in order, with NA and NaN last.
pub fn sorted(x: &Array, decreasing: bool) -> Result<Array> {
    Term::from(x).at(&sorting_offsets(x, decreasing)).get()
}

/// The int64 positions from 0 that sort by the first of `keys`, with ties broken by the next. Each
/// key is a vector, and a flag that is true for decreasing order.
pub fn order_by(keys: &[(Array, bool)], na_last: bool) -> Result<Array> {
    // A stable sort by each key in turn, from the one that matters least.
    let mut order: Option<Term> = None;
    for (key, decreasing) in keys.iter().rev() {
        let key = Term::from(key).flat();
        let missing_first = (!na_last).then(|| (key.test(IsNa), true));
        for (key, decreasing) in [(key, *decreasing)].into_iter().chain(missing_first) {
            let key = order.as_ref().map_or(key.clone(), |order| key.at(order));
            let next = key.then(|key| lines::order(key, decreasing));
            order = Some(order.map_or(next.clone(), |order| order.at(&next)));
        }
    }
    order.expect("a key").get()
}

/// Whether each value in a column differs from the previous one, or with `after` from the next.
/// This is true where there is no such neighbour, and for NA and NaN.
pub(crate) fn differs(x: &Array, after: bool) -> Term {
    let rest = |start| Term::from(x).sliced(0, start, x.dims()[0] - 1);
    let changes = rest(0).is(Ne, rest(1)).or(1.0);
    changes.padded(0, [usize::from(!after), usize::from(after)], 1.0)
}

/// Scatters `values` to `offsets` in a new array with the dims of `offsets`. The offsets must cover
/// every element.
pub(crate) fn placed_at(values: &Term, offsets: &Term) -> Result<Array> {
    let (values, offsets) = (values.flat().get()?, offsets.get()?);
    let dtype = values.dtype().widened();
    let list = [Index::List(offsets.reshaped(&[offsets.len()])?)];
    let blank = Array::number(0.0, dtype).stretched(&[offsets.len()])?;
    blank.put(&list, &values, dtype)?.reshaped(offsets.dims())
}

/// Which rank equal values get.
#[derive(Clone, Copy, PartialEq)]
pub enum Ties {
    Average,
    First,
    Last,
    Min,
    Max,
}

/// The ranks from 1 within each column of a matrix that is not empty. NA and NaN come last, in
/// their original order. Average ranks are float64, and the others int32.
pub fn ranks(x: &Array, ties: Ties) -> Result<Array> {
    let (len, offsets) = (x.dims()[0], sorting_offsets(x, false));
    let sorted = Term::from(x).at(&offsets).get()?;
    let place = Term::positions(0, len, x.placement()).cast_exact(DType::I32).exactly(Add, 1.0);
    // The places at which each run of equal values starts and ends.
    let first = || differs(&sorted, false).choose(&place, 0.0).running(Reduction::Max, 0);
    let last = || {
        let ends = differs(&sorted, true).choose(&place, len);
        ends.reversed(0).running(Reduction::Min, 0).reversed(0)
    };
    let ranks = match ties {
        Ties::Average => (first().cast(DType::F64) + last()) * 0.5,
        Ties::First => place.then(|place| place.stretched(x.dims())),
        Ties::Last => last().exactly(Sub, &place).exactly(Add, first()),
        Ties::Min => first(),
        Ties::Max => last(),
    };
    placed_at(&ranks, &offsets)
}

/// A correction of p-values for the number of tests, as `p.adjust()` names them.
#[derive(Clone, Copy, PartialEq)]
pub enum Adjustment {
    Bonferroni,
    Holm,
    Hochberg,
    BenjaminiHochberg,
    BenjaminiYekutieli,
}

/// The adjusted values of a column of p-values. NA and NaN are kept, and do not count as tests.
pub fn adjusted(p: &Array, method: Adjustment) -> Result<Array> {
    use Adjustment::*;
    let given = Term::from(p).cast(DType::F64);
    let tests = given.reduce(Count, &[0], false).cast(DType::F64);
    let raised = if method == Bonferroni {
        &tests * &given
    } else {
        // Holm's method starts from the least value, and the others from the greatest.
        let offsets = sorting_offsets(p, method != Holm);
        let place = Term::positions(0, p.len(), p.placement()).cast(DType::F64).reshaped(p.dims());
        let (passed, left) = (&place + 1.0, &tests - &place);
        let factors = match method {
            Holm => left,
            Hochberg => passed,
            BenjaminiHochberg => &tests / left,
            _ => {
                let terms = place.is(Lt, &tests).choose(1.0 / passed, 0.0);
                terms.reduce(Reduction::Sum, &[0], false) * &tests / left
            }
        };
        let extreme = if method == Holm { Reduction::Max } else { Reduction::Min };
        placed_at(&(factors * given.at(&offsets)).running(extreme, 0), &offsets).into()
    };
    let stays = given.test(IsNa).with(Or, tests.is(Le, 1.0));
    stays.choose(&given, raised.with(Min, 1.0)).cast(real_type(p.dtype())).get()
}

/// Segments of the columns of a matrix, such as groups, whose order statistics are wanted. Each
/// "stretch" is a range of one column after the rows have been sorted by `keys`.
pub(crate) struct Stretches<'a> {
    pub values: &'a Array,
    /// The integer sort key of each row. None leaves the rows in their order.
    pub keys: Option<Term>,
    /// The int64 offset at which each stretch starts, and the one after its end, as rows.
    pub starts: Term,
    pub ends: Term,
}

impl Stretches<'_> {
    /// Selects the values that have the int64 `ranks`, counted from 0, with a column of ranks for
    /// each stretch. The result is float64, or int64 for int64 values. A rank must be NA, or that
    /// of a value which is not missing.
    pub fn ranked(&self, ranks: &Term) -> Result<Term> {
        let (x, order_of) = (self.values, |keys: &Term| keys.then(|all| lines::order(all, false)));
        let is_long = x.dtype().widened() == DType::I64;
        if !is_long {
            let rows = self.keys.as_ref().map(|keys| order_of(keys).get()).transpose()?;
            let in_order = |rows| x.take(&[Index::List(rows), Index::all(x.dims()[1])]);
            let values = Term::from(rows.map_or(Ok(x.clone()), in_order)).cast(DType::F64).flat();
            let (starts, ends) = (self.starts.get()?, self.ends.get()?);
            if let Some(found) = values.get()?.select(&starts, &ends, &ranks.get()?)? {
                return Ok(found.into());
            }
        }
        let mut rows = Term::from(lines::order(x, false));
        if let Some(keys) = &self.keys {
            rows = rows.at(&order_of(&keys.at(&rows)).exactly(Add, column_starts(x)));
        }
        let offsets = rows.exactly(Add, column_starts(x)).at(&ranks.exactly(Add, &self.starts));
        let values = Term::from(x).then(|x| x.cast(if is_long { DType::I64 } else { DType::F64 }));
        Ok(values.at(&offsets))
    }

    /// The float64 quantiles of each stretch. `usable` has the number of values that count in each,
    /// or NA for a stretch that has no quantiles.
    pub fn quantiles(&self, usable: &Term, wanted: &Quantiles) -> Result<Array> {
        let count = wanted.probs.len();
        let place = wanted.places(usable);
        let ends = [Floor, Ceiling].map(|op| (place.map(op) - 1.0).cast_exact(DType::I64));
        let found = self.ranked(&Term::joined(&ends, 0))?.cast(DType::F64);
        let [low, high] = [0, count].map(|start| found.sliced(0, start, count));
        let weight = &place - place.map(Floor);
        high.is(Eq, &low).choose(&low, (1.0 - &weight) * &low + &weight * &high).get()
    }
}

#[derive(Clone)]
pub struct Quantiles {
    /// From 0 to 1.
    pub probs: Vec<f64>,
    /// The definition, from 1 to 9 as Hyndman and Fan (1996) number them.
    pub kind: u8,
}

impl Quantiles {
    /// The position from 1 of each quantile among `n` sorted values. A fractional position means
    /// interpolating between two values.
    fn places(&self, n: &Term) -> Term {
        /// A position this near to a whole number counts as that number.
        const FUZZ: f64 = 4.0 * f64::EPSILON;
        let p = Term::column(&self.probs);
        let whole = |place: &Term| (place * (1.0 + FUZZ)).map(Floor);
        let place = match self.kind {
            7 => return (n - 1.0) * p + 1.0,
            1 => (n * p).map(Ceiling),
            2 => {
                let (place, below) = (n * &p, whole(&(n * &p)));
                place.is(Le, &below).choose(&below + 0.5, &below + 1.0)
            }
            3 => {
                let place = n * p - 0.5;
                let below = whole(&place);
                let stays = place.is(Eq, &below).with(And, below.with(Mod, 2.0).is(Eq, 0.0));
                stays.choose(&below, &below + 1.0)
            }
            kind => {
                let [a, b] = match kind {
                    4 => [0.0, 1.0],
                    5 => [0.5; 2],
                    6 => [0.0; 2],
                    8 => [1.0 / 3.0; 2],
                    _ => [3.0 / 8.0; 2],
                };
                let place = a + p * (n + 1.0 - a - b);
                let below = whole(&place);
                (&place - &below).is(Lt, FUZZ).choose(&below, &place)
            }
        };
        place.with(Max, 1.0).with(Min, n)
    }
}

/// A float64 matrix with a row for each quantile and a column for each line along `axes`.
pub fn quantiles(x: &Array, axes: &[usize], wanted: &Quantiles, na_rm: bool) -> Result<Array> {
    let values = &as_lines(x, axes)?;
    let len = values.dims()[0];
    let present = Term::from(values).reduce(Count, &[0], false).cast(DType::F64);
    let usable = present.is(Lt, if na_rm { 1 } else { len.max(1) }).choose(f64::NAN, &present);
    let starts = column_starts(values);
    Stretches { values, keys: None, ends: starts.exactly(Add, len), starts }
        .quantiles(&usable, wanted)
}

/// The quantiles of all of `x`, of R's default type, as plain numbers. Returns None if there are no
/// values, or if any is missing and `na_rm` is false.
///
/// The caller is about to read the result, so this reads the count too and works out the positions
/// on the host. [`quantiles`] needs a dozen small kernels for that, which take longer than a short
/// selection.
pub fn quantiles_now(x: &Array, probs: &[f64], na_rm: bool) -> Result<Option<Vec<f64>>> {
    let (values, present) = (&x.reshaped(&[x.len(), 1])?, reduce_all(x, Count, false)?);
    if present == 0.0 || (!na_rm && present < x.len() as f64) {
        return Ok(None);
    }
    let places: Vec<f64> = probs.iter().map(|p| (present - 1.0) * p + 1.0).collect();
    let long = |values: &[f64]| {
        Term::from(Array::filled(&[values.len(), 1], DType::I64, |all: &mut [i64]| {
            all.iter_mut().zip(values).for_each(|(own, &value)| *own = value as i64);
            Ok(())
        }))
    };
    let ranks: Vec<f64> =
        places.iter().flat_map(|own| [own.floor() - 1.0, own.ceil() - 1.0]).collect();
    let all = Stretches { values, keys: None, starts: long(&[0.0]), ends: long(&[x.len() as f64]) };
    let between = |(ends, place): (&[f64], &f64)| match (ends[0], ends[1], place.fract()) {
        (low, high, _) if low == high => low,
        (low, high, weight) => (1.0 - weight) * low + weight * high,
    };
    all.ranked(&long(&ranks))?.get()?.read(DType::F64, |found: &[f64]| {
        Ok(Some(found.chunks(2).zip(&places).map(between).collect()))
    })
}
