//! Bringing two operands to one shape: R's recycling, and broadcasting where R would refuse.

use mxnd_runtime::Array;
use mxnd_tensor::{Dims, Error, Kind, Order, Result, broadcast, show_dims};

use crate::Operand;

pub struct Alignment {
    /// The operands, with dims that broadcast to the result's.
    pub operands: [Operand; 2],
    pub dims: Dims,
    /// Whether the result has a `dim`.
    pub shaped: bool,
    /// The shorter operand does not fit the longer a whole number of times, so R warns.
    pub ragged: bool,
}

pub fn align(a: Operand, b: Operand) -> Result<Alignment> {
    if a.shaped && b.shaped {
        let dims = broadcast(a.array.dims(), b.array.dims()).ok_or_else(|| {
            let (a, b) = (show_dims(a.array.dims()), show_dims(b.array.dims()));
            let rule = "from the first dimension on, extents must be equal or 1";
            Error::new(Kind::Shape, format!("Dims {a} and {b} are non-conformable: {rule}."))
        })?;
        return Ok(Alignment { operands: [a, b], dims, shaped: true, ragged: false });
    }
    let lens = [a.array.len(), b.array.len()];
    let len = if lens.contains(&0) { 0 } else { lens[0].max(lens[1]) };
    // An array gives the result its dims, unless it stands for a number or the result is empty.
    let array = [&a, &b].into_iter().find(|operand| operand.shaped).map(|operand| &operand.array);
    let array = array.filter(|array| array.len() == len || (array.len() > 1 && len > 0));
    if let Some(array) = array.filter(|array| array.len() != len) {
        let dims = show_dims(array.dims());
        return Err(Error::new(
            Kind::Shape,
            format!("A vector of length {len} is too long to recycle over dims {dims}."),
        ));
    }
    let (shaped, dims) =
        (array.is_some(), array.map_or(Dims::from_elem(len, 1), |array| array.dims().into()));
    let ragged = len > 0 && lens.iter().any(|own| len % own != 0);
    let fit = |operand: Operand| -> Result<Operand> {
        match operand.number {
            Some(_) => Ok(operand),
            None => Ok(Operand { array: recycled(&operand.array, &dims)?, ..operand }),
        }
    };
    Ok(Alignment { operands: [fit(a)?, fit(b)?], dims, shaped, ragged })
}

/// `x` repeated, or cut short, in column-major order, as an array that broadcasts to `dims`.
pub fn recycled(x: &Array, dims: &[usize]) -> Result<Array> {
    if x.dims() == dims {
        return Ok(x.clone());
    }
    if dims.contains(&0) {
        return x.reshaped(&[x.len()])?.sliced(0, 0, 0, 1)?.reshaped(dims);
    }
    // Only the fewest leading axes that hold a whole number of copies are materialised, since the
    // rest broadcast. If one copy fills those axes, a reshape is enough.
    let span = |rank: usize| dims[..rank].iter().product::<usize>();
    let rank = (0..dims.len()).find(|&rank| span(rank) % x.len() == 0).unwrap_or(dims.len());
    if span(rank) == x.len() {
        return x.reshaped(&dims[..rank]);
    }
    let copies = span(rank).div_ceil(x.len());
    let tiled = x.reshaped(&[x.len()])?.stretched(&[x.len(), copies])?.contiguous(Order::Column)?;
    tiled.reshaped(&[x.len() * copies])?.sliced(0, 0, span(rank), 1)?.reshaped(&dims[..rank])
}
