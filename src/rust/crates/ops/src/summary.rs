//! The summaries that groups and rolling windows have in common.

use mxnd_tensor::DType;

use crate::elementwise::numeric;
use crate::order::Quantiles;
use crate::statistics::real_type;

#[derive(Clone)]
pub enum Summary {
    Sum,
    Mean,
    Min,
    Max,
    /// The number of values, or with `na_rm` of those that are neither NA nor NaN.
    Count,
    Variance,
    Deviation,
    Quantiles(Quantiles),
}

impl Summary {
    /// The summary that R calls `name`. `probs` are those of "median" and "quantile".
    pub fn from_name(name: &str, probs: &[f64]) -> Option<Summary> {
        Some(match name {
            "sum" => Summary::Sum,
            "mean" => Summary::Mean,
            "min" => Summary::Min,
            "max" => Summary::Max,
            "count" => Summary::Count,
            "var" => Summary::Variance,
            "sd" => Summary::Deviation,
            "median" | "quantile" => Summary::Quantiles(Quantiles { probs: probs.into(), kind: 7 }),
            _ => return None,
        })
    }

    /// The type of the summary of values of `dtype`.
    pub fn result_type(&self, dtype: DType) -> DType {
        match self {
            Summary::Sum | Summary::Min | Summary::Max => numeric(dtype.widened()),
            Summary::Count => DType::I32,
            _ => real_type(dtype),
        }
    }

    /// How many numbers the summary gives for each group or window.
    pub fn width(&self) -> usize {
        if let Summary::Quantiles(wanted) = self { wanted.probs.len() } else { 1 }
    }
}
