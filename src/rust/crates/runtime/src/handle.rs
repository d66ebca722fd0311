//! Handles: mutable slots that hold arrays. They are the only thing that `out =` can write.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use mxnd_tensor::{DType, Error, Kind, Order, Result, show_dims};

use crate::{Array, Device, HostView, Index, Lending, effects};

struct Slot {
    value: RefCell<Array>,
    writes: Cell<u64>,
    /// The traces for compiling in which the slot was made, and in which it was last written.
    made_in: Option<u64>,
    written_in: Cell<Option<u64>>,
    /// If this is the argument of a gradient, the handle that it stands for.
    origin: RefCell<Option<Handle>>,
}

/// A slot that holds an array, or a slice of such a slot. A write puts a new array in the slot and
/// leaves the old one as it was. So results recorded earlier keep their values, and we never write
/// to a buffer that someone can reach.
#[derive(Clone)]
pub struct Handle {
    slot: Rc<Slot>,
    /// For a slice, the range of the slot's last axis that it covers.
    window: Option<Range<usize>>,
    /// A copy of this handle's part that was lent, so that the borrower's writes do not reach the
    /// whole array. It replaces the part while the slot's version is still the number beside it.
    stand_in: Option<(u64, Array)>,
}

fn last_axis(array: &Array, range: Range<usize>) -> Result<Array> {
    array.sliced(array.dims().len() - 1, range.start, range.len(), 1)
}

impl Handle {
    pub fn new(value: Array) -> Handle {
        let ((writes, written_in, origin), made_in) =
            (Default::default(), effects::present_trace());
        let slot = Rc::new(Slot { value: value.into(), writes, made_in, written_in, origin });
        Handle { slot, window: None, stand_in: None }
    }

    /// An id that this handle shares with its slices, and with no other handle that is alive.
    pub fn slot_id(&self) -> usize {
        Rc::as_ptr(&self.slot).addr()
    }

    /// Whether a write to this handle could change the value of `other`.
    pub fn overlaps(&self, other: &Handle) -> bool {
        let windows = self.window.as_ref().zip(other.window.as_ref());
        self.slot_id() == other.slot_id()
            && windows.is_none_or(|(a, b)| a.start < b.end && b.start < a.end)
    }

    pub fn is_of_this_trace(&self) -> bool {
        self.slot.made_in.is_some_and(|own| Some(own) == effects::present_trace())
    }

    pub fn stand_for(&self, origin: Handle) {
        self.slot.origin.replace(Some(origin));
    }

    pub fn origin(&self) -> Option<Handle> {
        self.slot.origin.borrow().clone()
    }

    /// The value now, which later writes do not change.
    pub fn value(&self) -> Result<Array> {
        self.in_place()?.read_while_lent()
    }

    /// The value, with no protection from a borrower's writes. If it [is live](Array::is_live), no
    /// work may be recorded on it.
    pub fn in_place(&self) -> Result<Array> {
        let whole = self.slot.value.borrow().clone();
        match (self.stand_in(), &self.window) {
            (Some(part), _) => Ok(part.clone()),
            (_, Some(window)) => last_axis(&whole, window.clone()),
            _ => Ok(whole),
        }
    }

    fn stand_in(&self) -> Option<&Array> {
        self.stand_in.as_ref().filter(|(version, _)| *version == self.version()).map(|own| &own.1)
    }

    /// A counter that changes whenever the value, or its place in memory, may have changed.
    pub fn version(&self) -> u64 {
        self.slot.writes.get()
    }

    /// A handle on a range of the last axis. A write through either handle is seen by the other.
    pub fn slice(&self, range: Range<usize>) -> Result<Handle> {
        let part = last_axis(&self.in_place()?, range.clone())?;
        let start = self.window.as_ref().map_or(0, |window| window.start);
        Ok(Handle {
            slot: self.slot.clone(),
            window: Some(start + range.start..start + range.end),
            stand_in: self.stand_in().map(|_| (self.version(), part)),
        })
    }

    fn is_sole_reader(&self, device: Device) -> bool {
        self.window.is_none() && self.slot.value.borrow().is_sole_reader(device)
    }

    /// The values' own memory, if it holds `dtype` on the host and only this handle can reach it.
    /// The caller may write to that memory, provided that it replaces the handle before its next
    /// use.
    pub fn sole_view(&self, dtype: DType) -> Option<HostView> {
        let sole = Rc::strong_count(&self.slot) == 1 && self.is_sole_reader(Device::Cpu);
        sole.then(|| self.slot.value.borrow().host_view_in_place(dtype))?
    }

    /// Lends the values on `device` to a library that may write to them. They are first copied if
    /// another array reads them, so that a write changes this handle's value and nothing else.
    pub fn lend(&mut self, device: Device) -> Result<Lending> {
        let value = self.in_place()?;
        value.note_read();
        let stored = value.stored()?;
        let forwards = stored.layout.strides.iter().all(|&stride| stride >= 0);
        let here = stored.storage.first_device() == device;
        if stored.storage.terms.live || (stored.storage.borrowers.get() > 0 && !here) {
            // The handle must stay on the memory that it already shares, so it does not adopt a
            // copy.
            let usable = forwards && here && !stored.storage.terms.read_only;
            return if usable { value } else { self.value()?.copied(device, None)? }.lend();
        }
        if value.is_live() && (self.window.is_none() || self.stand_in().is_some()) {
            return value.lend();
        }
        let is_part = self.window.is_some() || stored.storage.terms.read_only;
        drop((value, stored));
        let own = match self.is_sole_reader(device) {
            true => self.in_place()?,
            false => self.value()?.copied(device, None)?,
        };
        let lending = own.lend()?;
        self.slot.writes.set(self.version() + 1);
        match is_part {
            true => self.stand_in = Some((self.version(), own)),
            false => _ = self.slot.value.replace(own),
        }
        Ok(lending)
    }

    /// Gives each handle its new value, in the handle's own dtype and placement. The string names
    /// the argument in an error. If any value is refused, all the handles keep their old ones.
    pub fn assign(writes: &[(Handle, Array, &'static str)]) -> Result<()> {
        let fitted = writes.iter().map(|(handle, value, arg)| handle.fitted(value, arg));
        for ((handle, ..), value) in writes.iter().zip(fitted.collect::<Result<Vec<_>>>()?) {
            handle.show(value)?;
        }
        Ok(())
    }

    /// Like [`Handle::assign`], for a result of a replay. That needs no copy, since nothing else
    /// holds it.
    pub fn assign_result(&self, value: Array) -> Result<()> {
        let old = self.in_place()?;
        let fits = (value.dtype(), value.placement()) == (old.dtype(), old.placement())
            && value.is_laid_out(Order::Column)
            && !self.slot.value.borrow().terms().read_only;
        self.show(if fits { value } else { self.fitted(&value, "out")? })
    }

    fn fitted(&self, value: &Array, arg: &'static str) -> Result<Array> {
        let old = self.value()?;
        if self.slot.value.borrow().terms().read_only {
            let problem = "is read-only. `mx.nd.copyto()` gives a copy that is not.";
            return Err(Error::about(Kind::Argument, arg, problem));
        }
        if old.dims() != value.dims() {
            let (has, needs) = (show_dims(old.dims()), show_dims(value.dims()));
            let problem = format!("has dims {has}, but the result has {needs}.");
            return Err(Error::about(Kind::Shape, arg, problem));
        }
        old.placement().join(value.placement())?;
        value.converted(old.dtype(), old.placement(), arg)
    }

    fn show(&self, mut new: Array) -> Result<()> {
        if let Some(window) = &self.window {
            let whole = self.slot.value.borrow().clone().read_while_lent()?;
            let mut indices: Vec<_> =
                whole.dims().iter().map(|&extent| Index::all(extent)).collect();
            indices[whole.dims().len() - 1] =
                Index::Range { start: window.start, count: window.len(), step: 1 };
            new = whole.put(&indices, &new, whole.dtype())?;
        }
        self.replace(new);
        Ok(())
    }

    /// Puts `new` in the slot, in a way that a trace for compiling can undo.
    pub(crate) fn replace(&self, new: Array) {
        let (old, trace) = (self.restore(new), effects::present_trace());
        if self.slot.written_in.replace(trace) != trace && trace.is_some() && !old.is_empty() {
            effects::note(Handle { slot: self.slot.clone(), window: None, stand_in: None }, old);
        }
    }

    /// Puts `value` in the slot, and gives what was there.
    pub(crate) fn restore(&self, value: Array) -> Array {
        self.slot.writes.set(self.version() + 1);
        self.slot.value.replace(value)
    }
}
