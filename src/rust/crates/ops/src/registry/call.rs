//! One call of an operator: its arrays, and what it tells the binding besides its results.

use std::cell::{Cell, RefCell};

use mxnd_runtime::{Array, Placement};
use mxnd_tensor::{DType, Dims, Error, Kind, Result, broadcast, checked_len, show_dims};

use super::{Formal, Operator};
use crate::create::Stream;
use crate::operand::common_type;
use crate::{Operand, Term};

/// An argument as R gave it.
#[derive(Clone)]
pub enum Value {
    Absent,
    Arrays(Vec<Operand>),
    Numbers(Vec<f64>),
    Flag(bool),
    Text(String),
    Context(Placement),
    /// A description, for error messages, of a value that no parameter accepts.
    Other(String),
}

pub struct Call<'a> {
    pub formals: &'a [Formal],
    /// One for each formal.
    pub values: Vec<Value>,
    /// The placement of a result that no input array decides.
    pub placement: Placement,
    /// The value that the first array of `out` has now.
    pub target: Option<Array>,
    pub stream: Stream,
    /// For each axis of the results, where its dimnames come from.
    pub labels: RefCell<Vec<Names>>,
    /// Logicals that must be true nowhere, each with the error to give if one is.
    checks: RefCell<Vec<(Term, Error)>>,
    /// The in-place updates that the binding must make: an argument's name, an index into its list
    /// of arrays, and the new value.
    pub writes: RefCell<Vec<(&'static str, usize, Array)>>,
    draws: Cell<bool>,
}

/// Where the dimnames along an axis of a result come from. A number is an axis of the first
/// argument.
#[derive(Clone, Copy)]
pub enum Names {
    None,
    /// That axis's names, if the extent is unchanged.
    Same(usize),
    /// Only the name of the axis itself, since its positions have changed.
    Title(usize),
    Reversed(usize),
    /// The names from all of the argument's arrays, concatenated.
    Joined(usize),
    /// The axis's names, split among the results in order.
    Cut(usize),
    /// The names of the list of arrays.
    OfList,
}

/// An error about an array whose dims do not suit; `wanted` says what would.
pub(super) fn wrong_dims(arg: &'static str, dims: &[usize], wanted: &str) -> Error {
    Error::about(Kind::Shape, arg, format!("has dims {}, but {wanted}.", show_dims(dims)))
}

pub(super) fn missing(arg: &'static str) -> Error {
    Error::about(Kind::Argument, arg, "is missing, and has no default.")
}

/// Multiplies extents. The product saturates on overflow, so a later check of the dims rejects it.
pub(super) fn times(a: usize, b: usize) -> usize {
    a.saturating_mul(b)
}

/// The number of values before `axis`, along it, and after it.
pub(super) fn around(dims: &[usize], axis: usize) -> [usize; 3] {
    [dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()]
}

/// `dims` with another extent along `axis`, if an array can have them.
pub(super) fn resized(dims: &[usize], axis: usize, extent: usize) -> Result<Dims> {
    let mut dims = Dims::from(dims);
    dims[axis] = extent;
    checked_len(&dims).map(|_| dims)
}

/// The dims of an operand. A plain number counts as a vector of length 1.
pub(super) fn dims_of(operand: &Operand) -> &[usize] {
    if operand.number.is_some() { &[1] } else { operand.array.dims() }
}

impl<'a> Call<'a> {
    pub fn new(formals: &'a [Formal], values: Vec<Value>, placement: Placement) -> Call<'a> {
        let (labels, checks, writes, draws) = Default::default();
        let stream = Stream::Known { key: 0, number: 0 };
        Call { formals, values, placement, target: None, stream, labels, checks, writes, draws }
    }

    /// The stream, for an operator that draws from it.
    pub(super) fn stream(&self) -> &Stream {
        self.draws.set(true);
        &self.stream
    }

    /// Whether the operator has drawn random numbers, which most layers only do in training.
    pub fn has_drawn(&self) -> bool {
        self.draws.get()
    }

    pub fn run(&self, operator: &Operator) -> Result<Vec<Array>> {
        let finish = |array: Array| match array.dims() {
            // MXNet has no arrays without dims.
            [] => array.reshaped(&[1])?.placed(array.placement().join(self.placement)?),
            [_] => Ok(array),
            dims if dims.iter().all(|&extent| extent <= i32::MAX as usize) => Ok(array),
            dims => Err(Error::new(
                Kind::Shape,
                format!("Dims {} overflow R's limit of {} for one.", show_dims(dims), i32::MAX),
            )),
        };
        let results = (operator.run)(self);
        for (is_wrong, error) in self.checks.take() {
            if is_wrong.anywhere()? {
                return Err(error);
            }
        }
        results?.into_iter().map(finish).collect()
    }

    /// Makes the call fail with `error` if `is_wrong` is true anywhere. An operator reads no values
    /// while it records its result, so the check is made afterwards, and the result must be safe to
    /// compute either way.
    pub(super) fn refuse_where(&self, is_wrong: Term, error: Error) {
        self.checks.borrow_mut().push((is_wrong, error));
    }

    /// The argument, unless it was left out or the operator has no such formal.
    pub(super) fn given(&self, name: &str) -> Option<&Value> {
        let value = &self.values[self.formals.iter().position(|formal| formal.name == name)?];
        (!matches!(value, Value::Absent)).then_some(value)
    }

    /// The arrays of a list, of which there is at least one.
    pub(super) fn operands(&self, name: &'static str) -> Result<&[Operand]> {
        match self.given(name) {
            Some(Value::Arrays(all)) if !all.is_empty() => Ok(all),
            Some(_) => Err(Error::about(Kind::Argument, name, "must have at least one array.")),
            None => Err(missing(name)),
        }
    }

    pub(super) fn dims(&self, name: &'static str) -> Result<&[usize]> {
        Ok(dims_of(&self.operands(name)?[0]))
    }

    /// Returns the argument `array`, reshaped to length 1 if it is a plain number and so has no
    /// dims.
    pub(super) fn ranked(&self, array: Array) -> Result<Array> {
        if array.dims().is_empty() {
            array.reshaped(&[1])?.placed(self.placement)
        } else {
            Ok(array)
        }
    }

    /// The array argument `name`, in its own type.
    pub(super) fn array(&self, name: &'static str) -> Result<Array> {
        self.ranked(self.operands(name)?[0].array.clone())
    }

    /// Casts `operands` to their common type, and returns that too. Logicals count as float32 and,
    /// if `real` is set, integers as float64. A plain number stays a constant without dims.
    pub(super) fn computing(operands: &[&Operand], real: bool) -> Result<(Vec<Term>, DType)> {
        let counted = |&operand: &&Operand| match operand.dtype() {
            DType::Bool if !operand.plain => {
                Ok(Operand { array: operand.array.cast(DType::F32)?, ..operand.clone() })
            }
            _ => Ok(operand.clone()),
        };
        let operands = operands.iter().map(counted).collect::<Result<Vec<_>>>()?;
        let dtype = match common_type(&operands)?.widened() {
            DType::Bool => DType::F32,
            dtype if real && !dtype.is_float() => DType::F64,
            dtype => dtype,
        };
        Ok((operands.iter().map(|operand| operand.cast(dtype).into()).collect(), dtype))
    }

    /// The named arrays as by [`Call::computing`], but each with dims.
    pub(super) fn typed<const N: usize>(
        &self,
        names: [&'static str; N],
        real: bool,
    ) -> Result<([Term; N], DType)> {
        let operands =
            names.iter().map(|name| Ok(&self.operands(name)?[0])).collect::<Result<Vec<_>>>()?;
        let (terms, dtype) = Call::computing(&operands, real)?;
        Ok((std::array::from_fn(|k| terms[k].then(|array| self.ranked(array.clone()))), dtype))
    }

    /// The dims that the named arrays broadcast to.
    pub(super) fn broadcast(&self, names: &[&'static str]) -> Result<Dims> {
        names.iter().try_fold(Dims::new(), |dims, name| {
            let own = self.dims(name)?;
            broadcast(&dims, own).ok_or_else(|| {
                let rule = "from the first dimension on, extents must be equal or 1";
                wrong_dims(name, own, &format!("must broadcast with {}: {rule}", show_dims(&dims)))
            })
        })
    }

    /// Fails unless the array `name` has exactly these dims.
    pub(super) fn expect_dims(&self, name: &'static str, wanted: &[usize]) -> Result<()> {
        match self.dims(name)? {
            dims if dims == wanted || (wanted.is_empty() && dims == [1]) => Ok(()),
            dims => Err(wrong_dims(name, dims, &format!("must have {}", show_dims(wanted)))),
        }
    }

    /// Gives the results the names of these axes of the first input, where the extents agree.
    pub(super) fn label(&self, axes: impl IntoIterator<Item = usize>) {
        self.labels.replace(axes.into_iter().map(Names::Same).collect());
    }

    /// Like [`Call::label`] for all `rank` axes, except that `axes` take their names as `changed`
    /// says.
    pub(super) fn label_but(&self, rank: usize, axes: &[usize], changed: fn(usize) -> Names) {
        let names = |axis| if axes.contains(&axis) { changed(axis) } else { Names::Same(axis) };
        self.labels.replace((0..rank).map(names).collect());
    }

    /// Drops `axes`, which have extent 1, from `x`, unless `keepdims` is set. The other axes keep
    /// their names.
    pub(super) fn dropping(&self, x: &Term, axes: &[usize]) -> Result<Term> {
        let (array, keep) = (x.get()?, self.flag("keepdims")?);
        let kept: Dims =
            (0..array.dims().len()).filter(|axis| keep || !axes.contains(axis)).collect();
        let names =
            |axis: &usize| if axes.contains(axis) { Names::None } else { Names::Same(*axis) };
        self.labels.replace(kept.iter().map(names).collect());
        Ok(x.reshaped(&kept.iter().map(|&axis| array.dims()[axis]).collect::<Dims>()))
    }
}
