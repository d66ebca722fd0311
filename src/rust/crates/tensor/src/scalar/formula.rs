//! Formulas in the arguments and the result of an op, in which the table writes derivatives.

use std::sync::{Arc, LazyLock};

use crate::Op;

#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Argument(usize),
    Result,
    /// A constant, which takes the float type of the op.
    Number(f64),
    /// An op on other formulas. Clones share the `Arc`, so a part that is used twice can be
    /// recognised.
    Apply(Op, Arc<[Formula]>),
}

pub(super) const A: Formula = Formula::Argument(0);
pub(super) const B: Formula = Formula::Argument(1);
pub(super) const C: Formula = Formula::Argument(2);
pub(super) const Y: Formula = Formula::Result;

impl Formula {
    pub(super) fn map(&self, op: Op) -> Formula {
        Formula::Apply(op, [self.clone()].into())
    }

    pub(super) fn with(&self, op: Op, other: impl Into<Formula>) -> Formula {
        Formula::Apply(op, [self.clone(), other.into()].into())
    }

    pub(super) fn square(&self) -> Formula {
        self * self
    }

    /// 1 where [`Op::WhereTrue`] or [`Op::WhereFalse`] lets a value through for this logical, and else 0.
    pub(super) fn mask(&self, op: Op) -> Formula {
        Formula::Number(1.0).with(op, self)
    }

    /// `yes` where this logical is true, and `no` where it is false.
    pub(super) fn choose(&self, yes: impl Into<Formula>, no: impl Into<Formula>) -> Formula {
        Formula::Apply(Op::Select, [yes.into(), no.into(), self.clone()].into())
    }
}

impl Op {
    /// The derivative by argument `k`, or None if the result only changes in steps, or not at all.
    pub fn slope(self, k: usize) -> Option<&'static Formula> {
        static ALL: LazyLock<Vec<Vec<Formula>>> =
            LazyLock::new(|| Op::ALL.iter().map(|op| op.slopes().unwrap_or_default()).collect());
        ALL[self as usize].get(k).filter(|slope| **slope != Formula::Number(0.0))
    }
}

/// Implements `+`, `-`, `*`, `/` and negation for a type, its references and `f64`. The type has `map` and
/// `with` as [`Formula`] does, and `$number` makes one from an `f64`.
#[macro_export]
macro_rules! arithmetic {
    ($own:ty, $number:expr) => {
        impl From<f64> for $own {
            fn from(number: f64) -> $own {
                $number(number)
            }
        }

        impl From<&$own> for $own {
            fn from(value: &$own) -> $own {
                value.clone()
            }
        }

        $crate::arithmetic!(@on $own => $own: Add add, Sub sub, Mul mul, Div div);
        $crate::arithmetic!(@on &$own => $own: Add add, Sub sub, Mul mul, Div div);
    };
    (@on $type:ty => $own:ty: $($op:ident $method:ident),*) => {
        impl ::std::ops::Neg for $type {
            type Output = $own;
            fn neg(self) -> $own {
                self.map($crate::Op::Neg)
            }
        }

        $(
            impl<T: Into<$own>> ::std::ops::$op<T> for $type {
                type Output = $own;
                fn $method(self, other: T) -> $own {
                    self.with($crate::Op::$op, other)
                }
            }

            impl ::std::ops::$op<$type> for f64 {
                type Output = $own;
                fn $method(self, other: $type) -> $own {
                    <$own>::from(self).with($crate::Op::$op, other)
                }
            }
        )*
    };
}

arithmetic!(Formula, Formula::Number);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lane;

    fn value(formula: &Formula, args: [f64; 3], result: f64) -> f64 {
        match formula {
            Formula::Argument(k) => args[*k],
            Formula::Result => result,
            Formula::Number(number) => *number,
            Formula::Apply(op, parts) => {
                let part = |k: usize| parts.get(k).map_or(0.0, |own| value(own, args, result));
                op.evaluate([0, 1, 2].map(part)).expect("an op on doubles").0
            }
        }
    }

    #[test]
    fn every_op_from_floats_to_floats_declares_its_slopes() {
        let is_float = |lane: Lane| matches!(lane, Lane::F32 | Lane::F64);
        for op in Op::ALL {
            let rows = [Lane::F32, Lane::F64].into_iter().filter_map(|lane| op.row(lane));
            for row in rows.filter(|row| is_float(row.result)) {
                assert_eq!(op.slopes().map(|all| all.len()), Some(row.args.len()), "{op:?}");
            }
        }
    }

    #[test]
    fn slopes_match_finite_differences() {
        // These are skipped because their arguments depend on each other, because a draw is not a
        // smooth function of its arguments, or because an imposed gradient is not a derivative.
        let apart = [Op::NormalQuantile, Op::GammaDraw, Op::CheckPow, Op::Impose];
        // Arguments and steps are multiples of this, so that they are exact in float32 too.
        let unit = 2f64.powi(-20);
        let mut rng = fastrand::Rng::with_seed(1);
        for &op in Op::ALL.iter().filter(|op| !apart.contains(op)) {
            let Some(row) = op.row(Lane::F64).filter(|row| row.result == Lane::F64) else {
                continue;
            };
            let at = |args: [f64; 3]| op.evaluate(args).expect("a row").0;
            for _ in 0..200 {
                let mut args =
                    [0; 3].map(|_| ((rng.f64() * 5.0 - 2.5).exp() / unit).round() * unit);
                args[0] *= if rng.bool() { 1.0 } else { -1.0 };
                match op {
                    Op::Deviance => args = [args[0].abs(), args[1], args[0].abs() - args[1]],
                    Op::Select => args[2] = f64::from(rng.bool()),
                    Op::WhereTrue | Op::WhereFalse => args[1] = f64::from(rng.bool()),
                    _ => {}
                }
                let slope = |k| op.slope(k).map_or(0.0, |own| value(own, args, at(args)));
                for k in (0..row.args.len()).filter(|&k| op.slope(k).is_some()) {
                    // The third argument of the deviance moves with the other two.
                    let tied = if op == Op::Deviance { [1.0, -1.0, f64::NAN][k] } else { 0.0 };
                    let moved = |step: f64| {
                        let mut args = args;
                        args[k] += step;
                        args[2] += tied * step;
                        at(args)
                    };
                    let [coarse, fine] =
                        [8.0 * unit, unit].map(|h| (moved(h) - moved(-h)) / (2.0 * h));
                    let got = slope(k) + if tied == 0.0 { 0.0 } else { tied * slope(2) };
                    let allowed = 1e-6 * (1.0 + fine.abs() + at(args).abs());
                    if tied.is_finite() && (coarse - fine).abs() < allowed {
                        assert!((got - fine).abs() < allowed, "{op:?} by {k} at {args:?}: {got}");
                    }
                }
            }
        }
    }
}
