//! Taking the special cases out of a compiled plan.
//!
//! A formula such as that of `dnorm()` chooses, for each element, between its usual value and
//! special values for a parameter that is 0, infinite or invalid. If the parameter is a single
//! number that was ordinary in the trace, the plan computes only the usual value. Each replay
//! checks once that the parameter is still ordinary.

use foldhash::HashMap;
use mxnd_graph::Primitive;
use mxnd_tensor::{DType, Op, Result};

use crate::Array;
use crate::tape::Step;

/// For fewer elements than this, choosing for each takes no longer than a check does.
const LEAST_LEN: usize = 256;

/// The single logicals whose values a plan assumes, by their ids, each with the assumed value.
#[derive(Default)]
pub(crate) struct Assumptions(HashMap<usize, (Array, bool)>);

impl Assumptions {
    pub fn new(steps: &[&Step]) -> Result<Assumptions> {
        let makers: HashMap<usize, &Step> =
            steps.iter().map(|&step| (step.output.id(), step)).collect();
        let mut all = HashMap::default();
        for Step { output, primitive, inputs, .. } in steps {
            let (Primitive::Map(Op::Select), [_, no, test]) = (primitive, &inputs[..]) else {
                continue;
            };
            let Some(maker) = makers.get(&test.id()) else { continue };
            let usual = match maker.primitive {
                _ if test.len() > 1 || output.len() < LEAST_LEN || all.contains_key(&test.id()) => {
                    continue;
                }
                Primitive::Map(Op::Eq) if maker.inputs[0].dtype().is_float() => false,
                _ if no.as_number().is_some_and(f64::is_nan) => true,
                _ => continue,
            };
            if test.read(DType::F64, |value: &[f64]| Ok(value[0] == f64::from(usual)))? {
                all.insert(test.id(), (test.clone(), usual));
            }
        }
        Ok(Assumptions(all))
    }

    /// Each logical with the value that a replay must find.
    pub fn checks(&self) -> Vec<(Array, f64)> {
        let mut all: Vec<_> =
            self.0.values().map(|(test, usual)| (test.clone(), f64::from(*usual))).collect();
        all.sort_by_key(|check| check.0.step());
        all
    }

    /// The index of the input that `step` returns unchanged under these assumptions, if there is
    /// one.
    pub fn chosen(&self, step: &Step) -> Option<usize> {
        let value = |k: usize| Some(self.0.get(&step.inputs[k].id())?.1);
        match step.primitive {
            Primitive::Map(Op::Select) => value(2).map(|value| usize::from(!value)),
            Primitive::Map(Op::WhereTrue) => value(1)?.then_some(0),
            Primitive::Map(Op::WhereFalse) => (!value(1)?).then_some(0),
            _ => None,
        }
    }
}
