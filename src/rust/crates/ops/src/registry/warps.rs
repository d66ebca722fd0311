//! Reading images at the points of a grid.

use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Result, checked_len};

use super::Call;
use super::call::wrong_dims;
use super::pooling::IMAGES;
use crate::Term;

/// Samples the images `x`, of `dims`, at the points of `grid`, by bilinear interpolation.
fn sampled(call: &Call, x: &Term, dims: [usize; 4], grid: &Term) -> Result<Term> {
    let [width, height, channels, examples] = dims;
    if width == 0 || height == 0 {
        return Err(wrong_dims("data", &dims, "must have at least one pixel"));
    }
    let planes = Term::positions(0, channels * examples, call.placement)
        .reshaped(&[1, 1, channels, examples]);
    // For the pixel on each side along axis `k`: its offset, its weight, and whether it is inside.
    let neighbours = |k: usize| {
        let last = dims[k] as f64 - 1.0;
        let at = (grid.sliced(2, k, 1) + 1.0) * (last / 2.0);
        let low = at.map(Floor);
        [(low.clone(), 1.0 - (&at - &low)), (&low + 1.0, &at - &low)].map(|(place, weight)| {
            let inside = place.or(0.0).clamp(0.0, last);
            (
                inside.cast_exact(DType::I64).exactly(Mul, [1, width][k]),
                weight,
                place.is(Eq, inside),
            )
        })
    };
    let (across, down, starts) =
        (neighbours(0), neighbours(1), planes.exactly(Mul, width * height));
    let corners = across.iter().flat_map(|a| down.iter().map(move |b| (a, b)));
    let share = |(a, b): (&(Term, Term, Term), &(Term, Term, Term))| {
        let values = x.at(&a.0.exactly(Add, &b.0).exactly(Add, &starts));
        a.2.with(And, &b.2).choose(values * (&a.1 * &b.1), 0.0)
    };
    Ok(corners.map(share).reduce(|sum, own| sum + own).expect("four corners"))
}

/// The grid of `target_shape` under the affine maps in the argument `name`.
fn affine_grid(call: &Call, name: &'static str, examples: usize, dtype: DType) -> Result<Term> {
    let size = call.per_axis("target_shape", 2, 1, None)?;
    checked_len(&[size[0], size[1], 2, examples])?;
    let maps = call.fitting(name, &[6, examples], dtype)?.reshaped(&[3, 1, 2, examples]);
    let term = |k: usize| {
        let places = Term::positions(k, size[k], call.placement).cast_exact(dtype);
        (places * (2.0 / (size[k] - 1).max(1) as f64) - 1.0) * maps.sliced(0, k, 1)
    };
    Ok(term(0) + term(1) + maps.sliced(0, 2, 1))
}

fn grid_generator(call: &Call) -> Result<Term> {
    let ([flow], dtype) = call.floats(["data"])?;
    if call.choice("transform_type", &["affine", "warp"])? == "affine" {
        return affine_grid(
            call,
            "data",
            call.dims_as("data", ["coefficient", "example"])?[1],
            dtype,
        );
    }
    let dims = call.dims_as("data", IMAGES)?;
    call.expect_dims("data", &[dims[0], dims[1], 2, dims[3]])?;
    let part = |k: usize| {
        let places = Term::positions(k, dims[k], call.placement).cast_exact(dtype);
        (flow.sliced(2, k, 1) + places) / ((dims[k] as f64 - 1.0) / 2.0) - 1.0
    };
    Ok(Term::joined(&[part(0), part(1)], 2))
}

fn bilinear_sampler(call: &Call) -> Result<Term> {
    let (dims, own) = (call.dims_as("data", IMAGES)?, call.dims_as("grid", IMAGES)?);
    call.expect_dims("grid", &[own[0], own[1], 2, dims[3]])?;
    let ([x, grid], _) = call.floats(["data", "grid"])?;
    sampled(call, &x, dims, &grid)
}

fn spatial_transformer(call: &Call) -> Result<Term> {
    call.choice("transform_type", &["affine"])?;
    call.choice("sampler_type", &["bilinear"])?;
    let (dims, ([x, _], dtype)) = (call.dims_as("data", IMAGES)?, call.floats(["data", "loc"])?);
    sampled(call, &x, dims, &affine_grid(call, "loc", dims[3], dtype)?)
}

operators! {
    name: "warps",
    title: "Warp images",
    about: "Images have the dims width, height, channel and example. A *grid* is like an image with two \
        channels, which say where across and down to read each pixel of the result. They run from -1 \
        at the first pixel to 1 at the last, and outside an image there are zeros.",
    parameters: "data Images. For `GridGenerator`, six coefficients for each example, or a grid of shifts in pixels.
        grid A grid for each example.
        loc For each example, the six coefficients of `x' = a x + b y + c` and `y' = d x + e y + f`.
        transform_type `\"affine\"` for coefficients, or in `GridGenerator`, `\"warp\"` for shifts.
        target_shape The width and height of an affine grid.
        sampler_type `\"bilinear\"`.
        cudnn_off Ignored.",
    returns: "An [MXNDArray] with the width and height of the grid.",
    setup: "x <- mx.nd.array(array(1:16, c(4, 4, 1, 1)))\nzoom <- cbind(c(0.5, 0, 0, 0, 0.5, 0))",
    {
        /// Makes a grid.
        "GridGenerator" ("&data, transform_type, target_shape") "zoom, 'affine', c(3, 3)" => grid_generator;
        /// Reads images at a grid, interpolating between pixels.
        "BilinearSampler" ("&data, &grid, cudnn_off") "x, mx.nd.zeros(c(2, 2, 2, 1))" => bilinear_sampler;
        /// Does both.
        "SpatialTransformer" ("&data, &loc, target_shape, transform_type, sampler_type, cudnn_off")
            "x, zoom, c(3, 3), 'affine', 'bilinear'" => spatial_transformer;
    }
}
