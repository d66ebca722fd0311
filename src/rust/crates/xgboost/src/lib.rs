//! XGBoost's C API, resolved at run time from the R package or from another build.
//!
//! A handle belongs to the library that made it. Models move between libraries as bytes.

mod booster;
pub mod feature_map;
mod input;
mod library;
mod matrix;

pub use booster::{Booster, Request};
pub use library::Library;
pub use matrix::{Matrix, Quantiles, Source};
