//! Scaled dot-product attention.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Op, Order, Result};

use crate::Term;
use crate::reduce::Reduction;

/// The softmax of `x / temperature` along `axis`, or its log.
pub fn softmax(x: &Term, axis: usize, temperature: f64, log: bool) -> Term {
    x.then(|array| {
        if let Some(result) = array.softmax(axis, temperature, log, None)? {
            return Ok(result);
        }
        let axes = &[axis];
        let peak = if temperature < 0.0 { Reduction::Min } else { Reduction::Max };
        let mut shifted = x - x.reduce(peak, axes, false);
        if temperature != 1.0 {
            shifted = shifted / temperature;
        }
        let powers = shifted.map(Op::Exp);
        let (total, dtype) = (powers.reduce(Reduction::Sum, axes, false), array.dtype().widened());
        if log { shifted - total.map(Op::Log).cast(dtype) } else { powers / total.cast(dtype) }
            .get()
    })
}

/// For each query, the mean of `values` weighted by the softmax of its scaled products with `keys`.
///
/// All three arrays have the axes feature, head, position and example. `counts` says how many
/// leading keys each query attends to, and broadcasts to the queries' dims with one feature. The
/// softmax masks the scores itself and writes over them, so they are stored once.
pub fn attend(
    [queries, keys, values]: [&Array; 3],
    counts: Option<&Term>,
    scale: f64,
) -> Result<Array> {
    let &[_, heads, len, examples] = queries.dims() else { unreachable!("four axes") };
    let by_head = |x: &Term| {
        x.permuted(&[0, 2, 1, 3]).then(|x| {
            let dims = [x.dims()[0], x.dims()[1], heads * examples];
            x.contiguous(Order::Column)?.reshaped(&dims)
        })
    };
    let [queries, keys, own_values] = [queries, keys, values].map(|x| by_head(&x.into()));
    let scores = keys.permuted(&[1, 0, 2]).times(&queries).get()?;
    let spread = |own: &Term| {
        by_head(&own.cast_exact(DType::I32).stretched(&[1, heads, len, examples])).get()
    };
    let counts = counts.map(spread).transpose()?;
    let weights = match (scores.softmax(0, 1.0 / scale, false, counts.as_ref())?, counts) {
        (Some(weights), _) => weights.into(),
        (None, None) => softmax(&scores.into(), 0, 1.0 / scale, false),
        (None, Some(counts)) => {
            let places = Term::positions(0, scores.dims()[0], scores.placement());
            let is_seen = places.is(Op::Lt, Term::from(counts));
            softmax(&is_seen.choose(Term::from(scores), f64::NEG_INFINITY), 0, 1.0 / scale, false)
        }
    };
    let means = own_values.times(&weights).reshaped(&[values.dims()[0], len, heads, examples]);
    means.permuted(&[0, 2, 1, 3]).get()
}
