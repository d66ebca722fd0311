//! Sorting, and the positions of extremes.

use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result};

use super::Call;
use super::call::{around, wrong_dims};
use super::reductions::expect_values;
use crate::extremes::first_extreme;
use crate::reduce::Reduction;
use crate::{Term, check, create, lines};

/// Casts int64 `positions`, all below `extent`, to `dtype`. The call fails if that would round one.
pub(super) fn as_indices(
    call: &Call,
    positions: &Term,
    extent: usize,
    dtype: DType,
) -> Result<Term> {
    let digits = match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        DType::F32 => 24,
        DType::I32 => 31,
        _ => 53,
    };
    let is_exact = extent <= 1 << digits && dtype == dtype.widened();
    let result = if is_exact {
        positions.then(|all| all.cast_exact(dtype))
    } else {
        positions.stored_as(dtype, "dtype")
    };
    if extent > 1 << digits {
        let problem = format!(
            "An index is past 2^{digits}, and {} cannot hold it exactly. Ask for another `dtype`, or cast the \
             input, or use `mx.nd.order()`, `mx.nd.which.max()` or `mx.nd.which.min()`.",
            dtype.name()
        );
        let is_rounded = result.cast(DType::F64).is(Ne, positions).or(positions.is(Eq, positions));
        call.refuse_where(is_rounded, Error::new(Kind::DType, problem));
    }
    Ok(result)
}

fn index_type(call: &Call) -> Result<DType> {
    Ok(call.dtype("dtype", |dtype| dtype != DType::Bool)?.unwrap_or(DType::F32))
}

/// The first position of the extreme along `axis`, or in the whole array. As in MXNet, NaN wins.
fn extreme(call: &Call, reduction: Reduction, axis: Option<usize>) -> Result<Term> {
    let (dims, na_rm) = (call.dims("data")?, call.flag("na.rm")?);
    let axes: Dims = axis.map_or((0..dims.len()).collect(), |axis| [axis].into_iter().collect());
    expect_values(dims, &axes)?;
    let ([x], dtype) = call.typed(["data"], false)?;
    let (x, along, len) = axis
        .map_or_else(|| (x.flat(), 0, dims.iter().product()), |axis| (x.clone(), axis, dims[axis]));
    let first = x.then(|x| first_extreme(x, reduction, along, na_rm));
    let first = as_indices(call, &first.cast(DType::I64), len, dtype)?;
    call.dropping(&if axis.is_some() { first } else { first.reshaped(&vec![1; dims.len()]) }, &axes)
}

fn extreme_along(call: &Call, reduction: Reduction) -> Result<Term> {
    extreme(call, reduction, call.axis_or_none("axis", call.dims("data")?)?)
}

/// An array seen as lines to sort, which lie along its first axis.
struct Lines {
    /// The original dims, and the axis to sort along. With no axis given, the array counts as a
    /// vector.
    dims: Dims,
    axis: usize,
    values: Array,
}

impl Lines {
    fn new(call: &Call) -> Result<Lines> {
        let x = call.array("data")?;
        let (dims, axis) = match call.axis_or_none("axis", x.dims())? {
            Some(axis) => {
                call.label_but(x.dims().len(), &[axis], super::Names::Title);
                (x.dims().into(), axis)
            }
            None => (Dims::from_elem(x.len(), 1), 0),
        };
        let values = x.reshaped(&around(&dims, axis))?.permuted(&[1, 0, 2])?;
        Ok(Lines { dims, axis, values })
    }

    fn len(&self) -> usize {
        self.dims[self.axis]
    }

    /// The first `count` positions in each line, in sorted order.
    fn order(&self, call: &Call, count: usize) -> Result<Term> {
        let first = lines::first_in_order(&self.values, count, !call.flag("is_ascend")?)?;
        Ok(first.reshaped(&[&[count], &self.values.dims()[1..]].concat()).into())
    }

    /// Converts positions within lines to offsets into `values`.
    fn through(&self, order: &Term) -> Term {
        let dims = self.values.dims();
        let starts = Term::positions(0, dims[1] * dims[2], self.values.placement()) * self.len();
        order + starts.reshaped(&[1, dims[1], dims[2]])
    }

    fn values(&self, order: &Term) -> Term {
        self.restore(&Term::from(&self.values).at(&self.through(order)))
    }

    fn indices(&self, order: &Term, call: &Call) -> Result<Term> {
        Ok(self.restore(&as_indices(call, order, self.len(), index_type(call)?)?))
    }

    /// Moves `lines`, which may have another length, back to the original axis.
    fn restore(&self, lines: &Term) -> Term {
        lines.then(|lines| {
            let mut dims = self.dims.clone();
            dims[self.axis] = lines.dims()[0];
            lines.permuted(&[1, 0, 2])?.reshaped(&dims)
        })
    }
}

fn sort(call: &Call) -> Result<Term> {
    let lines = Lines::new(call)?;
    Ok(lines.values(&lines.order(call, lines.len())?))
}

fn argsort(call: &Call) -> Result<Term> {
    let lines = Lines::new(call)?;
    lines.indices(&lines.order(call, lines.len())?, call)
}

fn topk(call: &Call) -> Result<Vec<Term>> {
    let (lines, dims) = (Lines::new(call)?, call.dims("data")?);
    let kind = call.choice("ret_typ", &["both", "indices", "mask", "value"])?;
    let k = call.whole("k", i32::MIN.into(), lines.len() as i64).map_err(check::with_dims(dims))?;
    let order = lines.order(call, if k < 1 { lines.len() } else { k as usize })?;
    Ok(match kind {
        "value" => vec![lines.values(&order)],
        "indices" => vec![lines.indices(&order, call)?],
        "both" => vec![lines.values(&order), lines.indices(&order, call)?],
        _ => {
            let ((_, dtype), values) = (call.typed(["data"], false)?, &lines.values);
            let chosen = Index::List(lines.through(&order).flat().get()?);
            let zeros = create::full(&[values.len()], 0.0, dtype, values.placement())?;
            let mask =
                zeros.put(&[chosen], &Array::number(1.0, dtype), dtype)?.reshaped(values.dims());
            vec![lines.restore(&mask.into()).reshaped(dims)]
        }
    })
}

const EXTREME: &str = "&data, axis, keepdims = FALSE; along, na.rm = FALSE";

operators! {
    name: "ordering",
    title: "Sort, and find extremes, as MXNet does",
    about: "Positions count from 0 and are floats unless `dtype` says otherwise. float32 holds every \
        position up to 2^24, and one that it would round is an error. [mx.nd.order()] and its kin \
        give R's integers instead. Sorts are stable, with `NA` and `NaN` last. `axis = \"None\"` \
        takes all values as one vector, as `argmax` and `argmin` do by default.",
    parameters: "na.rm Whether to pass over `NA` and `NaN`. If not, the first of them is the extreme.
        is_ascend Whether the least value comes first.
        dtype The type of positions.
        k How many to keep from each line; 0 for all.
        ret_typ `\"indices\"`, `\"value\"`, `\"both\"` for a list of the values and the indices, or `\"mask\"` for 1 at the chosen values and 0 elsewhere.",
    returns: "An [MXNDArray]. The positions from `argmax` and `argmin` have the type of `data`.",
    setup: "m <- mx.nd.array(matrix(c(3, 1, 2, 5, 6, 4), 3))",
    {
        /// The position of the first maximum.
        "argmax" (EXTREME) "m, along = 1" => |c| extreme_along(c, Reduction::Max);
        /// The position of the first minimum.
        "argmin" (EXTREME) "m" => |c| extreme_along(c, Reduction::Min);
        /// `argmax` with `axis = 1`.
        "argmax.channel" ("&data") "m" => |c| match c.dims("data")? {
            dims @ [_] => Err(wrong_dims("data", dims, "needs a dimension of channels")),
            dims => extreme(c, Reduction::Max, Some(dims.len() - 2)),
        };
        /// The sorted values.
        "sort" ("&data, axis = -1, is_ascend = TRUE; along") "m, along = 1" => sort;
        /// The positions that sort.
        "argsort" ("&data, axis = -1, is_ascend = TRUE, dtype = 'float32'; along") "m" => argsort;
        /// The `k` greatest or least of each line, in order.
        "topk" ("&data, axis = -1, k = 1, ret_typ = 'indices', is_ascend = FALSE, dtype = 'float32'; along")
            "m, k = 2, ret_typ = 'value'" => topk;
    }
}
