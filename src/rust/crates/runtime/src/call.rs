//! One call from the binding, and what must be done before it returns.
//!
//! Memory that is borrowed for a call may change as soon as the call ends, so whatever still reads
//! it then gets a copy. Work that is still pending then may warn later, so the binding is asked
//! what should become of such a warning.

use std::any::Any;
use std::cell::RefCell;
use std::rc::{Rc, Weak};

use mxnd_tensor::Result;

use crate::Array;
use crate::array::Node;
use crate::storage::Storage;
use crate::warnings::{self, Origin, Suspect};

/// What becomes of the warnings of a call's pending work.
pub enum Policy {
    Mute,
    /// A handler is waiting for warnings, so the work is done at once.
    Now,
    /// The warnings are given when the work is done, and this value identifies the call in them.
    Later(Rc<dyn Any>),
}

pub struct Warning {
    /// One of [`mxnd_tensor::flag`].
    pub flag: u32,
    /// The call that the warning belongs to, if that is not the present one.
    pub call: Option<Rc<dyn Any>>,
}

#[derive(Default)]
struct Record {
    loans: Vec<Weak<Storage>>,
    origin: Option<Rc<Origin>>,
    /// The nodes that this call recorded whose work can warn.
    nodes: Vec<Weak<Node>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Record>> = const { RefCell::new(None) };
}

fn current<T>(read: impl FnOnce(&mut Record) -> T) -> Option<T> {
    CURRENT.with_borrow_mut(|record| record.as_mut().map(read))
}

pub(crate) fn note_loan(storage: &Rc<Storage>) {
    current(|record| record.loans.push(Rc::downgrade(storage)));
}

/// Whether a buffer of at least `bytes` that was borrowed for the present call is still in use.
pub(crate) fn has_loan_of(bytes: usize) -> bool {
    let is_long = |loan: &Weak<Storage>| loan.upgrade().is_some_and(|own| own.bytes >= bytes);
    current(|record| record.loans.iter().any(is_long)).unwrap_or(false)
}

/// Notes that the work of `array` can warn, and returns the present call's [`Origin`]. Returns None
/// outside a call.
pub(crate) fn origin_for(array: &Array) -> Option<Rc<Origin>> {
    current(|record| {
        record.nodes.push(Rc::downgrade(&array.0));
        record.origin.get_or_insert_default().clone()
    })
}

/// A call in progress. Calls nest, since a finalizer that runs in one may make another.
#[must_use]
pub struct Call(Option<Record>);

impl Call {
    pub fn begin() -> Call {
        Call(CURRENT.replace(Some(Record::default())))
    }

    /// Ends the call. `policy` is only called if a warning could depend on its answer.
    pub fn end(self, policy: impl FnOnce() -> Policy) -> Result<()> {
        let Record { loans, origin, nodes, .. } = CURRENT.replace(self.0).unwrap_or_default();
        let decided = origin.map_or(Ok(()), |origin| apply_policy(&origin, &nodes, policy));
        loans.iter().filter_map(Weak::upgrade).try_for_each(|storage| storage.end_loan())?;
        decided?;
        crate::shared::finish_live_reads()
    }
}

fn apply_policy(
    origin: &Rc<Origin>,
    nodes: &[Weak<Node>],
    policy: impl FnOnce() -> Policy,
) -> Result<()> {
    let is_own = |suspect: &Suspect| Rc::ptr_eq(&suspect.origin, origin);
    let results = || nodes.iter().rev().filter_map(Weak::upgrade).map(Array);
    let found = warnings::take_found();
    let (own, others) = (found.iter().filter(|s| is_own(s)).count(), !found.iter().all(is_own));
    warnings::found(found);
    // The origin is held by this function, by the warnings just counted, and by unfinished work.
    let unfinished = Rc::strong_count(origin) > 1 + own;
    let may_hold_others = others && results().next().is_some();
    if !unfinished && !may_hold_others {
        return Ok(());
    }
    match policy() {
        Policy::Later(name) => {
            origin.name.get_or_init(|| name);
            return Ok(());
        }
        Policy::Mute => origin.silent.set(u32::MAX),
        Policy::Now => {
            results().try_for_each(|array| array.stored().map(drop))?;
            mxnd_cuda::Gpu::all_open().into_iter().try_for_each(mxnd_cuda::Gpu::wait)?;
        }
    }
    // The policy is for this call only. Earlier calls' warnings wait until this call's result is
    // read.
    let Some(result) = results().find_map(|array| array.if_stored()) else { return Ok(()) };
    let (own, others): (Vec<_>, Vec<_>) = warnings::take_found().into_iter().partition(is_own);
    warnings::found(own);
    result.storage.unreported.borrow_mut().extend(others);
    Ok(())
}

/// Takes the warnings that finished work has raised. Each kind of warning is given only once for
/// each call, however often that call's work is done.
pub fn take_warnings() -> Vec<Warning> {
    let mut all = Vec::new();
    for Suspect { origin, flag } in warnings::take_found() {
        if origin.silent.replace(origin.silent.get() | flag) & flag == 0 {
            all.push(Warning { flag, call: origin.name.get().cloned() });
        }
    }
    let flags = warnings::take_flags();
    let untagged = (0..mxnd_tensor::flag::TAGS.start).map(|bit| flags & 1 << bit);
    all.extend(untagged.filter(|&flag| flag != 0).map(|flag| Warning { flag, call: None }));
    all
}
