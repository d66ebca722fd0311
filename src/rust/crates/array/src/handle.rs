//! The one thing that can be written: which value a handle, and the slices cut from it, show.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use mxnd_tensor::{Error, Kind, Result, show_dims};

use crate::{Array, Index};

struct Slot {
    value: RefCell<Array>,
    writes: Cell<u64>,
}

/// A write puts a new array in the slot and leaves the old one as it was. So results recorded
/// earlier keep their values, and no buffer that someone can reach is ever written.
#[derive(Clone)]
pub struct Handle {
    slot: Rc<Slot>,
    /// The part of the slot's last axis that this handle shows.
    window: Option<Range<usize>>,
}

fn last_axis(array: &Array, range: Range<usize>) -> Result<Array> {
    array.sliced(array.dims().len() - 1, range.start, range.len(), 1)
}

impl Handle {
    pub fn new(value: Array) -> Handle {
        Handle { slot: Rc::new(Slot { value: value.into(), writes: 0.into() }), window: None }
    }

    /// The value now, which later writes do not change.
    pub fn value(&self) -> Result<Array> {
        let whole = self.slot.value.borrow().clone();
        match &self.window {
            Some(window) => last_axis(&whole, window.clone()),
            None => Ok(whole),
        }
    }

    /// Changes whenever the value may have.
    pub fn version(&self) -> u64 {
        self.slot.writes.get()
    }

    /// A handle on a range of the last axis, which shares writes with this one both ways.
    pub fn slice(&self, range: Range<usize>) -> Result<Handle> {
        last_axis(&self.value()?, range.clone())?;
        let start = self.window.as_ref().map_or(0, |window| window.start);
        Ok(Handle { slot: self.slot.clone(), window: Some(start + range.start..start + range.end) })
    }

    /// Gives each handle its new value, in the handle's own dtype and placement. If any is refused,
    /// all keep their old ones.
    pub fn assign(handles: &[Handle], values: &[Array]) -> Result<()> {
        let fitted = handles.iter().zip(values).map(|(handle, value)| handle.fitted(value));
        for (handle, value) in handles.iter().zip(fitted.collect::<Result<Vec<_>>>()?) {
            handle.show(value)?;
        }
        Ok(())
    }

    fn fitted(&self, value: &Array) -> Result<Array> {
        let old = self.value()?;
        if old.terms().read_only {
            let problem = "is read-only. `mx.nd.copyto()` gives a copy that is not.";
            return Err(Error::about(Kind::Argument, "out", problem));
        }
        if old.dims() != value.dims() {
            let (has, needs) = (show_dims(old.dims()), show_dims(value.dims()));
            let problem = format!("has dims {has}, but the result has {needs}.");
            return Err(Error::about(Kind::Shape, "out", problem));
        }
        old.placement().join(value.placement())?;
        value.converted(old.dtype(), old.placement(), "out")
    }

    fn show(&self, mut new: Array) -> Result<()> {
        if let Some(window) = &self.window {
            let whole = self.slot.value.borrow().clone();
            let mut indices: Vec<_> =
                whole.dims().iter().map(|&extent| Index::all(extent)).collect();
            indices[whole.dims().len() - 1] =
                Index::Range { start: window.start, count: window.len(), step: 1 };
            new = whole.put(&indices, &new, whole.dtype())?;
        }
        self.slot.value.replace(new);
        self.slot.writes.set(self.version() + 1);
        Ok(())
    }
}
