//! The functions that R calls, by topic. Each takes its R arguments unconverted and runs in
//! [`crate::call::guard`], so that mxnd reports every failure and extendr reports none.

pub mod blocks;
pub mod create;
pub mod files;
pub mod gradient;
pub mod groups;
pub mod inspect;
pub mod linalg;
pub mod model;
pub mod operators;
pub mod order;
pub mod packer;
pub mod read;
pub mod reshape;
pub mod sharing;
pub mod signal;
pub mod statistics;
pub mod subset;
pub mod xgboost;
