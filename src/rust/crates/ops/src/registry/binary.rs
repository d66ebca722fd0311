//! Functions of two or more arrays, value by value.

use mxnd_tensor::Op::*;
use mxnd_tensor::{Op, Result, show_dims};

use super::Call;
use super::call::{dims_of, wrong_dims};
use super::unary::counted;
use crate::Term;

/// Applies `formula` to the operator's first two arguments, which must broadcast together.
fn both(call: &Call, real: bool, formula: impl FnOnce(&Term, &Term) -> Term) -> Result<Term> {
    let names = [call.formals[0].name, call.formals[1].name];
    call.label(0..call.broadcast(&names)?.len());
    let (sides, _) =
        Call::computing(&[&call.operands(names[0])?[0], &call.operands(names[1])?[0]], real)?;
    Ok(formula(&sides[0], &sides[1]))
}

fn op(call: &Call, op: Op) -> Result<Term> {
    both(call, matches!(op, Div | Power | Hypot), |a, b| a.with(op, b))
}

/// Applies `operation` to arrays that must have equal dims, unless one is a plain number.
fn strict(call: &Call, operation: Op) -> Result<Term> {
    if [call.operands("lhs")?, call.operands("rhs")?].iter().all(|side| side[0].number.is_none()) {
        call.expect_dims("rhs", call.dims("lhs")?)?;
    }
    op(call, operation)
}

fn test(call: &Call, formula: impl FnOnce(&Term, &Term) -> Term) -> Result<Term> {
    both(call, false, |a, b| counted(&formula(a, b), a))
}

/// Whether `x` is not zero. As in C, NaN counts as true.
pub(super) fn truth(x: &Term) -> Term {
    x.is(Ne, 0.0).or(1.0)
}

fn add_all(call: &Call) -> Result<Term> {
    let all: Vec<_> = call.operands("args")?.iter().collect();
    let dims = dims_of(all[0]);
    if let Some(odd) = all.iter().position(|operand| dims_of(operand) != dims) {
        let wanted = format!("that is array {}, and the first has {}", odd + 1, show_dims(dims));
        return Err(wrong_dims("args", dims_of(all[odd]), &wanted));
    }
    let (terms, _) = Call::computing(&all, false)?;
    Ok(terms[1..].iter().fold(terms[0].clone(), |sum, term| sum + term))
}

const PAIR: &str = "&lhs, &rhs";
const SCALAR: &str = "&data, &scalar";

operators! {
    name: "binary",
    title: "MXNet's functions of two arrays",
    about: "These work value by value, and are fused like R's operators. All but `mx.nd.elemwise.*` \
        and `mx.nd.add.n` broadcast: dims are aligned from the first, and extents of 1 repeat. \
        Vectors are not recycled.\n\n\
        Comparisons and logic give 0 or 1 in the type of their inputs, never `NA`. `NaN` and `NA` \
        are unequal to everything and count as true.",
    parameters: "lhs,rhs NDArrays or plain R values.
        args A list of arrays with the same dims, or `c(x, y, ...)` of them.",
    returns: "An [MXNDArray] in the common type of the inputs. Logicals count as float32. Integers \
        become float64 in a quotient, a power or a hypotenuse.",
    setup: "m <- mx.nd.array(matrix(0:5, 2))\nv <- c(1, 2)",
    {
        /// `+` on equal dims.
        "elemwise.add" | "internal.plus" (PAIR) "m, m" => |c| strict(c, Add);
        /// `-` on equal dims.
        "elemwise.sub" | "internal.minus" (PAIR) "m, m" => |c| strict(c, Sub);
        /// `*` on equal dims.
        "elemwise.mul" | "internal.mul" (PAIR) "m, m" => |c| strict(c, Mul);
        /// `/` on equal dims.
        "elemwise.div" | "internal.div" (PAIR) "m, m + 1" => |c| strict(c, Div);
        /// The sum of any number of arrays.
        "add.n" | "ElementWiseSum" ("&&args") "list(m, m, m)" => add_all;
        /// `+`.
        "broadcast.add" | "broadcast.plus" (PAIR) "m, v" => |c| op(c, Add);
        /// `-`.
        "broadcast.sub" | "broadcast.minus" (PAIR) "m, v" => |c| op(c, Sub);
        /// `*`.
        "broadcast.mul" (PAIR) "m, v" => |c| op(c, Mul);
        /// `/`.
        "broadcast.div" (PAIR) "m, v" => |c| op(c, Div);
        /// `%%`, but 0 where `rhs` is 0.
        "broadcast.mod" (PAIR) "m, v" => |c| both(c, false, |a, b| truth(b).choose(a.with(Mod, b), 0.0));
        /// `^`.
        "broadcast.power" (PAIR) "m, v" => |c| op(c, Power);
        /// `sqrt(lhs^2 + rhs^2)`, without overflow.
        "broadcast.hypot" (PAIR) "m, v" => |c| op(c, Hypot);
        /// R's `pmax`.
        "broadcast.maximum" | "maximum" (PAIR) "m, v" => |c| op(c, Max);
        /// R's `pmin`.
        "broadcast.minimum" | "minimum" (PAIR) "m, v" => |c| op(c, Min);
        /// `==`.
        "broadcast.equal" (PAIR) "m, v" => |c| test(c, |a, b| a.is(Eq, b));
        /// `!=`.
        "broadcast.not.equal" (PAIR) "m, v" => |c| test(c, |a, b| a.is(Ne, b).or(1.0));
        /// `>`.
        "broadcast.greater" (PAIR) "m, v" => |c| test(c, |a, b| b.is(Lt, a));
        /// `>=`.
        "broadcast.greater.equal" (PAIR) "m, v" => |c| test(c, |a, b| b.is(Le, a));
        /// `<`.
        "broadcast.lesser" (PAIR) "m, v" => |c| test(c, |a, b| a.is(Lt, b));
        /// `<=`.
        "broadcast.lesser.equal" (PAIR) "m, v" => |c| test(c, |a, b| a.is(Le, b));
        /// Whether neither is 0.
        "broadcast.logical.and" (PAIR) "m, v" => |c| test(c, |a, b| truth(a).with(And, truth(b)));
        /// Whether either is not 0.
        "broadcast.logical.or" (PAIR) "m, v" => |c| test(c, |a, b| truth(a).with(Or, truth(b)));
        /// Whether just one is 0.
        "broadcast.logical.xor" (PAIR) "m, v" => |c| test(c, |a, b| truth(a).is(Ne, truth(b)));

        "internal.plus.scalar" (SCALAR) "" => |c| op(c, Add);
        "internal.minus.scalar" (SCALAR) "" => |c| op(c, Sub);
        "internal.mul.scalar" (SCALAR) "" => |c| op(c, Mul);
        "internal.div.scalar" (SCALAR) "" => |c| op(c, Div);
        "internal.rminus.scalar" (SCALAR) "" => |c| both(c, false, |x, number| number - x);
        "internal.rdiv.scalar" (SCALAR) "" => |c| both(c, true, |x, number| number / x);
    }
}
