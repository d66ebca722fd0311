//! Array work as a graph of primitives. This crate knows no device, and computes nothing.
//!
//! A [`Node`] is one array: a [`Primitive`] applied to other nodes. A [`Graph`] lists the pending
//! nodes behind some results, in a form that a scheduler can plan from and look plans up by.

mod cut;
mod graph;
mod node;
mod primitive;
mod views;

pub use graph::{Entry, Graph, Item, Payload};
pub use node::{Definition, Inputs, Node};
pub use primitive::{Block, Function, Primitive, Tiling, matrix_sizes};
pub use views::{coordinates, push_view};
