//! The float64 values and logicals that distributions are written in.
//!
//! Parameters are usually single numbers. Work on those is done while the formula is recorded, so
//! a normalising constant is found once, and a special case that they rule out adds no nodes.

use std::ops::{BitAnd, BitOr};

use mxnd_runtime::Array;
use mxnd_tensor::{DType, Op, Result};

use crate::Term;

#[derive(Clone)]
pub enum Value {
    Known(f64),
    Recorded(Term),
}

/// A logical that is either known on the host or recorded. A known comparison is false where a
/// recorded one would be NA.
#[derive(Clone)]
pub enum Test {
    Known(bool),
    Recorded(Term),
}

fn record(op: Op, dtype: DType, args: &[&Value]) -> Term {
    let apply = || match args {
        [a] => Array::apply(op, dtype, &[&a.array()?]),
        [a, b] => Array::apply(op, dtype, &[&a.array()?, &b.array()?]),
        [a, b, c] => Array::apply(op, dtype, &[&a.array()?, &b.array()?, &c.array()?]),
        _ => unreachable!("an op has up to three arguments"),
    };
    apply().into()
}

/// The value of `op`, if its arguments are all known.
fn evaluate(op: Op, args: &[&Value]) -> Option<f64> {
    let mut numbers = [0.0; 3];
    for (number, arg) in numbers.iter_mut().zip(args) {
        *number = arg.known()?;
    }
    Some(op.evaluate(numbers)?.0)
}

impl Value {
    pub fn apply(op: Op, args: &[&Value]) -> Value {
        evaluate(op, args)
            .map_or_else(|| Value::Recorded(record(op, DType::F64, args)), Value::Known)
    }

    pub fn known(&self) -> Option<f64> {
        match self {
            Value::Known(number) => Some(*number),
            Value::Recorded(_) => None,
        }
    }

    pub fn array(&self) -> Result<Array> {
        match self {
            Value::Known(number) => Ok(Array::number(*number, DType::F64)),
            Value::Recorded(term) => term.get(),
        }
    }

    pub fn map(&self, op: Op) -> Value {
        Value::apply(op, &[self])
    }

    pub fn with(&self, op: Op, other: impl Into<Value>) -> Value {
        let other = other.into();
        match (op, self.known(), other.known()) {
            (Op::Add | Op::Sub, _, Some(0.0)) | (Op::Mul | Op::Div, _, Some(1.0)) => self.clone(),
            (Op::Add, Some(0.0), _) | (Op::Mul, Some(1.0), _) => other,
            _ => Value::apply(op, &[self, &other]),
        }
    }

    pub fn abs(&self) -> Value {
        match self.carries_gradient() {
            true => self.lt(0.0).choose(-self, self),
            false => self.map(Op::Abs),
        }
    }

    /// The lesser and the greater of two values.
    pub fn sorted(&self, other: impl Into<Value>) -> [Value; 2] {
        let other = other.into();
        match self.carries_gradient() || other.carries_gradient() {
            true => [self.lt(&other).choose(self, &other), self.lt(&other).choose(&other, self)],
            false => [Op::Min, Op::Max].map(|op| self.with(op, &other)),
        }
    }

    /// Whether a gradient flows through this value. A formula may have a kink where the function
    /// that it computes is smooth, and starting values such as 0 and 1 tend to lie on it. So under
    /// a gradient, [`Value::abs`] and [`Value::sorted`] take the side where `self < other` is false
    /// at the kink, and some formulas switch to another form there.
    pub fn carries_gradient(&self) -> bool {
        matches!(self, Value::Recorded(term) if term.get().is_ok_and(|own| own.carries_gradient()))
    }

    pub fn exp(&self) -> Value {
        self.map(Op::Exp)
    }

    pub fn expm1(&self) -> Value {
        self.map(Op::Expm1)
    }

    pub fn log(&self) -> Value {
        self.map(Op::Log)
    }

    pub fn log1p(&self) -> Value {
        self.map(Op::Log1p)
    }

    /// `log(1 - exp(self))`, by whichever form keeps its digits.
    pub fn log1m_exp(&self) -> Value {
        self.gt(-std::f64::consts::LN_2).choose((-self.expm1()).log(), (-self.exp()).log1p())
    }

    /// `other` where this is NA or NaN.
    pub fn or(&self, other: impl Into<Value>) -> Value {
        self.with(Op::Coalesce, other)
    }

    /// `other` where `test` holds.
    pub fn except(self, test: Test, other: impl Into<Value>) -> Value {
        test.choose(other, self)
    }

    /// NaN where `test` fails.
    pub fn given(self, test: Test) -> Value {
        test.choose(self, f64::NAN)
    }

    /// Applies `op`, which is [`Op::Count`] or [`Op::RoundedCount`]. A fractional value raises a
    /// warning where `warns` holds.
    pub fn whole(&self, op: Op, warns: &Test) -> Value {
        let is_silent = matches!(warns, Test::Known(false));
        let known = self.known().and_then(|x| op.evaluate([x, f64::from(!is_silent), 0.0]));
        if let Some((number, 0)) = known {
            return Value::Known(number);
        }
        let apply = if is_silent { Array::apply_exact } else { Array::apply };
        Value::Recorded(warns.term().then(|warns| apply(op, DType::F64, &[&self.array()?, warns])))
    }

    fn compare(&self, op: Op, other: &Value) -> Test {
        match evaluate(op, &[self, other]) {
            Some(logical) => Test::Known(logical == 1.0),
            None => Test::Recorded(record(op, DType::Bool, &[self, other])),
        }
    }

    pub fn is(&self, other: impl Into<Value>) -> Test {
        self.compare(Op::Eq, &other.into())
    }

    pub fn lt(&self, other: impl Into<Value>) -> Test {
        self.compare(Op::Lt, &other.into())
    }

    pub fn le(&self, other: impl Into<Value>) -> Test {
        self.compare(Op::Le, &other.into())
    }

    pub fn gt(&self, other: impl Into<Value>) -> Test {
        other.into().compare(Op::Lt, self)
    }

    pub fn ge(&self, other: impl Into<Value>) -> Test {
        other.into().compare(Op::Le, self)
    }
}

impl Test {
    fn term(&self) -> Term {
        match self {
            Test::Known(holds) => Term::number(f64::from(*holds), DType::Bool),
            Test::Recorded(term) => term.clone(),
        }
    }

    pub fn choose(&self, yes: impl Into<Value>, no: impl Into<Value>) -> Value {
        self.branch(|| yes.into(), || no.into())
    }

    /// Like [`Test::choose`], but a side that a known test rules out is not even recorded.
    pub fn branch(&self, yes: impl FnOnce() -> Value, no: impl FnOnce() -> Value) -> Value {
        match self {
            Test::Known(true) => yes(),
            Test::Known(false) => no(),
            Test::Recorded(test) => {
                Value::Recorded(test.choose(Term::from(yes().array()), Term::from(no().array())))
            }
        }
    }

    /// Applies `And` or `Or`. A side that is known to equal `decisive` decides the result alone.
    fn join(self, op: Op, decisive: bool, other: Test) -> Test {
        match (self, other) {
            (Test::Known(own), other) | (other, Test::Known(own)) => {
                if own == decisive {
                    Test::Known(own)
                } else {
                    other
                }
            }
            (Test::Recorded(a), Test::Recorded(b)) => Test::Recorded(a.is(op, b)),
        }
    }
}

impl BitAnd for Test {
    type Output = Test;
    fn bitand(self, other: Test) -> Test {
        self.join(Op::And, false, other)
    }
}

impl BitOr for Test {
    type Output = Test;
    fn bitor(self, other: Test) -> Test {
        self.join(Op::Or, true, other)
    }
}

mxnd_tensor::arithmetic!(Value, Value::Known);
