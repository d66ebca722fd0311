//! Checks on numeric arguments, worded alike wherever they are made.

use mxnd_tensor::{Dims, Error, Kind, MAX_LEN, MAX_RANK, Result, checked_len, show_dims};

pub fn refuse(kind: Kind, arg: &'static str, wanted: &str, given: &str) -> Error {
    Error::about(kind, arg, format!("must be {wanted}, not {given}."))
}

/// A number as R would print it.
pub fn show(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "NA".into(),
        f64::INFINITY => if value < 0.0 { "-Inf" } else { "Inf" }.into(),
        size if size >= 1e16 || (size < 1e-5 && size > 0.0) => format!("{value:e}"),
        _ => value.to_string(),
    }
}

/// The start of a user's text, in quotes.
pub fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}

pub fn one_of<'a>(choices: impl IntoIterator<Item = &'a str>) -> String {
    format!("one of {}", choices.into_iter().map(quote).collect::<Vec<_>>().join(", "))
}

pub fn within(value: f64, arg: &'static str, low: i64, high: i64, kind: Kind) -> Result<i64> {
    match value.fract() == 0.0 && (low as f64..=high as f64).contains(&value) {
        true => Ok(value as i64),
        false => {
            Err(refuse(kind, arg, &format!("a whole number from {low} to {high}"), &show(value)))
        }
    }
}

/// Returns a function that appends `dims` to an error's message.
pub fn with_dims(dims: &[usize]) -> impl Fn(Error) -> Error {
    move |error| Error {
        message: format!("{} The dims are {}.", error.message, show_dims(dims)),
        ..error
    }
}

/// Converts `values` to dims, or fails if R could not hold such an array.
pub fn dims(values: &[f64], arg: &'static str) -> Result<Dims> {
    let about = |problem: String| Error::about(Kind::Shape, arg, problem);
    if values.len() > MAX_RANK {
        return Err(about(format!("can have at most {MAX_RANK} dims, not {}.", values.len())));
    }
    // R keeps dims as integers, so only a plain vector can be longer.
    let most = if values.len() == 1 { MAX_LEN } else { i32::MAX as usize };
    let extent = |&value: &f64| match value {
        _ if value.is_nan() => Err(about("must not contain NA.".into())),
        _ if value < 0.0 => Err(about(format!("must not be negative, but has {}.", show(value)))),
        _ if value > most as f64 => {
            Err(about(format!("has {}, which overflows R's limit of {most}.", show(value))))
        }
        _ if value.fract() != 0.0 => {
            Err(about(format!("must be whole numbers, but has {}.", show(value))))
        }
        _ => Ok(value as usize),
    };
    let dims = values.iter().map(extent).collect::<Result<Dims>>()?;
    checked_len(&dims).map_err(|error| Error { arg: Some(arg), ..error })?;
    Ok(dims)
}

/// How an argument numbers the axes of an array.
#[derive(Clone, Copy)]
pub enum Numbering {
    /// From 1, as R does.
    R,
    /// From 0 at R's last dimension, or from -1 at its first.
    Mxnet,
}

/// Converts `values` to distinct axes below `rank`, counted from 0 in R's order.
pub fn axes(values: &[f64], arg: &'static str, rank: usize, numbering: Numbering) -> Result<Dims> {
    let (mut axes, rank) = (Dims::new(), rank as i64);
    for &value in values {
        let axis = match numbering {
            Numbering::R => within(value, arg, 1, rank, Kind::Axis)? - 1,
            Numbering::Mxnet => {
                (-1 - within(value, arg, -rank, rank - 1, Kind::Axis)?).rem_euclid(rank)
            }
        } as usize;
        if axes.contains(&axis) {
            return Err(Error::about(
                Kind::Axis,
                arg,
                format!("names R's dimension {} twice.", axis + 1),
            ));
        }
        axes.push(axis);
    }
    Ok(axes)
}
