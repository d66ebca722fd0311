//! The functions that R calls, by topic. Each takes R values as they come and runs in
//! [`crate::call::guard`], so that every failure is ours and not extendr's.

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
