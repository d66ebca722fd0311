//! `[`, `[[` and `[<-` with numbers, names and masks.

use extendr_api::prelude::*;
use extendr_ffi::{INTEGER_GET_REGION, REAL_GET_REGION};
use mxnd_ops::{Operand, Term, index};
use mxnd_runtime::{Array, Index, Ranges};
use mxnd_tensor::{DType, Dims, Op, Result};

use super::{Reply, flag, is_numbers, is_watched};
use crate::api::subset::{is_compact, position};
use crate::labels::Label;
use crate::sexp::{self, Attr, CLASS, SEXPTYPE, Unowned, inherits, raw, type_of};
use crate::{altrep, export, import, labels};

/// A subscript of up to this many ranges is read as views. One with more needs a gather.
const MOST_RANGES: usize = 3;
/// Up to this many names are searched for one by one. More are left to R, which uses a hash table.
const MOST_NAMES: usize = 8;

/// R passes an empty subscript as the call `everything()`.
fn is_empty_subscript(subscript: &Robj) -> bool {
    // SAFETY: a call protects its function.
    type_of(subscript) == SEXPTYPE::LANGSXP
        && sexp::word(&*unsafe { Unowned::new(extendr_ffi::CAR(raw(subscript))) }) == "everything"
}

fn is_plain_numbers(subscript: &Robj) -> bool {
    matches!(type_of(subscript), SEXPTYPE::INTSXP | SEXPTYPE::REALSXP)
        && !Attr::Class.is_on(subscript)
        && !Attr::Dim.is_on(subscript)
}

/// The one position that `subscript` has, from 0, if that is within `extent`.
fn single(subscript: &Robj, extent: usize) -> Option<usize> {
    let is_single = is_plain_numbers(subscript) && subscript.len() == 1;
    is_single
        .then(|| position(subscript, type_of(subscript) == SEXPTYPE::INTSXP, 0))?
        .filter(|&at| at < extent)
}

/// Plain numbers, truncated to integers. NA gives 0, and minus infinity the least integer.
fn whole_numbers(subscript: &Robj) -> Vec<i64> {
    let len = subscript.len();
    // SAFETY: each buffer has room for the vector, which is read as its own type.
    unsafe {
        if type_of(subscript) == SEXPTYPE::INTSXP {
            let mut values = vec![0; len];
            INTEGER_GET_REGION(raw(subscript), 0, len as isize, values.as_mut_ptr());
            return values
                .into_iter()
                .map(|value| if value == i32::MIN { 0 } else { value.into() })
                .collect();
        }
        let mut values = vec![0.0; len];
        REAL_GET_REGION(raw(subscript), 0, len as isize, values.as_mut_ptr());
        values.into_iter().map(|value| value as i64).collect()
    }
}

/// Converts positions from 1 to one evenly spaced range or a few consecutive runs, if they are
/// such.
fn as_ranges(positions: &[i64]) -> Option<Ranges> {
    let step_of = |run: &[i64]| run.get(1).map_or(1, |second| second - run[0]);
    let range = |run: &[i64]| Index::Range {
        start: run[0] as usize - 1,
        count: run.len(),
        step: step_of(run) as isize,
    };
    let step = step_of(positions);
    if step != 0 && positions.windows(2).all(|pair| pair[1] - pair[0] == step) {
        return Some([range(positions)].into());
    }
    let runs: Ranges =
        positions.chunk_by(|a, b| b - a == 1).take(MOST_RANGES + 1).map(range).collect();
    (runs.len() <= MOST_RANGES).then_some(runs)
}

/// What is left of `extent` positions without those that `negatives` name, if that is a few ranges.
fn complement(mut negatives: Vec<i64>, extent: usize) -> Option<Ranges> {
    negatives.sort_unstable_by(|a, b| b.cmp(a));
    let (mut ranges, mut start) = (Ranges::new(), 0);
    for gap in
        negatives.iter().map(|own| (own.unsigned_abs() as usize - 1).min(extent)).chain([extent])
    {
        if gap > start {
            ranges.push(Index::Range { start, count: gap - start, step: 1 });
        }
        start = gap + 1;
    }
    (1..=MOST_RANGES).contains(&ranges.len()).then_some(ranges)
}

/// The positions that an NDArray subscript selects. Returns None unless it is a mask of length
/// `extent`, or a vector of numbers that are within `extent` or NA.
fn listed(subscript: &Array, extent: usize) -> Result<Option<Index>> {
    if subscript.dtype() == DType::Bool {
        return (subscript.len() == extent)
            .then(|| index::list(&index::which(subscript, true)?))
            .transpose();
    }
    // A matrix may have a row of coordinates for each element.
    let numbers = Term::from(subscript).cast(DType::F64);
    let is_outside =
        || numbers.is(Op::Lt, 1.0).with(Op::Or, numbers.is(Op::Lt, extent + 1).test(Op::Not));
    (subscript.dims().len() == 1 && !is_outside().anywhere()?)
        .then(|| index::list(subscript))
        .transpose()
}

/// The positions from 1 of a few names, if `label` has them all.
fn named(subscript: &Robj, label: &Label) -> Option<Vec<i64>> {
    let is_usable = (1..=MOST_NAMES).contains(&subscript.len())
        && !Attr::Class.is_on(subscript)
        && !Attr::Dim.is_on(subscript);
    let names = is_usable.then(|| Strings::try_from(subscript).ok())??;
    names.iter().map(|name| Some(label.position(name)? as i64 + 1)).collect()
}

/// The positions from 1 that a plain mask for `extent` values picks, if there are any and it has no NA.
fn chosen(mask: &Robj, extent: usize) -> Option<Vec<i64>> {
    let is_usable = mask.len() == extent && !Attr::Class.is_on(mask) && !Attr::Dim.is_on(mask);
    let flags = is_usable.then(|| mask.as_logical_slice())??;
    let (mut positions, mut found, mut has_na) = (vec![0; extent], 0, false);
    for (flag, position) in flags.iter().zip(1..) {
        positions[found] = position;
        (found, has_na) = (found + usize::from(!flag.is_false()), has_na | flag.is_na());
    }
    positions.truncate(found);
    (found > 0 && !has_na).then_some(positions)
}

/// The positions that `subscript` selects along an axis of `extent`, as a few ranges or one list.
/// The subscript may be empty, an NDArray, names in `label`, a plain mask, or plain numbers that
/// are all negative or all positive and within `extent`. Anything else gives None.
fn positions(subscript: &Robj, extent: usize, label: Option<&Label>) -> Result<Option<Ranges>> {
    let one = |index: Index| Ok(Some([index].into()));
    if is_empty_subscript(subscript) {
        return one(Index::all(extent));
    }
    if let Some(array) = altrep::value(subscript)? {
        return Ok(listed(&array, extent)?.map(|index| [index].into()));
    }
    if let Some(start) = single(subscript, extent) {
        return one(Index::Range { start, count: 1, step: 1 });
    }
    if type_of(subscript) == SEXPTYPE::STRSXP {
        return label.and_then(|label| named(subscript, label)).map(ranges_or_list).transpose();
    }
    if type_of(subscript) == SEXPTYPE::LGLSXP {
        return chosen(subscript, extent).map(ranges_or_list).transpose();
    }
    if !is_plain_numbers(subscript) || subscript.is_empty() {
        return Ok(None);
    }
    if is_compact(subscript) {
        let ends = [0, subscript.len() - 1]
            .map(|k| position(subscript, true, k).filter(|&at| at < extent));
        if let [Some(start), Some(last)] = ends {
            return one(Index::Range {
                start,
                count: subscript.len(),
                step: if last < start { -1 } else { 1 },
            });
        }
    }
    if let Some(list) = scattered(subscript, extent)? {
        return one(list);
    }
    let numbers = whole_numbers(subscript);
    if numbers.iter().all(|&number| (-(1 << 52)..0).contains(&number)) {
        return Ok(complement(numbers, extent));
    }
    let is_within = numbers.iter().all(|number| (1..=extent as i64).contains(number));
    is_within.then(|| ranges_or_list(numbers)).transpose()
}

/// A shortcut for a long vector of plain integers such as `sample()` gives. If its first few do not
/// form ranges and all are within `extent`, it becomes a list for a gather, without being widened.
fn scattered(subscript: &Robj, extent: usize) -> Result<Option<Index>> {
    const FIRST: usize = 32;
    if subscript.len() < 8 * FIRST || is_compact(subscript) {
        return Ok(None);
    }
    let Some(numbers) = subscript.as_integer_slice() else { return Ok(None) };
    let ends = |(low, high): (i32, i32), &own: &i32| (low.min(own), high.max(own));
    let first: Vec<i64> = numbers[..FIRST].iter().map(|&own| own.into()).collect();
    if first.iter().any(|&own| own < 1) || as_ranges(&first).is_some() {
        return Ok(None);
    }
    let (low, high) = numbers.iter().fold((i32::MAX, 0), ends);
    if low < 1 || high as usize > extent {
        return Ok(None);
    }
    let list = Array::filled(&[numbers.len()], DType::I32, |list: &mut [i32]| {
        list.copy_from_slice(numbers);
        Ok(())
    })?;
    index::list(&list).map(Some)
}

fn ranges_or_list(positions: Vec<i64>) -> Result<Ranges> {
    if let Some(ranges) = as_ranges(&positions) {
        return Ok(ranges);
    }
    let list = Array::filled(&[positions.len()], DType::I64, |list: &mut [i64]| {
        list.iter_mut().zip(positions).for_each(|(own, number)| *own = number - 1);
        Ok(())
    })?;
    Ok([Index::List(list)].into())
}

/// The label of the positions that a plain subscript picks from an axis of `extent`.
fn picked(label: Label, ranges: &Ranges, extent: usize) -> Result<Label> {
    let is_whole = matches!(ranges[..], [Index::Range { count, step: 1, .. }] if count == extent);
    if is_whole || !label.has_names() {
        return Ok(label);
    }
    let mut all = Vec::new();
    for index in ranges {
        match index {
            &Index::Range { start, count, step } => {
                all.extend((0..count as isize).map(|k| start.wrapping_add_signed(k * step)));
            }
            Index::List(list) => list.read(DType::I64, |list: &[i64]| {
                all.extend(list.iter().map(|&at| at as usize));
                Ok(())
            })?,
        }
    }
    Ok(label.picked(all.into_iter()))
}

/// Returns `array` with one axis for each subscript, and the positions along each axis. A single
/// subscript indexes the flattened array. `labels` has a label for each subscript, or is empty.
fn selection(
    array: &Array,
    subscripts: &Robj,
    labels: &[Label],
) -> Result<Option<(Array, Vec<Ranges>)>> {
    let (whole, count) = ([array.len()], subscripts.len());
    let dims = if count == 1 { &whole } else { array.dims() };
    if count != dims.len() || (dims != array.dims() && !array.flattens()) {
        return Ok(None);
    }
    let axes = sexp::elements(subscripts)
        .zip(dims)
        .enumerate()
        .map(|(axis, (subscript, &extent))| positions(&subscript, extent, labels.get(axis)));
    let Some(axes) = axes.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
    let is_list = |ranges: &Ranges| matches!(ranges[0], Index::List(_));
    let pieces: usize = axes.iter().fold(1, |pieces, ranges| pieces.saturating_mul(ranges.len()));
    let is_simple = pieces == 1 || (pieces <= MOST_RANGES.pow(2) && !axes.iter().any(is_list));
    is_simple.then(|| Ok((array.reshaped(dims)?, axes))).transpose()
}

/// The labels of `x`, if it has the usual kind, and there is one subscript for each.
fn usual_labels(x: &Robj, subscripts: &Robj) -> Option<Vec<Label>> {
    let rank = sexp::dim(x).map_or(0, |dims| dims.len());
    let fits = match subscripts.len() {
        1 => rank == 0,
        count => count == rank && !Attr::Names.is_on(x) && !sexp::has_named_dims(x),
    };
    (fits && !x.is_empty()).then(|| labels::of(x))
}

/// `x[...]`.
pub fn extract(x: &Robj, subscripts: &Robj, drop: &Robj, caller: &Robj) -> Reply {
    let is_whole =
        subscripts.len() == 1 && sexp::elements(subscripts).all(|own| is_empty_subscript(&own));
    let Some(drop) = flag(drop).filter(|_| !is_whole && !is_watched(caller)) else {
        return Ok(None);
    };
    let labels = match labels::has_any(x) {
        false => Some(Vec::new()),
        // The positions of an NDArray may be NA, or on a GPU.
        true if sexp::elements(subscripts).any(|own| inherits(&own, CLASS)) => None,
        true => usual_labels(x, subscripts),
    };
    let Some(labels) = labels else { return Ok(None) };
    let Some(array) = altrep::value(x)? else { return Ok(None) };
    // A 1-d array stays one.
    let stays_array = subscripts.len() > 1 || (array.dims().len() == 1 && Attr::Dim.is_on(x));
    let Some((array, axes)) = selection(&array, subscripts, &labels)? else { return Ok(None) };
    let part = array.take_ranges(&axes)?;
    let dims: Dims = part.dims().iter().copied().filter(|&count| count != 1 || !drop).collect();
    // Even an empty result of a 1-d array loses its `dim`.
    let stays_array = stays_array && (subscripts.len() > 1 || !drop || !part.is_empty());
    let result = match stays_array && dims.len() >= subscripts.len().min(2) {
        true => export::local(part.reshaped(&dims)?, true)?,
        false => export::local(part.reshaped(&[part.len()])?, false)?,
    };
    if labels.is_empty() {
        return Ok(Some(result));
    }
    let sides = labels.into_iter().zip(&axes).zip(array.dims());
    let labels = sides.map(|((label, ranges), &extent)| picked(label, ranges, extent));
    let labels = labels.collect::<Result<Vec<_>>>()?;
    Ok(Some(match dims.len() < axes.len() {
        true => labels::set_dropped(result, part.dims(), labels),
        false => labels::move_over(x, result, &labels),
    }))
}

/// `x[[...]]`.
pub fn extract_one(x: &Robj, subscripts: &Robj, caller: &Robj) -> Reply {
    let Some(array) = altrep::value(x)?.filter(|_| !is_watched(caller)) else { return Ok(None) };
    let whole = [array.len()];
    let dims = if subscripts.len() == 1 { &whole } else { array.dims() };
    let (mut offset, mut stride) = (0, 1);
    for (subscript, &extent) in sexp::elements(subscripts).zip(dims) {
        let Some(at) = single(&subscript, extent) else { return Ok(None) };
        (offset, stride) = (offset + at * stride, stride * extent);
    }
    (subscripts.len() == dims.len()).then(|| export::summary(&array.element(offset)?)).transpose()
}

/// `x[...] <- value`, for a single value, or for one that exactly fills a range along each dimension.
pub fn assign(x: &Robj, subscripts: &Robj, value: &Robj) -> Reply {
    if !is_numbers(x) || !inherits(x, CLASS) || !is_numbers(value) || value.is_empty() {
        return Ok(None);
    }
    let is_mask = |own: &Robj| type_of(own) == SEXPTYPE::LGLSXP && own.len() == x.len();
    let mask =
        sexp::elements(subscripts).next().filter(|own| subscripts.len() == 1 && is_mask(own));
    let result = if let Some(mask) = mask.filter(|_| value.len() == 1) {
        let [target, mask, value] = import::operands([(x, "x"), (&mask, "i"), (value, "value")])?;
        index::put_where(&Operand { plain: false, ..target }, &mask.array, &value)?
    } else {
        // If this declined later, R would compute the positions of an NDArray subscript again.
        if value.len() > 1 && sexp::elements(subscripts).any(|own| inherits(&own, CLASS)) {
            return Ok(None);
        }
        let [whole, values] = import::operands([(x, "x"), (value, "value")])?;
        let has_names = sexp::elements(subscripts).any(|own| type_of(&own) == SEXPTYPE::STRSXP);
        let labels = has_names.then(|| usual_labels(x, subscripts)).flatten().unwrap_or_default();
        let Some((array, axes)) = selection(&whole.array, subscripts, &labels)? else {
            return Ok(None);
        };
        let indices: Vec<_> = axes.iter().flatten().cloned().collect();
        // Positions in a list may repeat unless they are from a mask, and R then keeps the last value.
        let count = |(index, subscript): (&Index, Unowned)| {
            let is_mask = type_of(&subscript) == SEXPTYPE::LGLSXP;
            (is_mask || matches!(index, Index::Range { .. })).then(|| index.count())
        };
        let counts = indices.iter().zip(sexp::elements(subscripts)).map(count);
        let fills = counts.product::<Option<usize>>() == Some(value.len());
        if indices.len() != axes.len() || !(value.len() == 1 || fills) {
            return Ok(None);
        }
        index::put(&Operand { array, plain: false, number: None, ..whole }, &indices, &values)?
    };
    Ok(Some(labels::copy_all(x, export::local(result.reshaped(&import::dims(x))?, false)?)))
}
