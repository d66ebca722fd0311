//! MXNet's operators, each declared once. `examples/r_functions.rs` writes their R functions, help
//! pages and exports from these declarations.
//!
//! MXNet lists axes in the reverse of R's order. The code here uses R's order, and [`Call`]
//! converts the arguments as it reads them.

use std::collections::HashMap;
use std::sync::LazyLock;

use mxnd_runtime::Array;
use mxnd_tensor::Result;

pub use self::call::{Call, Names, Value};
use crate::Term;

/// Declares the operators of a help page, as `PAGE`. A row has the operator's help; its name after
/// `mx.nd.` and any aliases; its formals; the arguments of an example; and its body, a function of
/// the [`Call`].
///
/// In the formals, `&` marks an array and `&&` a list of them. `~` marks a number that a compiled
/// function can vary between calls, which is read with [`Call::scalar`]. A default is written as in
/// R. The formal `out` is added last, or at a `;`, which separates MXNet's formals from mxnd's
/// additions. A name that starts with `internal.` is not exported.
macro_rules! operators {
    (
        $($field:ident: $value:expr,)*
        {$($(#[doc = $help:literal])* $($name:literal)|+ ($formals:expr) $example:literal => $body:expr;)*}
    ) => {
        pub const PAGE: super::Page = super::Page {
            $($field: $value,)*
            operators: &[$(super::Operator {
                names: &[$($name),+],
                help: concat!($($help),*),
                formals: $formals,
                example: $example,
                run: |call| super::run(call, $body),
            }),*],
        };
    };
}

mod activation;
mod binary;
mod call;
mod convolutions;
mod creation;
mod ctc;
mod dense;
mod densities;
mod factors;
mod indexing;
mod joins;
mod layer;
mod losses;
mod normalisers;
mod optimisers;
mod ordering;
mod parameters;
mod pooling;
mod products;
mod reductions;
mod repeats;
mod samplers;
mod sequences;
mod shapes;
mod slices;
mod training;
mod triangles;
mod unary;
mod warps;

pub const PAGES: [Page; 25] = [
    activation::PAGE,
    binary::PAGE,
    convolutions::PAGE,
    creation::PAGE,
    dense::PAGE,
    densities::PAGE,
    factors::PAGE,
    indexing::PAGE,
    joins::PAGE,
    losses::PAGE,
    normalisers::PAGE,
    optimisers::PAGE,
    ordering::PAGE,
    pooling::PAGE,
    products::PAGE,
    reductions::PAGE,
    repeats::PAGE,
    samplers::PAGE,
    sequences::PAGE,
    shapes::PAGE,
    slices::PAGE,
    training::PAGE,
    triangles::PAGE,
    unary::PAGE,
    warps::PAGE,
];

/// A family of operators. Its texts are roxygen's Markdown.
pub struct Page {
    /// The topic, after `mx.nd-`.
    pub name: &'static str,
    pub title: &'static str,
    pub about: &'static str,
    /// A line for each parameter: its names separated by commas, a space, and its description.
    pub parameters: &'static str,
    pub returns: &'static str,
    /// R code that the examples share.
    pub setup: &'static str,
    pub operators: &'static [Operator],
}

pub struct Operator {
    pub names: &'static [&'static str],
    pub help: &'static str,
    formals: &'static str,
    pub example: &'static str,
    run: fn(&Call) -> Result<Vec<Array>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    Inputs,
    Parameter,
    Out,
}

#[derive(Clone, Copy, Debug)]
pub struct Formal {
    pub name: &'static str,
    pub role: Role,
    /// Whether a traced number is passed on as an array, instead of having its value read.
    pub is_traceable: bool,
    /// As R code, with single quotes.
    pub default: Option<&'static str>,
}

impl Operator {
    pub fn formals(&self) -> Vec<Formal> {
        let parse = |text: &'static str| {
            let (name, default) = text
                .split_once(" = ")
                .map_or((text, None), |(name, default)| (name, Some(default)));
            let role = [Role::Parameter, Role::Input, Role::Inputs][name.matches('&').count()];
            let is_traceable = name.starts_with('~');
            Formal { name: name.trim_start_matches(['&', '~']), role, is_traceable, default }
        };
        let all = |list: &'static str| {
            list.split(',').map(str::trim).filter(|text| !text.is_empty()).map(parse)
        };
        let (theirs, ours) = self.formals.split_once(';').unwrap_or((self.formals, ""));
        all(theirs)
            .chain([Formal { name: "out", role: Role::Out, is_traceable: false, default: None }])
            .chain(all(ours))
            .collect()
    }
}

/// The operator with this name, and its formals.
pub fn find(name: &str) -> Option<&'static (&'static Operator, Vec<Formal>)> {
    static ALL: LazyLock<HashMap<&str, (&Operator, Vec<Formal>)>> = LazyLock::new(|| {
        let operators = PAGES.iter().flat_map(|page| page.operators);
        let entries = |own: &'static Operator| {
            own.names.iter().map(move |&name| (name, (own, own.formals())))
        };
        operators.flat_map(entries).collect()
    });
    ALL.get(name)
}

/// What the body of an operator may give.
trait Outputs {
    fn list(self) -> Result<Vec<Array>>;
}

impl Outputs for Array {
    fn list(self) -> Result<Vec<Array>> {
        Ok(vec![self])
    }
}

impl Outputs for Term {
    fn list(self) -> Result<Vec<Array>> {
        self.get()?.list()
    }
}

impl Outputs for Vec<Term> {
    fn list(self) -> Result<Vec<Array>> {
        self.iter().map(Term::get).collect()
    }
}

fn run<T: Outputs>(call: &Call, body: impl Fn(&Call) -> Result<T>) -> Result<Vec<Array>> {
    body(call)?.list()
}
