//! Short results of long arrays, which must not keep those arrays alive.
//!
//! A short view is copied. A short pending result, such as column sums, is computed soon. It may
//! wait a little, since several of them often share their work.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use mxnd_tensor::{Layout, Order, Result};

use crate::array::Node;
use crate::bounds::Backlog;
use crate::{Array, LoanTerms, call, execute};

/// An array with fewer values than this may be kept alive by any result.
const LEAST_LONG: usize = 1 << 13;
/// A short result of an array with at least this many values is computed at once.
const TOO_LONG: usize = 1 << 22;
/// When this many results are waiting, the older half is computed.
const MOST_WAITING: usize = 16;
/// A plain operand of fewer bytes is copied, so that work on it can wait.
const LEAST_UNCOPIED: usize = 1 << 18;

thread_local! {
    static WAITING: RefCell<VecDeque<Weak<Node>>> = const { RefCell::new(VecDeque::new()) };
}

/// Whether a result of `len` values is too short to be allowed to keep an array of `longest` values
/// alive. A view is free and a copy is not, so a long result must be a smaller share to be copied.
pub(crate) fn is_dwarfed(len: usize, longest: usize) -> bool {
    longest >= LEAST_LONG && longest / if len <= 1 << 17 { 8 } else { 64 } > len
}

/// Computes the short results that are waiting, apart from the newest `spared`.
fn compute_all_but(spared: usize) -> Result<()> {
    let due: Vec<_> = WAITING.with_borrow_mut(|all| all.drain(..all.len() - spared).collect());
    let due: Vec<_> =
        due.iter().filter_map(Weak::upgrade).map(Array).filter(Array::is_pending).collect();
    if due.is_empty() { Ok(()) } else { execute::compute_early(&due) }
}

/// Computes every short result that is waiting, so that none holds memory besides its own.
pub fn compute_short_results() -> Result<()> {
    compute_all_but(0)
}

impl Array {
    /// Prepares this result for returning to R. It must not hold memory that is borrowed for this
    /// call, nor keep a far larger array alive for long.
    pub fn for_r(self) -> Result<Array> {
        // The tape holds its inputs in any case.
        if self.is_traced() {
            self.0.with_base(|base| base.state.named.set(true));
            return Ok(self);
        }
        let (len, longest) = (self.len(), Backlog::of(&self.0).longest);
        let result = if is_dwarfed(len, longest) { self.apart_from_parent(longest)? } else { self };
        // Copying a long borrowed input would take as long as doing the work.
        if result.is_pending() && call::has_loan_of(LEAST_UNCOPIED.max(len)) {
            result.stored()?;
        }
        result.0.with_base(|base| base.state.named.set(true));
        Ok(result)
    }

    fn apart_from_parent(self, longest: usize) -> Result<Array> {
        // A view that was made row-major must keep its exact strides, even along axes of extent 1.
        let by_rows = Layout::dense(self.dims(), &Order::Row.axes(self.dims().len()));
        let order = (by_rows.strides == self.layout().strides).then_some(Order::Row);
        let result = match self.if_stored() {
            Some(own) if own.storage.terms != LoanTerms::default() => return Ok(self),
            Some(_) => return self.copied(self.device(), order),
            None if is_dwarfed(self.len(), self.base().len()) => {
                self.copy_node(self.dtype(), order)
            }
            None => self,
        };
        let base = result.base();
        if longest >= TOO_LONG || base.is_on_file() {
            return base.stored().map(|_| result);
        }
        base.0.state.backlog.update(|backlog| Backlog { longest: base.len(), ..backlog });
        let count = WAITING.with_borrow_mut(|all| {
            all.push_back(Rc::downgrade(&base.0));
            all.len()
        });
        if count >= MOST_WAITING {
            compute_all_but(MOST_WAITING / 2)?;
        }
        Ok(result)
    }
}
