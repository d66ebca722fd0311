//! Draws by rejection. Each takes its uniforms from a Philox stream of its own, keyed by one
//! uniform, so however many it needs, it is still a pure function of its arguments.

use std::f64::consts::PI;

use super::philox::uniform;

fn uniforms(seed: f64) -> impl FnMut() -> f64 {
    let mut position = 0;
    move || {
        position += 1;
        uniform(position, 0, seed.to_bits().cast_signed())
    }
}

/// A gamma draw, by Marsaglia and Tsang (2000). A shape below 1 is raised by 1, and the draw scaled
/// back.
pub fn gamma(shape: f64, seed: f64) -> f64 {
    if !(shape > 0.0 && shape.is_finite()) {
        return if shape >= 0.0 { shape } else { f64::NAN };
    }
    let mut next = uniforms(seed);
    let (raised, scale) =
        if shape < 1.0 { (shape + 1.0, seed.powf(1.0 / shape)) } else { (shape, 1.0) };
    let d = raised - 1.0 / 3.0;
    let c = 1.0 / (9.0 * d).sqrt();
    loop {
        let normal = (-2.0 * next().ln()).sqrt() * (PI * next()).cos();
        let root = 1.0 + c * normal;
        let cube = root * root * root;
        if root > 0.0 && next().ln() < 0.5 * normal * normal + d * (1.0 - cube + cube.ln()) {
            return d * cube * scale;
        }
    }
}

/// A Poisson draw: by inversion for a small mean, and otherwise by Hörmann's transformed rejection
/// (1993).
pub fn poisson(mean: f64, seed: f64) -> f64 {
    if !(mean >= 0.0 && mean.is_finite()) {
        return if mean > 0.0 { mean } else { f64::NAN };
    }
    if mean < 10.0 {
        let (mut count, mut chance, mut left) = (0.0, (-mean).exp(), seed);
        // Rounding can leave a little of the uniform that no count would use up.
        while left > chance && chance > 1e-18 {
            left -= chance;
            count += 1.0;
            chance *= mean / count;
        }
        return count;
    }
    let mut next = uniforms(seed);
    let b = 0.931 + 2.53 * mean.sqrt();
    let a = -0.059 + 0.02483 * b;
    loop {
        let (u, v) = (next() - 0.5, next());
        let edge = 0.5 - u.abs();
        let count = ((2.0 * a / edge + b) * u + mean + 0.43).floor();
        if edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0) {
            return count;
        }
        let hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
        if count >= 0.0 && hat.ln() <= log_chance(count, mean) {
            return count;
        }
    }
}

/// The log of a Poisson probability. For a large count the plain form cancels, and Stirling's does
/// not.
fn log_chance(count: f64, mean: f64) -> f64 {
    if count < 1e4 {
        return count * mean.ln() - mean - libm::lgamma(count + 1.0);
    }
    let gap = mean - count;
    count * (gap / count).ln_1p() - gap - 0.5 * (2.0 * PI * count).ln() - 1.0 / (12.0 * count)
}
