//! The arrays that a compiled function writes, through `out =` or as the state of a layer.

use std::collections::HashSet;

use extendr_api::prelude::*;
use mxnd_runtime::{Array, Handle, effects};
use mxnd_tensor::Result;

use crate::sexp::Unowned;
use crate::{altrep, trace};

pub struct Writes {
    /// The indices, among the numeric arguments, of the NDArrays that are written.
    arguments: Vec<usize>,
    /// The outside arrays that are written. Their values are arguments of the plan too.
    pub states: Vec<Handle>,
}

fn slots<'a>(handles: impl IntoIterator<Item = &'a Handle>) -> HashSet<usize> {
    handles.into_iter().map(Handle::slot_id).collect()
}

/// The handles of the NDArrays in the list `arrays`.
pub fn handles_in(arrays: &Robj) -> Result<Vec<Handle>> {
    crate::sexp::elements(arrays).filter_map(|own| altrep::handle(&own).transpose()).collect()
}

/// The outside arrays that the trace has written. An array made during the trace counts only if it
/// is in `outside`, the arrays that R has seen there: forcing a promise can make one.
pub fn written_outside(outside: &[Handle]) -> Vec<Handle> {
    let (seen, mut all) = (slots(outside), effects::written());
    all.retain(|own| !own.is_of_this_trace() || seen.contains(&own.slot_id()));
    all
}

impl Writes {
    /// `parameters` pairs each numeric argument with the parameter that replaced it in the trace.
    /// The final value of each written array is added to `results`.
    pub fn new(
        parameters: &[[Unowned; 2]],
        states: Vec<Handle>,
        results: &mut Vec<Array>,
    ) -> Result<Writes> {
        let (written, mut arguments) = (slots(&effects::written()), Vec::new());
        for (place, [given, traced]) in parameters.iter().enumerate() {
            let Some(handle) =
                altrep::handle(traced)?.filter(|own| written.contains(&own.slot_id()))
            else {
                continue;
            };
            altrep::handle(given)?.ok_or_else(|| trace::escape("out"))?;
            arguments.push(place);
            results.push(handle.value()?);
        }
        for handle in &states {
            results.push(handle.value()?);
        }
        Ok(Writes { arguments, states })
    }

    /// The handles that a replay on the arguments `found` writes, in the order of the plan's last
    /// results. Returns None if one of them is also read under another name, since the trace took
    /// those for two arrays.
    pub fn targets<'a>(
        &self,
        found: &[(Array, Unowned)],
        outside: impl Iterator<Item = &'a Handle>,
    ) -> Result<Option<Vec<Handle>>> {
        if self.arguments.is_empty() && self.states.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let mut given =
            found.iter().map(|own| altrep::handle(&own.1)).collect::<Result<Vec<_>>>()?;
        let targets = self.arguments.iter().map(|&place| given[place].take());
        let Some(mut targets) = targets.collect::<Option<Vec<_>>>() else { return Ok(None) };
        targets.extend(self.states.iter().cloned());
        let mut seen = slots(outside);
        seen.extend(slots(given.iter().flatten()));
        Ok(targets.iter().all(|own| seen.insert(own.slot_id())).then_some(targets))
    }
}
