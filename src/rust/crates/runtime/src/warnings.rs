//! Linking the flags that kernels raise to the calls that recorded the work.
//!
//! One fused kernel runs the work of many calls, long after them. So each step that can warn gets a
//! *tag*, which is a flag bit of its own, and a [`Watch`] says which call each tag stands for.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mxnd_cuda::{Gpu, REPORTS};
use mxnd_graph::Primitive;
use mxnd_tensor::{DType, Job, Op, Result, flag, interrupt};

use crate::Device;
use crate::storage::Storage;

/// A call that recorded work which can warn.
#[derive(Default)]
pub(crate) struct Origin {
    /// What the binding needs to name the call. There is none while the call is still running.
    pub name: OnceCell<Rc<dyn Any>>,
    /// The flags that must not be reported: all of them for a muted call, and otherwise those that
    /// have been reported already.
    pub silent: Cell<u32>,
}

/// A flag that a step of some call's work may raise, or has raised.
#[derive(Clone)]
pub(crate) struct Suspect {
    pub origin: Rc<Origin>,
    pub flag: u32,
}

/// The meaning of one job's tags, for as long as the job may be running.
struct Watch {
    report: usize,
    device: Device,
    suspects: Vec<Suspect>,
    /// [`Gpu::waits`] at some time after the job was queued. Once that count rises, the job has
    /// finished.
    waits: Option<u64>,
}

thread_local! {
    static FLAGS: Cell<u32> = const { Cell::new(0) };
    /// The tags that jobs on the CPU have raised without a report of their own.
    static TAGS: Cell<u32> = const { Cell::new(0) };
    static WATCHES: RefCell<Vec<Watch>> = const { RefCell::new(Vec::new()) };
    static FOUND: RefCell<Vec<Suspect>> = const { RefCell::new(Vec::new()) };
}

/// The flag that converting a value can raise as a warning, if any.
pub(crate) fn of_cast(from: DType, to: DType) -> Option<u32> {
    match (from.widened(), to) {
        _ if from == to => None,
        (DType::F64, DType::F32 | DType::BF16) | (_, DType::F16) => Some(flag::INFINITE),
        (DType::F32, DType::BF16) => Some(flag::INFINITE),
        (DType::F32 | DType::F64, DType::I32 | DType::I64) | (DType::I64, DType::I32) => {
            Some(flag::RANGE)
        }
        _ => None,
    }
}

/// The flag that `primitive` can raise in making a `dtype` from a first input of type `from`.
pub(crate) fn of(primitive: &Primitive, from: DType, dtype: DType) -> Option<u32> {
    match primitive {
        Primitive::Cast => of_cast(from, dtype),
        Primitive::Map(Op::Add | Op::Sub | Op::Mul | Op::JoinHalves) if !dtype.is_float() => {
            Some(flag::OVERFLOW)
        }
        Primitive::Map(Op::CheckNan | Op::CheckDomain) => Some(flag::NAN),
        Primitive::Map(Op::Count) => Some(flag::FRACTION),
        Primitive::Map(Op::RoundedCount) => Some(flag::ROUNDED),
        _ => None,
    }
}

impl Suspect {
    /// A suspect whose flag is never reported.
    pub fn silent() -> Suspect {
        Suspect {
            origin: Rc::new(Origin { silent: u32::MAX.into(), ..Origin::default() }),
            flag: flag::NAN,
        }
    }
}

impl Watch {
    /// Queues the warnings whose tags are set in `flags`, and returns the flags that are not tags.
    fn resolve(&self, flags: u32) -> u32 {
        let raised = flag::TAGS.zip(&self.suspects).filter(|(tag, _)| flags >> tag & 1 == 1);
        found(raised.map(|(_, suspect)| suspect.clone()));
        flags & flag::UNTAGGED
    }

    /// Collects the flags that a GPU has reported so far, and returns whether the job may report
    /// more.
    fn poll(&mut self) -> bool {
        let Device::Gpu(id) = self.device else { return false };
        let Ok(gpu) = Gpu::open(id) else { return false };
        let end = flag::TAGS.start + self.suspects.len() as u8;
        FLAGS.set(FLAGS.get() | self.resolve(gpu.take_flags(self.report, end)));
        *self.waits.get_or_insert(gpu.waits()) == gpu.waits()
    }
}

/// Gives `job` a free [`Job::report`], and notes that its tags stand for `suspects`, in order.
pub(crate) fn watch(job: &mut Job, device: Device, suspects: Vec<Suspect>) -> Result<()> {
    if suspects.is_empty() {
        return Ok(());
    }
    let is_free = |report: &usize| {
        WATCHES.with_borrow(|watches| watches.iter().all(|watch| watch.report != *report))
    };
    job.report = match (1..REPORTS).find(is_free) {
        Some(report) => report,
        None => {
            poll();
            Gpu::all_open().into_iter().try_for_each(Gpu::wait)?;
            poll();
            1
        }
    };
    let watch = Watch { report: job.report, device, suspects, waits: None };
    WATCHES.with_borrow_mut(|watches| watches.push(watch));
    Ok(())
}

/// Records the untagged flags of work on the CPU, or fails if that work was interrupted.
pub(crate) fn raise(flags: u32) -> Result<()> {
    if flags & flag::INTERRUPTED != 0 {
        return Err(interrupt::error());
    }
    FLAGS.set(FLAGS.get() | (flags & flag::UNTAGGED));
    Ok(())
}

/// Raises a flag for the present call, about work that needed no kernel.
pub fn warn(flag: u32) {
    FLAGS.set(FLAGS.get() | flag);
}

/// Like [`raise`], for flags that may include tags of the job with this `report`.
pub(crate) fn raise_from(report: usize, flags: u32) -> Result<()> {
    if report == 0 {
        TAGS.set(TAGS.get() | flags);
    } else if flags & !flag::UNTAGGED != 0 {
        WATCHES.with_borrow(|watches| {
            watches.iter().find(|watch| watch.report == report).map(|own| own.resolve(flags))
        });
    }
    raise(flags)
}

/// The tags that compiled plans have raised on the CPU and on `device` since the last call.
pub(crate) fn take_tags(device: Device) -> Result<u32> {
    let Device::Gpu(id) = device else { return Ok(TAGS.take()) };
    let flags = Gpu::open(id)?.take_flags(0, flag::TAGS.end);
    raise(flags).map(|()| flags | TAGS.take())
}

/// Collects what the GPUs have reported. Call it only between jobs, since it drops the CPU's
/// watches.
fn poll() {
    let mut watches = WATCHES.take();
    watches.retain_mut(Watch::poll);
    WATCHES.with_borrow_mut(|all| all.append(&mut watches));
}

/// The flags that finished work has raised since the last call, apart from those of tagged steps.
pub fn take_flags() -> u32 {
    poll();
    let untagged = |flags, gpu: &Gpu| flags | gpu.take_flags(0, flag::TAGS.start);
    Gpu::all_open().into_iter().fold(FLAGS.take(), untagged)
}

/// Adds to the warnings that are waiting to be reported.
pub(crate) fn found(suspects: impl IntoIterator<Item = Suspect>) {
    FOUND.with_borrow_mut(|found| found.extend(suspects));
}

/// The warnings of tagged steps that have been raised since the last call, and not yet reported.
pub(crate) fn take_found() -> Vec<Suspect> {
    poll();
    let mut found = FOUND.take();
    found.retain(|Suspect { origin, flag }| origin.silent.get() & flag == 0);
    found
}

/// Holds back the warnings that were just found until one of `results` is read. R itself keeps only
/// 50 warnings, so if there are more, none is held back.
pub(crate) fn postpone<'a>(results: impl Iterator<Item = &'a Rc<Storage>>) {
    let mut all = take_found();
    all.sort_by_key(|suspect| (Rc::as_ptr(&suspect.origin), suspect.flag));
    all.dedup_by_key(|suspect| (Rc::as_ptr(&suspect.origin), suspect.flag));
    match all.len() {
        0 => {}
        1..=50 => {
            results.for_each(|storage| storage.unreported.borrow_mut().extend_from_slice(&all))
        }
        _ => found(all),
    }
}

/// Runs `work` and drops its untagged flags, for a conversion that is only being tried.
pub fn without_flags<T>(work: impl FnOnce() -> T) -> T {
    let earlier = take_flags();
    let outcome = work();
    take_flags();
    FLAGS.set(earlier);
    outcome
}
