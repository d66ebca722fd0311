//! The tape: the record of the work that a traced function does.
//!
//! The graph forgets how a value was made once it is stored. Gradients and compiling need all of
//! that history, so while a function is traced, each node that depends on its arguments is also put
//! on a tape. Such a node has a *mark*, which is one bit, for each trace whose arguments it depends
//! on. Its values are computed as any others are, which is what lets R branch on them.
//!
//! Once values have been read on the host, the tape cannot see what is made of them. So each such
//! read is noted, and [`settle_reads`] decides whether the trace can go on.

use std::cell::{Cell, RefCell};

use mxnd_graph::Primitive;
use mxnd_tensor::{DType, Error, Kind, Order, Result};
use smallvec::SmallVec;

use crate::warnings::Suspect;
use crate::{Array, effects};

/// The mark of the trace for compiling, of which there is at most one. Each gradient's mark is a
/// higher bit, chosen by its depth of nesting.
const COMPILED: u32 = 1;

/// How a node was made.
#[derive(Clone)]
pub struct Step {
    pub output: Array,
    pub primitive: Primitive,
    pub inputs: SmallVec<[Array; 3]>,
    /// The warning that a replay of the step may raise.
    pub(crate) suspect: Option<Suspect>,
}

/// What tracing needs to know of a node.
#[derive(Default)]
pub(crate) struct Marks {
    traces: Cell<u32>,
    /// Its place on the tape, while it has a mark.
    step: Cell<u32>,
}

/// An argument of a compiled function.
pub(crate) struct Parameter {
    pub array: Array,
    /// Whether it is a single plain number. Reading one makes it a constant of the plan.
    is_number: bool,
}

#[derive(Default)]
struct Tape {
    steps: Vec<Step>,
    /// For each running trace, outermost first: its mark, the index of its first step, and its
    /// purpose.
    traces: Vec<(u32, usize, Purpose)>,
    reads: Vec<Array>,
    parameters: Vec<Parameter>,
    checks: Vec<(Array, f64)>,
}

/// All that a trace for compiling has recorded.
pub(crate) struct Recording {
    pub steps: Vec<Step>,
    /// The arguments, with None for a number that was read and so became a constant.
    pub parameters: Vec<Option<Array>>,
    /// Single values that our own code has branched on. A replay is valid only if it finds the same
    /// ones.
    pub checks: Vec<(Array, f64)>,
}

thread_local! {
    static TAPE: RefCell<Tape> = RefCell::default();
    /// The marks of all the traces that are running.
    static ACTIVE: Cell<u32> = const { Cell::new(0) };
    static IS_UNWATCHED: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Compile,
    /// A gradient, under which layers behave as they do in predictions.
    Differentiate,
    /// A gradient, under which layers drop values and use the statistics of the batch.
    Train,
}

/// Why a trace cannot go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    /// A value that carries a gradient was read.
    Gradient,
    /// A value was read that would be different in a replay.
    Replay,
}

pub fn is_tracing() -> bool {
    ACTIVE.get() != 0
}

/// Whether layers behave as in training, which the innermost trace decides.
pub fn is_training() -> bool {
    is_tracing()
        && TAPE.with_borrow(|tape| tape.traces.last().is_some_and(|own| own.2 == Purpose::Train))
}

pub fn is_compiling() -> bool {
    ACTIVE.get() & COMPILED != 0
}

/// Starts a trace, and gives its depth. One that compiles must be the outermost.
pub fn begin(purpose: Purpose) -> Result<usize> {
    let compiles = purpose == Purpose::Compile;
    TAPE.with_borrow_mut(|tape| {
        let depth = tape.traces.len();
        assert!(!compiles || depth == 0);
        let mark = if compiles { Some(COMPILED) } else { 2u32.checked_pow(depth as u32 + 1) };
        let mark = mark.ok_or_else(|| {
            Error::new(
                Kind::Trace,
                "Gradients can nest only 31 deep, or 30 in a compiled function.",
            )
        })?;
        tape.traces.push((mark, tape.steps.len(), purpose));
        compiles.then(effects::begin);
        ACTIVE.set(ACTIVE.get() | mark);
        Ok(depth)
    })
}

/// Ends the trace at `depth`, if it is running, and any inside it. Returns the steps that had its
/// mark.
pub fn end(depth: usize) -> Vec<Step> {
    let (steps, _finished) = TAPE.with_borrow_mut(|tape| {
        let Some(&(mark, start, _)) = tape.traces.get(depth) else { return (Vec::new(), None) };
        let ended = tape.traces.drain(depth..).fold(0, |marks, trace| marks | trace.0);
        ACTIVE.set(ACTIVE.get() & !ended);
        let mut steps = Vec::new();
        for step in &tape.steps[start..] {
            let marks = step.output.0.state.marks.traces.replace(step.output.marks() & !ended);
            steps.extend((marks & mark != 0).then(|| step.clone()));
        }
        (steps, (depth == 0).then(|| std::mem::take(tape)))
    });
    (depth == 0).then(effects::undo);
    steps
}

/// [`end`] for the trace that compiles.
pub(crate) fn end_recording() -> Recording {
    let (parameters, checks) = TAPE.with_borrow_mut(|tape| {
        (std::mem::take(&mut tape.parameters), std::mem::take(&mut tape.checks))
    });
    let unfixed = |own: Parameter| Some(own.array).filter(Array::is_compiled);
    Recording { parameters: parameters.into_iter().map(unfixed).collect(), checks, steps: end(0) }
}

/// Puts `output` on the tape if it inherits a mark from `inputs`. A gradient's mark only passes
/// through work that has a derivative.
pub(crate) fn note(output: &Array, primitive: &Primitive, inputs: &[&Array]) {
    let passes = |k: usize| match primitive {
        _ if !output.dtype().is_float() => false,
        Primitive::Map(op) => op.slope(k).is_some(),
        _ => true,
    };
    let marks =
        |(k, input): (usize, &&Array)| input.marks() & if passes(k) { !0 } else { COMPILED };
    push(output, primitive, inputs, inputs.iter().enumerate().map(marks).fold(0, |a, b| a | b));
}

fn push(output: &Array, primitive: &Primitive, inputs: &[&Array], marks: u32) {
    output.0.state.marks.traces.set(marks);
    if marks != 0 {
        let inputs = inputs.iter().map(|&input| input.clone()).collect();
        let step =
            Step { output: output.clone(), primitive: primitive.clone(), inputs, suspect: None };
        TAPE.with_borrow_mut(|tape| {
            output.0.state.marks.step.set(tape.steps.len() as u32);
            tape.steps.push(step);
        });
    }
}

/// Saves the warning that a compiled node may raise, for its replays. The node itself then raises
/// none.
pub(crate) fn keep_suspect(array: &Array, suspect: Option<Suspect>) {
    TAPE.with_borrow_mut(|tape| tape.steps[array.step()].suspect = suspect);
}

/// Sets whether reads are ignored, and returns the previous setting. They may be ignored when
/// nothing that the function returns can depend on them, as in printing.
pub fn set_unwatched(on: bool) -> bool {
    IS_UNWATCHED.replace(on)
}

pub fn has_reads() -> bool {
    is_tracing() && TAPE.with_borrow(|tape| !tape.reads.is_empty())
}

/// Handles the reads since the last call, and returns a reason if the trace cannot go on. `ours`
/// says that mxnd's code made them, and not the user's.
///
/// If a value depends only on plain numbers, those become constants. If our own code read a single
/// logical or integer, that becomes a check. For a logical the check is preferred, or testing the
/// range of a subscript would make the subscript a constant.
pub fn settle_reads(ours: bool) -> Result<Option<Escape>> {
    for read in TAPE.with_borrow_mut(|tape| std::mem::take(&mut tape.reads)) {
        if read.carries_gradient() {
            return Ok(Some(Escape::Gradient));
        }
        let can_check = ours && read.len() == 1 && !read.dtype().is_float();
        if !read.is_traced() || (!(can_check && is_logical(&read)) && fix_numbers(&read)) {
            continue;
        }
        if !can_check {
            return Ok(Some(Escape::Replay));
        }
        let watched = set_unwatched(true);
        let value = read.read(DType::F64, |values: &[f64]| Ok(values[0]));
        set_unwatched(watched);
        let check = (read, value?);
        TAPE.with_borrow_mut(|tape| tape.checks.push(check));
    }
    Ok(None)
}

/// Whether this is a logical, or the result of `any()` or `all()`, whose totals are integers.
fn is_logical(array: &Array) -> bool {
    use mxnd_tensor::Op::{And, Or};
    let is_total = |step: &Step| matches!(step.primitive, Primitive::Reduce(reducer, _) if matches!(reducer.step, And | Or));
    array.dtype() == DType::Bool || TAPE.with_borrow(|tape| is_total(&tape.steps[array.step()]))
}

/// If the only arguments that `array` depends on are plain numbers, makes constants of them and of
/// the work from them to `array`. Returns whether it did.
fn fix_numbers(array: &Array) -> bool {
    TAPE.with_borrow(|tape| {
        let (mut seen, mut next) = (foldhash::HashSet::default(), vec![array.step()]);
        while let Some(place) = next.pop() {
            let Step { output, inputs, .. } = &tape.steps[place];
            let is_number = |own: &Parameter| own.is_number && own.array.is(output);
            if inputs.is_empty() && !tape.parameters.iter().any(is_number) {
                return false;
            }
            if seen.insert(place) {
                next.extend(inputs.iter().filter(|input| input.is_compiled()).map(Array::step));
            }
        }
        for place in seen {
            tape.steps[place].output.0.state.marks.traces.update(|marks| marks & !COMPILED);
        }
        true
    })
}

impl Array {
    fn marks(&self) -> u32 {
        self.0.state.marks.traces.get()
    }

    /// Its place on the tape.
    pub(crate) fn step(&self) -> usize {
        self.0.state.marks.step.get() as usize
    }

    /// Whether any trace follows this array.
    pub fn is_traced(&self) -> bool {
        self.marks() != 0
    }

    /// Whether it would have other values in a replay of the function that is being compiled.
    pub fn is_compiled(&self) -> bool {
        self.marks() & COMPILED != 0
    }

    /// Whether it is a constant of the function that is being compiled, so that work on it is done once.
    pub fn is_fixed_in_plan(&self) -> bool {
        is_compiling() && !self.is_compiled()
    }

    pub fn carries_gradient(&self) -> bool {
        self.marks() & !COMPILED != 0
    }

    /// An id that no other array that is alive has.
    pub fn id(&self) -> usize {
        std::rc::Rc::as_ptr(&self.0).addr()
    }

    /// The value that one of the last few assignments to this traced array put at `offset`, if any
    /// did. A recurrence that reads such values can then be one kernel, and need not keep each
    /// version of its array.
    pub(crate) fn just_assigned(&self, offset: usize) -> Option<Array> {
        const MOST_BACK: usize = 16;
        TAPE.with_borrow(|tape| {
            let mut version = self;
            for _ in 0..MOST_BACK {
                let Step { primitive: Primitive::Update(region), inputs, .. } =
                    &tape.steps[version.step()]
                else {
                    break;
                };
                let is_alike = |other: &Array| {
                    (other.dtype(), other.placement()) == (self.dtype(), self.placement())
                };
                if region.len() == 1 && region.offset == offset {
                    return is_alike(&inputs[1]).then(|| inputs[1].clone());
                }
                version = &inputs[0];
                if region.len() > 1
                    || !version.is_traced()
                    || !is_alike(version)
                    || version.layout() != self.layout()
                {
                    break;
                }
            }
            None
        })
    }

    /// Notes that the values are being read outside the graph, for [`settle_reads`].
    #[inline]
    pub fn note_read(&self) {
        if self.is_traced() && !IS_UNWATCHED.get() {
            TAPE.with_borrow_mut(|tape| {
                if tape.reads.last().is_none_or(|last| !last.is(self)) {
                    tape.reads.push(self.clone());
                }
            });
        }
    }

    /// The same values as a new node with these `marks`. The node is dense and starts at offset 0.
    /// Every traced array is like that or is a view of one, so a view's layout says which elements
    /// it has.
    fn marked(&self, primitive: &Primitive, marks: u32) -> Result<Array> {
        let source = self.detached()?;
        let is_dense =
            source.layout().offset == 0 && source.layout().is_dense(&source.layout().order());
        let result = match source.if_stored() {
            Some(stored) if is_dense || source.is_empty() => Array::of(stored, self.placement()),
            _ => Array::unnoted(
                Primitive::Copy,
                source.dense_layout(None),
                self.dtype(),
                self.placement(),
                &[&source],
            ),
        };
        let inputs = [self];
        push(&result, primitive, &inputs[..usize::from(*primitive == Primitive::Copy)], marks);
        Ok(result)
    }

    /// Returns these floats as a variable that the innermost trace differentiates with respect to.
    pub fn watched(&self) -> Result<Array> {
        let mark = TAPE.with_borrow(|tape| tape.traces.last().expect("a trace").0);
        self.marked(&Primitive::Copy, self.marks() | mark)
    }

    /// The same values, through which no gradient passes.
    pub fn without_gradient(&self) -> Result<Array> {
        match self.carries_gradient() {
            true => self.marked(&Primitive::Copy, self.marks() & COMPILED),
            false => Ok(self.clone()),
        }
    }

    /// These values as the next argument of the function that is being compiled.
    pub fn parameter(&self, is_number: bool) -> Result<Array> {
        let array = self.dense()?.marked(&Primitive::Input, COMPILED)?;
        let parameter = Parameter { array: array.clone(), is_number };
        TAPE.with_borrow_mut(|tape| tape.parameters.push(parameter));
        Ok(array)
    }

    /// Marks these values as made outside the graph from those of `source`. If `source` would be
    /// different in a replay, a function whose results need them cannot be replayed.
    pub fn made_from(&self, source: &Array) -> Result<Array> {
        self.marked(&Primitive::Input, source.marks() & COMPILED)
    }

    /// The same values, dense in memory. They stay row-major if they are, and are otherwise
    /// column-major.
    pub fn dense(&self) -> Result<Array> {
        let by_rows = !self.is_laid_out(Order::Column) && self.is_laid_out(Order::Row);
        self.contiguous(if by_rows { Order::Row } else { Order::Column })
    }
}
