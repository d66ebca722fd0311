//! Reads the arguments that are not arrays, as MXNet's R package did. Any may be given as text, and
//! `"None"` means no value. A numeric vector is in R's order and text is in MXNet's, so `c(2, 3)`
//! equals `"(3, 2)"`.

use std::borrow::Cow;

use mxnd_runtime::{Device, Placement};
use mxnd_tensor::{DType, Dims, Error, Kind, MAX_LEN, Result};

use super::call::missing;
use super::{Call, Value};
use crate::check::{self, Numbering, refuse};

/// The largest absolute value of an integer parameter.
pub(super) const MOST: i64 = MAX_LEN as i64;

impl Value {
    fn describe(&self) -> String {
        match self {
            Value::Absent => "NULL".into(),
            Value::Arrays(_) => "an array".into(),
            Value::Numbers(all) if all.len() == 1 => check::show(all[0]),
            Value::Numbers(all) => format!("{} numbers", all.len()),
            Value::Flag(flag) => flag.to_string().to_uppercase(),
            Value::Text(text) => check::quote(text),
            Value::Context(_) => "a context".into(),
            Value::Other(what) => what.clone(),
        }
    }

    /// The value as numbers in R's order, with NaN for an item that is `None`.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        match self {
            Value::Numbers(all) => Some(all.clone()),
            Value::Text(text) => {
                let items =
                    text.trim().trim_matches(['(', ')', '[', ']']).split(',').map(str::trim);
                // Python 2 wrote an L after some whole numbers.
                let parse = |item: &str| match item {
                    "None" => Some(f64::NAN),
                    _ => item.trim_end_matches('L').parse().ok(),
                };
                items.filter(|item| !item.is_empty()).rev().map(parse).collect()
            }
            _ => None,
        }
    }
}

impl Call<'_> {
    fn value(&self, name: &str) -> Option<Cow<'_, Value>> {
        match self.given(name) {
            Some(Value::Text(text)) if text == "None" => None,
            Some(value) => Some(Cow::Borrowed(value)),
            None => {
                let default = self.formals.iter().find(|formal| formal.name == name)?.default?;
                Some(Cow::Owned(Value::Text(default.trim_matches('\'').into())))
            }
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// The numbers of the parameter `name` in R's order, if it has a value. NaN stands for `None`.
    pub(super) fn numbers(&self, name: &'static str, kind: Kind) -> Result<Option<Vec<f64>>> {
        let read = |value: Cow<Value>| {
            value.numbers().ok_or_else(|| refuse(kind, name, "numbers", &value.describe()))
        };
        self.value(name).map(read).transpose()
    }

    /// Like [`Call::numbers`], for a required parameter of whole numbers that are at least `low`.
    pub(super) fn wholes(&self, name: &'static str, low: i64, kind: Kind) -> Result<Vec<i64>> {
        let all = self.numbers(name, kind)?.ok_or_else(|| missing(name))?;
        all.into_iter().map(|value| check::within(value, name, low, MOST, kind)).collect()
    }

    /// One number, which may be NA.
    pub(super) fn number_or_na(&self, name: &'static str) -> Result<f64> {
        let value = self.value(name).ok_or_else(|| missing(name))?;
        match (value.numbers().as_deref(), &*value) {
            (Some(&[number]), _) => Ok(number),
            (_, &Value::Flag(flag)) => Ok(flag.into()),
            _ => Err(refuse(Kind::Argument, name, "a single number", &value.describe())),
        }
    }

    pub(super) fn number(&self, name: &'static str) -> Result<f64> {
        Some(self.number_or_na(name)?)
            .filter(|number| !number.is_nan())
            .ok_or_else(|| refuse(Kind::Argument, name, "a number", "NA"))
    }

    pub(super) fn finite(&self, name: &'static str) -> Result<f64> {
        match self.number(name)? {
            number if number.is_finite() => Ok(number),
            number => Err(refuse(Kind::Argument, name, "finite", &check::show(number))),
        }
    }

    pub(super) fn whole(&self, name: &'static str, low: i64, high: i64) -> Result<i64> {
        check::within(self.number(name)?, name, low, high, Kind::Argument)
    }

    pub(super) fn count(&self, name: &'static str, least: i64) -> Result<usize> {
        Ok(self.whole(name, least, MOST)? as usize)
    }

    /// The logical parameter `name`, or false if it has no value.
    pub(super) fn flag(&self, name: &'static str) -> Result<bool> {
        let Some(value) = self.value(name) else { return Ok(false) };
        match (&*value, value.numbers().as_deref()) {
            (&Value::Flag(flag), _) => Ok(flag),
            (_, Some(&[number])) if number == 0.0 || number == 1.0 => Ok(number == 1.0),
            (Value::Text(text), _) if text.eq_ignore_ascii_case("true") => Ok(true),
            (Value::Text(text), _) if text.eq_ignore_ascii_case("false") => Ok(false),
            _ => Err(refuse(Kind::Argument, name, "TRUE or FALSE", &value.describe())),
        }
    }

    pub(super) fn choice(
        &self,
        name: &'static str,
        choices: &[&'static str],
    ) -> Result<&'static str> {
        let value = self.value(name).ok_or_else(|| missing(name))?;
        let is_it = |choice: &&str| matches!(&*value, Value::Text(text) if text == choice);
        let wanted = || check::one_of(choices.iter().copied());
        choices
            .iter()
            .copied()
            .find(is_it)
            .ok_or_else(|| refuse(Kind::Argument, name, &wanted(), &value.describe()))
    }

    /// The type that the parameter `name` gives, if any. It must satisfy `suit`.
    pub(super) fn dtype(
        &self,
        name: &'static str,
        suit: fn(DType) -> bool,
    ) -> Result<Option<DType>> {
        if !self.has(name) {
            return Ok(None);
        }
        let names: Vec<_> =
            DType::ALL.into_iter().filter(|&dtype| suit(dtype)).map(DType::name).collect();
        self.choice(name, &names)
            .map(DType::from_name)
            .map_err(|error| Error { kind: Kind::DType, ..error })
    }

    /// The dims of a new array, if they are given.
    pub(super) fn shape(&self, name: &'static str) -> Result<Option<Dims>> {
        self.numbers(name, Kind::Shape)?.map(|values| check::dims(&values, name)).transpose()
    }

    /// The `ctx` of a new array: a context, or text such as `"gpu(0)"`.
    pub(super) fn context(&self) -> Result<Placement> {
        let parse = |text: &str| match text
            .strip_suffix(')')
            .map_or(Some((text, "0")), |text| text.split_once('('))?
        {
            ("cpu", _) => Some(Device::Cpu),
            ("gpu", id) => id.parse().ok().map(Device::Gpu),
            _ => None,
        };
        let Some(value) = self.value("ctx") else { return Ok(self.placement) };
        let placement = match &*value {
            &Value::Context(placement) => Some(placement),
            Value::Text(text) => parse(text).map(Placement::Pinned),
            _ => None,
        };
        let wanted = "a context from mx.cpu(), mx.gpu() or mx.auto()";
        let placement =
            placement.ok_or_else(|| refuse(Kind::Device, "ctx", wanted, &value.describe()))?;
        if let Placement::Pinned(device) = placement {
            device.check()?;
        }
        Ok(placement)
    }

    /// The axes given by the parameter `name` or by mxnd's alternative `along`, and the name that
    /// was used. They are axes of an array with `dims` and `extra` more axes.
    fn axes_among(
        &self,
        name: &'static str,
        dims: &[usize],
        extra: usize,
    ) -> Result<Option<(Dims, &'static str)>> {
        let (name, numbering) = match self.given("along") {
            Some(_) if self.given(name).is_some() && self.has(name) => {
                return Err(Error::about(
                    Kind::Axis,
                    "along",
                    format!("and `{name}` cannot both be given."),
                ));
            }
            Some(_) => ("along", Numbering::R),
            None => (name, Numbering::Mxnet),
        };
        // MXNet treats an empty list of axes as if none were given.
        let values =
            self.numbers(name, Kind::Axis)?.filter(|values| name == "along" || !values.is_empty());
        let axes = values.map(|values| check::axes(&values, name, dims.len() + extra, numbering));
        Ok(axes.transpose().map_err(check::with_dims(dims))?.map(|axes| (axes, name)))
    }

    pub(super) fn axes(&self, name: &'static str, dims: &[usize]) -> Result<Option<Dims>> {
        Ok(self.axes_among(name, dims, 0)?.map(|(axes, _)| axes))
    }

    fn axis_among(
        &self,
        name: &'static str,
        dims: &[usize],
        extra: usize,
    ) -> Result<Option<usize>> {
        let single = |(axes, name): (Dims, _)| match axes[..] {
            [axis] => Ok(axis),
            _ => Err(refuse(Kind::Axis, name, "one dimension", &axes.len().to_string())),
        };
        self.axes_among(name, dims, extra)?.map(single).transpose()
    }

    pub(super) fn axis_or_none(&self, name: &'static str, dims: &[usize]) -> Result<Option<usize>> {
        self.axis_among(name, dims, 0)
    }

    pub(super) fn axis(&self, name: &'static str, dims: &[usize]) -> Result<usize> {
        self.axis_among(name, dims, 0)?.ok_or_else(|| missing(name))
    }

    /// The place of an axis that is to be added to `dims`.
    pub(super) fn new_axis(&self, name: &'static str, dims: &[usize]) -> Result<usize> {
        self.axis_among(name, dims, 1)?.ok_or_else(|| missing(name))
    }
}
