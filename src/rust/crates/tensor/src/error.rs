//! The one error type of every crate.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// The cause of a failure. R sees it as the condition class `mxnd_error_<name>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Argument,
    Axis,
    Device,
    DType,
    /// A file that cannot be read or written.
    File,
    Format,
    Index,
    /// A bug of ours.
    Internal,
    /// Ctrl-C, which R signals itself.
    Interrupt,
    Memory,
    Shape,
    /// Work that cannot be differentiated or replayed.
    Trace,
    Xgboost,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Argument => "argument",
            Kind::Axis => "axis",
            Kind::Device => "device",
            Kind::DType => "dtype",
            Kind::File => "file",
            Kind::Format => "format",
            Kind::Index => "index",
            Kind::Internal => "internal",
            Kind::Interrupt => "interrupt",
            Kind::Memory => "memory",
            Kind::Shape => "shape",
            Kind::Trace => "trace",
            Kind::Xgboost => "xgboost",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    /// The R argument at fault, where there is one.
    pub arg: Option<&'static str>,
    pub message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, arg: None, message: message.into() }
    }

    /// An error about one argument; `problem` continues a sentence that starts with its name.
    pub fn about(kind: Kind, arg: &'static str, problem: impl fmt::Display) -> Self {
        Self { kind, arg: Some(arg), message: format!("`{arg}` {problem}") }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
