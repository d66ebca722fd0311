//! New arrays: constant and random.

use mxnd_array::{Array, Placement};
use mxnd_tensor::{Builder, DType, Error, Kind, Op, Reg, Result, Scalar};

/// `value` everywhere. It must be one that `dtype` can hold.
pub fn full(dims: &[usize], value: f64, dtype: DType, placement: Placement) -> Result<Array> {
    let from = dtype.widened();
    Array::generate(dims, dtype, placement, |builder| {
        (builder.scalar(Scalar::new(value, from.lane())), from)
    })
}

/// Names a sequence of draws. Element `i` of a sample depends only on this and `i`.
#[derive(Clone, Copy)]
pub struct Stream {
    pub key: i64,
    pub number: i64,
}

impl Stream {
    /// The first or second uniform of each element, strictly between 0 and 1.
    fn draw(self, builder: &mut Builder, which: i64) -> Reg {
        let args =
            [builder.position(), builder.scalar(2 * self.number + which), builder.scalar(self.key)];
        builder.apply(Op::Uniform, &args)
    }
}

fn check_type(dtype: DType) -> Result<()> {
    match dtype {
        DType::F32 | DType::F64 => Ok(()),
        _ => Err(Error::about(
            Kind::DType,
            "dtype",
            format!("must be float32 or float64, not {}.", dtype.name()),
        )),
    }
}

fn with_number(builder: &mut Builder, op: Op, value: Reg, number: f64, dtype: DType) -> Reg {
    let number = builder.scalar(Scalar::new(number, dtype.lane()));
    builder.apply(op, &[value, number])
}

/// Uniform on `[min, max)`, with the same bits on every device.
pub fn uniform(
    dims: &[usize],
    [min, max]: [f64; 2],
    stream: Stream,
    dtype: DType,
    placement: Placement,
) -> Result<Array> {
    check_type(dtype)?;
    if min > max || !(max - min).is_finite() {
        return Err(Error::about(
            Kind::Argument,
            "max",
            format!("must be a finite distance above `min`, not {max:?} against {min:?}."),
        ));
    }
    // Rounding could reach `max`, most often in float32.
    let highest = match dtype {
        DType::F32 => (max as f32).next_down().max(min as f32).into(),
        _ => max.next_down().max(min),
    };
    Array::generate(dims, dtype, placement, |builder| {
        let unit = stream.draw(builder, 0);
        let spread = with_number(builder, Op::Mul, unit, max - min, DType::F64);
        let value = with_number(builder, Op::Add, spread, min, DType::F64);
        let value = builder.cast(value, DType::F64, dtype);
        (with_number(builder, Op::Min, value, highest, dtype), dtype)
    })
}

/// Normal, by the Box-Muller transform.
pub fn normal(
    dims: &[usize],
    [mean, sd]: [f64; 2],
    stream: Stream,
    dtype: DType,
    placement: Placement,
) -> Result<Array> {
    check_type(dtype)?;
    if sd < 0.0 {
        return Err(Error::about(
            Kind::Argument,
            "sd",
            format!("must not be negative, but is {sd:?}."),
        ));
    }
    Array::generate(dims, dtype, placement, |builder| {
        let [radius, angle] = [0, 1].map(|which| {
            let unit = stream.draw(builder, which);
            builder.cast(unit, DType::F64, dtype)
        });
        let radius = builder.apply(Op::Log, &[radius]);
        let radius = with_number(builder, Op::Mul, radius, -2.0, dtype);
        let sides = [builder.apply(Op::Sqrt, &[radius]), builder.apply(Op::Cospi, &[angle])];
        let standard = builder.apply(Op::Mul, &sides);
        let spread = with_number(builder, Op::Mul, standard, sd, dtype);
        (with_number(builder, Op::Add, spread, mean, dtype), dtype)
    })
}
