//! The pieces of shipped PTX that fused kernels are assembled from.

use std::collections::HashMap;
use std::sync::LazyLock;

use mxnd_tensor::{Lane, Op};

const FUSED: &str = include_str!("../kernels/fused.ptx");
const SCALAR: &str = include_str!("../kernels/scalar.ptx");

/// The PTX files whose kernels are launched unchanged, with nothing spliced in.
#[derive(Clone, Copy)]
pub enum Fixed {
    Contract,
    Factor,
    Segments,
    Select,
    Softmax,
    Sort,
    Transpose,
}

/// The text of each [`Fixed`] file, in the order of the variants.
pub const FIXED: [&str; 7] = [
    include_str!("../kernels/contract.ptx"),
    include_str!("../kernels/factor.ptx"),
    include_str!("../kernels/segments.ptx"),
    include_str!("../kernels/select.ptx"),
    include_str!("../kernels/softmax.ptx"),
    include_str!("../kernels/sort.ptx"),
    include_str!("../kernels/transpose.ptx"),
];

const ENTRY: &str = ".visible .entry ";
const END: &str = "\n}\n";

/// The kernels of a file by name, each from its name to its closing brace.
fn entries(file: &'static str) -> HashMap<&'static str, &'static str> {
    let entry =
        |text: &'static str| Some((&text[..text.find('(')?], &text[..text.find(END)? + END.len()]));
    file.split(ENTRY).skip(1).filter_map(entry).collect()
}

/// The lines that start a module.
pub fn header() -> &'static str {
    const LAST: &str = ".address_size 64\n";
    &SCALAR[..SCALAR.find(LAST).expect("a header") + LAST.len()]
}

/// The PTX of the frame `name` in `kernels/fused.cu`, with the `//#` marks at which to splice code.
pub fn frame(name: &str) -> String {
    static FRAMES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| entries(FUSED));
    format!("{ENTRY}{}", FRAMES[name])
}

/// The PTX statements that compute `op` in `lane`, which is one row of the op table.
pub fn body(op: Op, lane: Lane) -> &'static str {
    static ROWS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| entries(SCALAR));
    let entry =
        ROWS.get(format!("{op:?}_{lane:?}").as_str()).expect("current PTX: run tools/generate");
    &entry[entry.find('{').expect("a body") + 1..entry.len() - END.len()]
}

/// The tables and slow paths of NVIDIA's math library, if `code` uses any.
pub fn support(code: &str) -> String {
    if !code.contains("__cudart_") && !code.contains("__internal_") {
        return String::new();
    }
    let first = SCALAR.find(ENTRY).expect("a kernel");
    let last = SCALAR.rfind(ENTRY).expect("a kernel");
    let after = last + SCALAR[last..].find(END).expect("a closing brace") + END.len();
    [&SCALAR[header().len()..first], &SCALAR[after..]].concat()
}
