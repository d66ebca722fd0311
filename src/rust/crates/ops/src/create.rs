//! New arrays: constant, uniform and normal.

use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Error, Kind, Op, Result, Scalar, checked_len};

use crate::Term;
use crate::check::refuse;

/// `value` everywhere. It must be one that `dtype` can hold.
pub fn full(dims: &[usize], value: f64, dtype: DType, placement: Placement) -> Result<Array> {
    Array::full(dims, Scalar::new(value, dtype.lane()), dtype, placement)
}

/// Identifies a sequence of random draws. Element `i` of a sample depends only on the stream and
/// `i`.
#[derive(Clone)]
pub enum Stream {
    /// The generator's key, and the number of the sample among those drawn with that key.
    Known { key: i64, number: i64 },
    /// The key and the number as an int64 argument of a compiled function, so that each replay
    /// draws afresh.
    Traced(Array),
}

impl Stream {
    /// `words` has the key and the number, and becomes the next argument of the trace.
    pub fn parameter(words: &Array) -> Result<Stream> {
        words.parameter(false)?.cast_exact(DType::I64).map(Stream::Traced)
    }

    /// Two independent float64 uniforms for each of `len` elements, strictly between 0 and 1.
    pub(crate) fn uniforms(&self, len: usize, placement: Placement) -> [Term; 2] {
        let long = |value: i64| Term::from(Array::constant(value.into(), DType::I64));
        let positions = Array::positions(len, placement);
        [0, 1].map(|which| {
            let [key, number] = match self {
                &Stream::Known { key, number } => [long(key), long(2 * number + which)],
                Stream::Traced(words) => {
                    let [key, number] = [0, 1].map(|k| Term::from(words.element(k)));
                    [key, number.exactly(Op::Mul, 2.0).exactly(Op::Add, long(which))]
                }
            };
            key.then(|key| {
                Array::apply(Op::Uniform, DType::F64, &[&positions, &number.get()?, key])
            })
        })
    }
}

fn check_type(dtype: DType) -> Result<()> {
    match dtype {
        DType::F32 | DType::F64 => Ok(()),
        _ => Err(refuse(Kind::DType, "dtype", "float32 or float64", dtype.name())),
    }
}

/// Uniform on `[min, max)`, with the same bits on every device. `args` names the two ends.
pub fn uniform(
    dims: &[usize],
    [min, max]: [f64; 2],
    args: [&'static str; 2],
    stream: &Stream,
    dtype: DType,
    placement: Placement,
) -> Result<Array> {
    check_type(dtype)?;
    if min > max || !(max - min).is_finite() {
        let problem =
            format!("must be a finite distance above `{}`, not {max:?} against {min:?}.", args[0]);
        return Err(Error::about(Kind::Argument, args[1], problem));
    }
    // Rounding could reach `max`, most often in float32.
    let highest = match dtype {
        DType::F32 => (max as f32).next_down().max(min as f32).into(),
        _ => max.next_down().max(min),
    };
    let [unit, _] = stream.uniforms(checked_len(dims)?, placement);
    sample((unit * (max - min) + min).cast(dtype).with(Op::Min, highest), dims)
}

/// Standard normals by the Box-Muller transform, in the type of the uniforms.
pub(crate) fn box_muller([radius, angle]: [Term; 2]) -> Term {
    (radius.map(Op::Log) * -2.0).map(Op::Sqrt) * angle.map(Op::Cospi)
}

/// Normal draws with this `mean` and `sd`. `arg` is the name of `sd` in errors.
pub fn normal(
    dims: &[usize],
    [mean, sd]: [f64; 2],
    arg: &'static str,
    stream: &Stream,
    dtype: DType,
    placement: Placement,
) -> Result<Array> {
    check_type(dtype)?;
    if sd < 0.0 {
        return Err(Error::about(
            Kind::Argument,
            arg,
            format!("must not be negative, but is {sd:?}."),
        ));
    }
    let uniforms = stream.uniforms(checked_len(dims)?, placement).map(|unit| unit.cast(dtype));
    sample(box_muller(uniforms) * sd + mean, dims)
}

/// Materialises `draws` at once and gives them `dims`, since they cost too much to compute twice.
pub(crate) fn sample(draws: Term, dims: &[usize]) -> Result<Array> {
    draws.get()?.compacted()?.reshaped(dims)
}
