//! An op on single numbers, so that a formula can work out its constants while it is recorded.

use super::declare::Portable;
use super::{Element, Op, Real, ScalarFn, Visitor};
use crate::Lane;

struct Evaluate([f64; 3]);

/// Converts `value` to a row's float or logical argument. Any other `T` is unused, and gets its
/// default.
fn argument<T: Element>(value: f64) -> T {
    let (mut argument, logical) =
        (T::default(), if value.is_nan() { i32::MIN } else { value as i32 });
    let any: &mut dyn std::any::Any = &mut argument;
    if let Some(double) = any.downcast_mut() {
        *double = value;
    } else if let Some(single) = any.downcast_mut() {
        *single = value as f32;
    } else if let Some(integer) = any.downcast_mut() {
        *integer = logical;
    }
    argument
}

impl Visitor for Evaluate {
    type Output = Option<(f64, u32)>;

    fn visit<F: ScalarFn>(self) -> Self::Output {
        // Returning here keeps the rows that are not float64 from being compiled once more.
        if const { !matches!(F::A::LANE, Lane::F64) } {
            return None;
        }
        let [a, b, c] = self.0;
        let (value, flags) = F::call::<Portable>(argument(a), argument(b), argument(c));
        let any: &dyn std::any::Any = &value;
        let logical = |&own: &i32| if own == i32::MIN { f64::NA } else { own.into() };
        Some((any.downcast_ref().copied().or(any.downcast_ref().map(logical))?, flags))
    }
}

impl Op {
    /// The value and flags of the float64 row, if there is one and it gives a float64 or a logical.
    /// Logicals are 0, 1 or NA, and arguments that the row lacks are ignored.
    pub fn evaluate(self, args: [f64; 3]) -> Option<(f64, u32)> {
        self.visit(Lane::F64, Evaluate(args)).flatten()
    }
}
