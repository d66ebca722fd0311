//! Helpers for network layers: reading arrays and windows, drawing random numbers, and writing
//! state.

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Dims, Error, Kind, Op, Result, Window, checked_len, show_dims};

use super::call::{missing, wrong_dims};
use super::{Call, Value};
use crate::check::refuse;
use crate::{Operand, Term};

/// The dims that lay a vector of `len` along `axis`, with extent 1 on the earlier axes.
pub(super) fn along(axis: usize, len: usize) -> Dims {
    let mut dims = Dims::from_elem(1, axis);
    dims.push(len);
    dims
}

impl Call<'_> {
    /// The named arrays, all stored in the float type that they compute in together.
    pub(super) fn floats<const N: usize>(
        &self,
        names: [&'static str; N],
    ) -> Result<([Term; N], DType)> {
        let (terms, dtype) = self.typed(names, true)?;
        Ok((std::array::from_fn(|k| terms[k].stored_as(dtype, names[k])), dtype))
    }

    /// The array `name`, which must have exactly `dims`, as floats of `dtype`.
    pub(super) fn fitting(&self, name: &'static str, dims: &[usize], dtype: DType) -> Result<Term> {
        self.expect_dims(name, dims)?;
        Ok(Term::from(self.array(name)?).stored_as(dtype, name))
    }

    /// Like [`Call::fitting`] for a vector of `len`, which is reshaped to lie along `axis`.
    pub(super) fn vector(
        &self,
        name: &'static str,
        len: usize,
        axis: usize,
        dtype: DType,
    ) -> Result<Term> {
        Ok(self.fitting(name, &[len], dtype)?.reshaped(&along(axis, len)))
    }

    /// The `bias` of `len` along the first axis, unless `no_bias` says that there is none.
    pub(super) fn bias(&self, len: usize, dtype: DType) -> Result<Option<Term>> {
        match (self.flag("no_bias")?, self.has("bias")) {
            (true, false) => Ok(None),
            (true, true) => Err(Error::about(Kind::Argument, "bias", "needs `no_bias = FALSE`.")),
            (false, false) => Err(Error::about(
                Kind::Argument,
                "bias",
                "is missing. Give one, or `no_bias = TRUE`.",
            )),
            (false, true) => self.fitting("bias", &[len], dtype).map(Some),
        }
    }

    /// The dims of the array `name`, which must have one for each of the words in `meaning`.
    pub(super) fn dims_as<const N: usize>(
        &self,
        name: &'static str,
        meaning: [&str; N],
    ) -> Result<[usize; N]> {
        let dims = self.dims(name)?;
        let wrong = |_| wrong_dims(name, dims, &format!("must have {N}: {}", meaning.join(", ")));
        dims.try_into().map_err(wrong)
    }

    /// The parameter `name` as a whole number of at least `least` for each of `rank` spatial axes.
    /// If it is not given, each is `default`.
    pub(super) fn per_axis(
        &self,
        name: &'static str,
        rank: usize,
        least: i64,
        default: Option<usize>,
    ) -> Result<Dims> {
        let given = self.numbers(name, Kind::Argument)?.filter(|all| !all.is_empty());
        let Some(given) = given else {
            return default.map(|own| Dims::from_elem(own, rank)).ok_or_else(|| missing(name));
        };
        if given.len() != rank {
            let wanted = format!("a number for each of {rank} dimensions in space");
            return Err(refuse(Kind::Argument, name, &wanted, &format!("{} of them", given.len())));
        }
        let whole =
            |value| crate::check::within(value, name, least, i32::MAX.into(), Kind::Argument);
        given.into_iter().map(|value| Ok(whole(value)? as usize)).collect()
    }

    /// How many spatial axes `data` has besides its channels and examples.
    pub(super) fn spatial_rank(&self) -> Result<usize> {
        match self.dims("data")? {
            dims @ [_, _, _, ..] if dims.len() <= 5 => Ok(dims.len() - 2),
            dims => Err(wrong_dims(
                "data",
                dims,
                "must have one to three in space, then channels and examples",
            )),
        }
    }

    /// The `kernel`, `stride` and `dilate`.
    pub(super) fn window(&self, rank: usize) -> Result<Window> {
        Ok(Window {
            kernel: self.per_axis("kernel", rank, 1, None)?,
            stride: self.per_axis("stride", rank, 1, Some(1))?,
            dilation: self.per_axis("dilate", rank, 1, Some(1))?,
        })
    }

    /// How many positions `window` fits at along each of `extents`, with `pad` on both sides.
    pub(super) fn places(&self, window: &Window, extents: &[usize], pad: &[usize]) -> Result<Dims> {
        let counts: Dims =
            (0..pad.len()).map(|k| window.count(k, extents[k] + 2 * pad[k])).collect();
        if counts.contains(&0) {
            let reach: Dims = (0..pad.len()).map(|k| window.reach(k)).collect();
            let (reach, extents, pad) = (show_dims(&reach), show_dims(extents), show_dims(pad));
            let problem =
                format!("covers {reach}, which does not fit in {extents} padded by {pad}.");
            return Err(Error::about(Kind::Shape, "kernel", problem));
        }
        Ok(counts)
    }

    /// Whether `layout` puts the channels last in MXNet's order, which is first in R's.
    pub(super) fn has_channels_first(&self, rank: usize) -> Result<bool> {
        let layouts = [["NCW", "NWC"], ["NCHW", "NHWC"], ["NCDHW", "NDHWC"]][rank - 1];
        Ok(self.has("layout") && self.choice("layout", &layouts)? == layouts[1])
    }

    /// A parameter that a compiled function may be given anew on each call, as a float64.
    pub(super) fn scalar(&self, name: &'static str) -> Result<Term> {
        Ok(match self.given(name) {
            Some(Value::Arrays(own)) => Term::from(&own[0].array).cast(DType::F64).reshaped(&[]),
            _ => Term::number(self.number(name)?, DType::F64),
        })
    }

    /// Float64 uniforms with these `dims`. A call that needs several independent samples gives each
    /// its own `number`.
    pub(super) fn uniforms(&self, dims: &[usize], number: usize) -> Result<Term> {
        let len = checked_len(dims)?;
        let [all, _] = self.stream().uniforms(len.saturating_mul(number + 1), self.placement);
        Ok(all.sliced(0, len * number, len).reshaped(dims))
    }

    /// Dropout: zeroes each value of `x` with probability `p`, and scales up the rest. The mask has
    /// `dims`, and `number` is as for [`Call::uniforms`].
    pub(super) fn dropped(&self, x: &Term, p: f64, dims: &[usize], number: usize) -> Result<Term> {
        let is_kept = self.uniforms(dims, number)?.is(Op::Lt, 1.0 - p);
        Ok(is_kept.choose(x * if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 }, 0.0))
    }

    /// Records that array `k` of the argument `name` is to hold `value` after the call.
    pub(super) fn write(&self, name: &'static str, k: usize, value: &Term) -> Result<()> {
        let Operand { array, plain, .. } = &self.operands(name)?[k];
        if *plain {
            let problem = "is updated in place, so it must be an NDArray and not a plain value.";
            return Err(Error::about(Kind::Argument, name, problem));
        }
        let value = value.reshaped(array.dims()).then(Array::without_gradient).get()?;
        self.writes.borrow_mut().push((name, k, value));
        Ok(())
    }

    /// Moves the running statistic `name` towards `value`, and returns its new value. An NDArray is
    /// updated in place, but a plain R value is not.
    pub(super) fn update_moving(&self, name: &'static str, value: &Term) -> Result<Term> {
        let (momentum, old) = (self.number("momentum")?, Term::from(self.array(name)?));
        let new = old * momentum + value.flat() * (1.0 - momentum);
        if !self.operands(name)?[0].plain {
            self.write(name, 0, &new)?;
        }
        Ok(new)
    }

    /// The array `name`, of these `dims`, as int64 whole numbers that must be from `low` to `high`.
    pub(super) fn counts(
        &self,
        name: &'static str,
        dims: &[usize],
        [low, high]: [usize; 2],
    ) -> Result<Term> {
        let given = self.fitting(name, dims, DType::F64)?.map(Op::Trunc);
        let safe = given.or(low).clamp(low as f64, high as f64);
        let error =
            Error::about(Kind::Index, name, format!("has a value outside {low} to {high}."));
        self.refuse_where(given.is(Op::Ne, &safe).or(1.0), error);
        Ok(safe.cast_exact(DType::I64))
    }

    /// Whether the array `name` is used. It must be given if and only if the parameter `flag` is
    /// set.
    pub(super) fn uses(&self, name: &'static str, flag: &'static str) -> Result<bool> {
        match (self.flag(flag)?, self.has(name)) {
            (false, true) => {
                Err(Error::about(Kind::Argument, name, format!("needs `{flag} = TRUE`.")))
            }
            (true, false) => Err(missing(name)),
            (is_used, _) => Ok(is_used),
        }
    }
}
