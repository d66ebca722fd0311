//! The variables and fields outside a compiled function that its plan depends on.

use std::ffi::c_int;

use extendr_api::prelude::*;
use mxnd_runtime::Handle;
use mxnd_tensor::Result;

use super::held::{Held, is_identical};
use crate::sexp::{self, Attr, SEXP, Unowned, raw};
use crate::trace;

#[allow(improper_ctypes, reason = "a SEXP is only ever an opaque pointer")]
unsafe extern "C" {
    fn R_existsVarInFrame(env: SEXP, symbol: SEXP) -> c_int;
}

struct Binding {
    env: Unowned,
    symbol: Unowned,
    /// None if the environment must have no such variable, since that would hide one further up.
    value: Option<Unowned>,
}

pub struct Outside {
    bindings: Vec<Binding>,
    /// Environments that the function can reach as values, and how many variables each had.
    sizes: Vec<(Unowned, usize)>,
    /// The NDArrays among the values, and their versions, which `out =` changes.
    handles: Vec<(Handle, u64)>,
}

/// Whether a variable has the same object as before. A single plain value only has to be equal.
fn is_unchanged(now: &Robj, before: &Robj) -> bool {
    let is_single = |x: &Robj| x.is_vector_atomic() && x.len() == 1 && !Attr::Class.is_on(x);
    raw(now) == raw(before) || (is_single(now) && is_single(before) && is_identical(now, before))
}

impl Outside {
    /// `found` is the result of `outside_values()` in R. The arrays in `states` are allowed to
    /// change, since they are arguments of the plan.
    pub fn new(found: &Robj, states: &[Handle], held: &mut Held) -> Result<Outside> {
        let parts: Vec<_> = sexp::elements(&held.keep(found)).collect();
        let binding = |own: Unowned| {
            let mut parts = sexp::elements(&own);
            let [env, symbol] =
                [(); 2].map(|()| parts.next().expect("an environment and a symbol"));
            Binding { env, symbol, value: parts.next() }
        };
        let sizes =
            sexp::elements(&parts[1]).map(|env| (env.len(), env)).map(|(len, env)| (env, len));
        let mut handles = Vec::new();
        for handle in super::writes::handles_in(&parts[2])? {
            if handle.in_place()?.is_live() {
                return Err(trace::escape("shared"));
            }
            if !states.iter().any(|own| own.overlaps(&handle)) {
                handles.push((handle.clone(), handle.version()));
            }
        }
        Ok(Outside {
            bindings: sexp::elements(&parts[0]).map(binding).collect(),
            sizes: sizes.collect(),
            handles,
        })
    }

    pub fn handles(&self) -> impl Iterator<Item = &Handle> {
        self.handles.iter().map(|own| &own.0)
    }

    pub fn is_unchanged(&self) -> bool {
        // SAFETY: the signature protects each object, and a value is compared before the next allocation.
        let holds = |Binding { env, symbol, value }: &Binding| unsafe {
            (R_existsVarInFrame(raw(env), raw(symbol)) != 0) == value.is_some()
                && value.iter().all(|old| {
                    is_unchanged(&Unowned::new(sexp::Rf_eval(raw(symbol), raw(env))), old)
                })
        };
        let mut all_hold = self.bindings.is_empty();
        if !all_hold {
            // SAFETY: the closure owns nothing. An active binding may fail, and then counts as changed.
            unsafe { sexp::without_jumps(&mut || all_hold = self.bindings.iter().all(holds)) };
        }
        all_hold
            && self.sizes.iter().all(|(env, len)| env.len() == *len)
            && self.handles.iter().all(|(handle, version)| handle.version() == *version)
    }
}
