//! One step of each of MXNet's optimisers.

use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Error, Kind, Result};

use super::call::{dims_of, missing, wrong_dims};
use super::{Call, Value};
use crate::Term;

/// Identifies an array argument by its name, and by its index if the argument is a list.
type Place = (&'static str, usize);

/// The update of one weight.
struct Step<'a> {
    call: &'a Call<'a>,
    /// The type that the update is computed in.
    dtype: DType,
    weight: Place,
    /// A float32 copy of a narrower weight, which is the one that is updated.
    master: Option<Place>,
}

impl<'a> Step<'a> {
    fn new(
        call: &'a Call,
        weight: Place,
        master: Option<Place>,
        gradient: Place,
    ) -> Result<Step<'a>> {
        let operand = |(name, k): Place| call.operands(name).map(|all| &all[k]);
        let (_, dtype) =
            Call::computing(&[operand(master.unwrap_or(weight))?, operand(gradient)?], true)?;
        Ok(Step { call, dtype, weight, master })
    }

    fn of(call: &'a Call) -> Result<Step<'a>> {
        let has = |name| call.formals.iter().any(|formal| formal.name == name);
        call.label(0..call.dims("weight")?.len());
        Step::new(
            call,
            ("weight", 0),
            has("weight32").then_some(("weight32", 0)),
            (if has("grad") { "grad" } else { "g" }, 0),
        )
    }

    /// The array `k` of the argument `name`, cast to the step's type. It must have the weight's
    /// dims.
    fn at(&self, (name, k): Place) -> Result<Term> {
        let (own, weight) =
            (&self.call.operands(name)?[k], &self.call.operands(self.weight.0)?[self.weight.1]);
        if dims_of(own) != dims_of(weight) {
            let wanted = format!(
                "must have those of its weight, {}",
                mxnd_tensor::show_dims(dims_of(weight))
            );
            return Err(wrong_dims(name, dims_of(own), &wanted));
        }
        Ok(Term::from(self.call.ranked(own.array.clone())).cast(self.dtype))
    }

    fn old(&self) -> Result<Term> {
        self.at(self.master.unwrap_or(self.weight))
    }

    fn scalar(&self, name: &'static str) -> Result<Term> {
        Ok(self.call.scalar(name)?.as_float(self.dtype))
    }

    /// Clamps `x` to plus or minus the parameter `name`, unless that is negative.
    fn clipped(&self, x: Term, name: &'static str) -> Result<Term> {
        self.call.number(name).map(|most| if most >= 0.0 { x.clamp(-most, most) } else { x })
    }

    /// The gradient at `place`, rescaled and clipped.
    fn gradient_at(&self, place: Place) -> Result<Term> {
        self.clipped(self.at(place)? * self.scalar("rescale_grad")?, "clip_gradient")
    }

    fn gradient(&self) -> Result<Term> {
        self.gradient_at(("grad", 0))
    }

    /// The gradient with the weight decay added before it is clipped by the parameter `clip`.
    fn decayed_gradient(&self, clip: &'static str) -> Result<Term> {
        self.clipped(
            self.at(("grad", 0))? * self.scalar("rescale_grad")?
                + self.old()? * self.scalar("wd")?,
            clip,
        )
    }

    /// Replaces the state at `place` with `how` of it, and returns the new value.
    fn change(&self, place: Place, how: impl FnOnce(Term) -> Term) -> Result<Term> {
        let new = how(self.at(place)?);
        self.call.write(place.0, place.1, &new).map(|()| new)
    }

    /// Moves the running average `name` towards `value`. The parameter `keep` is the weight of the
    /// old average.
    fn average(&self, name: &'static str, keep: &'static str, value: Term) -> Result<Term> {
        let keep = self.call.number(keep)?;
        self.change((name, 0), |old| old * keep + value * (1.0 - keep))
    }

    /// The bias correction `1 - beta^t`, for a running average that started at 0.
    fn warmth(&self, beta: &'static str) -> Result<Term> {
        Ok((1.0 - self.call.scalar(beta)?.with(Pow, self.call.scalar("t")?)).as_float(self.dtype))
    }

    /// The `new` weight as a result, in the type of the old one if that is a narrow float.
    fn result(&self, new: Term) -> Result<Term> {
        let own = &self.call.operands(self.weight.0)?[self.weight.1].array;
        let is_narrow = own.dtype().is_float() && own.dtype() != own.dtype().widened();
        Ok(if is_narrow { new.stored_as(own.dtype(), self.weight.0) } else { new })
    }

    /// Like [`Step::result`], but first writes `new` to the float32 copy if there is one.
    fn finish(&self, new: Term) -> Result<Term> {
        self.master.map(|(name, k)| self.call.write(name, k, &new)).transpose()?;
        self.result(new)
    }

    /// Gradient descent, with momentum if `velocity` is given.
    fn descend(
        &self,
        gradient: Place,
        velocity: Option<Place>,
        [rate, decay]: [Term; 2],
    ) -> Result<Term> {
        let push = (self.gradient_at(gradient)? + self.old()? * decay) * rate;
        let Some(velocity) = velocity else { return self.finish(self.old()? - push) };
        let momentum = self.scalar("momentum")?;
        self.finish(self.old()? + self.change(velocity, |old| old * momentum - push)?)
    }
}

fn sgd(call: &Call, velocity: Option<Place>) -> Result<Term> {
    let step = Step::of(call)?;
    step.descend(("grad", 0), velocity, [step.scalar("lr")?, step.scalar("wd")?])
}

/// The numbers in the parameter `name`, one for each of `count` weights in their order.
fn per_weight(call: &Call, name: &'static str, count: usize) -> Result<Term> {
    let mut all = call.numbers(name, Kind::Argument)?.ok_or_else(|| missing(name))?;
    // `numbers` reverses a list given as text, as if it were dims, so undo that.
    if matches!(call.given(name), Some(Value::Text(_))) {
        all.reverse();
    }
    if all.len() != count || all.iter().any(|own| own.is_nan()) {
        return Err(Error::about(
            Kind::Argument,
            name,
            format!("must have a number for each of {count} weights."),
        ));
    }
    Ok(Term::column(&all).flat())
}

fn multi_sgd(
    call: &Call,
    [has_velocity, has_master, is_preloaded]: [bool; 3],
) -> Result<Vec<Term>> {
    let (all, count) = (call.operands("data")?, call.count("num_weights", 1)?);
    let (each, extra) =
        (2 + usize::from(has_velocity) + usize::from(has_master), 2 * usize::from(is_preloaded));
    if all.len() != each * count + extra {
        let problem = format!(
            "must have {} arrays for {count} weights, not {}.",
            each * count + extra,
            all.len()
        );
        return Err(Error::about(Kind::Argument, "data", problem));
    }
    let settings = |k: usize| match all.get(each * count + k) {
        Some(own) if dims_of(own) == [count] => Ok(Term::from(&own.array).flat()),
        Some(own) => {
            Err(wrong_dims("data", dims_of(own), &format!("must end with two vectors of {count}")))
        }
        None => per_weight(call, ["lrs", "wds"][k], count),
    };
    let settings = [settings(0)?, settings(1)?];
    let update = |k: usize| {
        let place = |offset: usize| ("data", k * each + offset);
        let step = Step::new(call, place(0), has_master.then(|| place(each - 1)), place(1))?;
        let own = settings.each_ref().map(|all| all.sliced(0, k, 1).as_float(step.dtype));
        step.descend(place(1), has_velocity.then(|| place(2)), own)
    };
    (0..count).map(update).collect()
}

fn nesterov(call: &Call) -> Result<Term> {
    let step = Step::of(call)?;
    let (g, rate, decay, momentum) =
        (step.gradient()?, step.scalar("lr")?, step.scalar("wd")?, step.scalar("momentum")?);
    let (old, push) = (step.old()?, |weight: &Term| (&g + weight * &decay) * &rate);
    let carried = step.at(("mom", 0))? * &momentum;
    let new = &old + ((&carried - push(&old)) * momentum - push(&old));
    // In mixed precision, MXNet updates the momentum with the weight decay of the new weight.
    step.change(("mom", 0), |_| carried - push(if step.master.is_some() { &new } else { &old }))?;
    step.finish(new)
}

fn adam(call: &Call) -> Result<Term> {
    let step = Step::of(call)?;
    let g = step.decayed_gradient("clip_gradient")?;
    let (mean, var) =
        (step.average("mean", "beta1", g.clone())?, step.average("var", "beta2", g.square())?);
    step.finish(step.old()? - step.scalar("lr")? * mean / (var.map(Sqrt) + call.number("epsilon")?))
}

fn rmsprop(call: &Call, is_centred: bool) -> Result<Term> {
    let step = Step::of(call)?;
    let g = step.decayed_gradient("clip_gradient")?;
    let mut variance = step.average("n", "gamma1", g.square())?;
    if is_centred {
        variance = variance - step.average("g", "gamma1", g.clone())?.square();
    }
    let mut change = -&(step.scalar("lr")? * g / (variance + call.number("epsilon")?).map(Sqrt));
    if is_centred {
        let momentum = call.number("gamma2")?;
        change = step.change(("delta", 0), |old| old * momentum + change)?;
    }
    step.finish(step.clipped(step.old()? + change, "clip_weights")?)
}

fn ftml(call: &Call) -> Result<Term> {
    let (step, keep) = (Step::of(call)?, call.number("beta1")?);
    let (g, weight) = (step.decayed_gradient("clip_grad")?, step.old()?);
    let spread = (step.average("v", "beta2", g.square())? / step.warmth("beta2")?).map(Sqrt);
    let (new, old) = (
        (spread + call.number("epsilon")?) * (step.warmth("beta1")? / step.scalar("lr")?),
        step.at(("d", 0))?,
    );
    let z =
        step.change(("z", 0), |z| z * keep + g * (1.0 - keep) - (&new - old * keep) * weight)?;
    step.finish(-&z / step.change(("d", 0), |_| new)?)
}

fn ftrl(call: &Call) -> Result<Term> {
    let step = Step::of(call)?;
    let (g, rate, weight, old) =
        (step.gradient()?, step.scalar("lr")?, step.old()?, step.at(("n", 0))?);
    let root = step.change(("n", 0), |n| n + g.square())?.map(Sqrt);
    let z = step.change(("z", 0), |z| z + (g - (&root - old.map(Sqrt)) * weight / &rate))?;
    let penalty = call.number("lamda1")?;
    let shrunk = (z.map(Sign) * penalty - &z)
        / ((root + call.number("beta")?) / rate + step.scalar("wd")?);
    step.finish(z.map(Abs).is(Le, penalty).choose(0.0, shrunk))
}

fn sign_descent(call: &Call, has_velocity: bool) -> Result<Term> {
    let step = Step::of(call)?;
    let (direction, decay) = match has_velocity {
        true => (
            step.average(
                "mom",
                "momentum",
                -&(step.gradient()? + step.old()? * step.scalar("wd")?),
            )?,
            "wd_lh",
        ),
        false => (-&step.at(("grad", 0))?, "wd"),
    };
    step.finish(
        step.old()?
            + (direction.map(Sign) - step.old()? * step.scalar(decay)?) * step.scalar("lr")?,
    )
}

fn lamb_direction(call: &Call) -> Result<Term> {
    let step = Step::of(call)?;
    let g = step.gradient()?;
    let (mut mean, mut var) =
        (step.average("mean", "beta1", g.clone())?, step.average("var", "beta2", g.square())?);
    if call.flag("bias_correction")? {
        (mean, var) = (mean / step.warmth("beta1")?, var / step.warmth("beta2")?);
    }
    Ok(mean / (var.map(Sqrt) + call.number("epsilon")?) + step.old()? * step.scalar("wd")?)
}

fn lamb_step(call: &Call) -> Result<Term> {
    let step = Step::of(call)?;
    let (mut size, change) =
        (call.fitting("r1", &[1], step.dtype)?, call.fitting("r2", &[1], step.dtype)?);
    for (name, op) in [("lower_bound", Max), ("upper_bound", Min)] {
        let bound = call.number(name)?;
        size = if bound >= 0.0 { size.with(op, bound) } else { size };
    }
    let trust = size.is(Eq, 0.0).with(Or, change.is(Eq, 0.0)).choose(1.0, &size / change);
    step.result(step.old()? - step.scalar("lr")? * trust * step.at(("g", 0))?)
}

fn lars(call: &Call) -> Result<Term> {
    let (dims, ([rates], dtype)) = (call.dims("lrs")?, call.floats(["lrs"])?);
    let [weights, gradients, decays] =
        ["weights_sum_sq", "grads_sum_sq", "wds"].map(|name| call.fitting(name, dims, dtype));
    let (weights, gradients) = (weights?.map(Sqrt), gradients?.map(Sqrt));
    let change =
        &gradients * call.number("rescale_grad")? + decays? * &weights + call.number("eps")?;
    let is_usable = weights.with(Min, gradients).is(Le, 0.0).test(Not).or(0.0);
    Ok(is_usable.choose(&rates * call.number("eta")? * weights / change, rates))
}

/// Builds formals with `rescale_grad` and `clip_gradient`, which nearly every update has, between
/// `$before` and `$after`.
macro_rules! rescaling {
    ($before:literal $(, $after:literal)?) => {
        concat!($before, ", ~rescale_grad = 1, clip_gradient = -1" $(, ", ", $after)?)
    };
}

operators! {
    name: "optimisers",
    title: "Optimisers",
    about: "Each function makes one step and gives the new weight. The weight itself changes only through \
        `out = weight`. The optimiser's state is always updated in place, so it must be NDArrays, which \
        start as zeros and are each made by a call of their own.\n\n\
        These writes can be part of a function from [mx.compile()]. If that takes `lr`, `wd`, `t`, `momentum` \
        or `rescale_grad` as an argument, a new value does not compile it again.\n\n\
        The `mp` forms train a float16 weight through its float32 copy. The `multi` forms update several \
        weights in one call.",
    parameters: "weight,grad A weight and its gradient.
        mom,mean,var,n,delta,d,v,z The state, with the dims of the weight.
        g The mean gradient in `rmspropalex.update`, and the result of phase 1 in phase 2.
        weight32 The float32 copy of the weight, which is updated in place except by LAMB.
        data For each weight in turn: the weight, its gradient, and then any momentum and float32 copy. The `preloaded` forms end with a vector of learning rates and one of decays.
        lr,lrs The learning rate, or one for each weight.
        wd,wds The weight decay, or one for each weight. That multiple of the weight is added to the gradient.
        wd_lh A decay that is applied to the weight directly.
        rescale_grad What the gradient is first multiplied by.
        clip_gradient,clip_grad,clip_weights The largest size of a value, or -1 for no limit.
        momentum,beta1,beta2,gamma1,gamma2 How much of the running averages a step leaves.
        epsilon,eps,beta What is added to a denominator.
        t The number of the step, from 1.
        lamda1 The L1 penalty.
        bias_correction Whether to allow for the averages having started at 0.
        r1,r2 The Euclidean lengths of the weight and of `g`.
        lower_bound,upper_bound Limits on `r1`, or -1 for none.
        weights_sum_sq,grads_sum_sq The results of [mx.nd.multi.sum.sq()] for the weights and their gradients.
        eta The trust coefficient.
        num_weights The number of weights.
        lazy_update Ignored, since all arrays are dense.",
    returns: "An [MXNDArray], or a list of them for several weights.",
    setup: "w <- mx.nd.ones(3)\ng <- mx.nd.array(c(1, 0, -1))\nhalf <- mx.nd.cast(w, \"float16\")\nstate <- function() mx.nd.zeros(3)",
    {
        /// Gradient descent.
        "sgd.update" (rescaling!("&weight, &grad, ~lr, ~wd = 0", "lazy_update = TRUE")) "w, g, lr = 0.1, out = w" => |c| sgd(c, None);
        /// The same with momentum.
        "sgd.mom.update" (rescaling!("&weight, &grad, &mom, ~lr, ~momentum = 0, ~wd = 0", "lazy_update = TRUE"))
            "w, g, state(), lr = 0.1, momentum = 0.9" => |c| sgd(c, Some(("mom", 0)));
        /// The same with Nesterov's momentum.
        "nag.mom.update" (rescaling!("&weight, &grad, &mom, ~lr, ~momentum = 0, ~wd = 0")) "w, g, state(), lr = 0.1" => nesterov;
        /// Adam. As in MXNet, the caller corrects its bias by multiplying `lr` by `sqrt(1 - beta2^t) / (1 - beta1^t)`.
        "adam.update" (rescaling!("&weight, &grad, &mean, &var, ~lr, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-08, ~wd = 0", "lazy_update = TRUE"))
            "w, g, state(), state(), lr = 0.01" => adam;
        /// RMSProp.
        "rmsprop.update" (rescaling!("&weight, &grad, &n, ~lr, gamma1 = 0.95, epsilon = 1e-08, ~wd = 0", "clip_weights = -1"))
            "w, g, state(), lr = 0.01" => |c| rmsprop(c, false);
        /// Graves's RMSProp, which is centred and has momentum.
        "rmspropalex.update" (rescaling!("&weight, &grad, &n, &g, &delta, ~lr, gamma1 = 0.95, gamma2 = 0.9, epsilon = 1e-08, ~wd = 0", "clip_weights = -1"))
            "w, g, state(), state(), state(), lr = 0.01" => |c| rmsprop(c, true);
        /// Follow the moving leader.
        "ftml.update" ("&weight, &grad, &d, &v, &z, ~lr, beta1 = 0.6, beta2 = 0.999, epsilon = 1e-08, ~t, ~wd = 0, ~rescale_grad = 1, clip_grad = -1")
            "w, g, state(), state(), state(), lr = 0.01, t = 1" => ftml;
        /// Follow the regularised leader.
        "ftrl.update" (rescaling!("&weight, &grad, &z, &n, ~lr, lamda1 = 0.01, beta = 1, ~wd = 0")) "w, g, state(), state(), lr = 0.1" => ftrl;
        /// Descent by the sign of the gradient, which is neither rescaled nor clipped.
        "signsgd.update" (rescaling!("&weight, &grad, ~lr, ~wd = 0")) "w, g, lr = 0.1" => |c| sign_descent(c, false);
        /// Descent by the sign of its running average.
        "signum.update" (rescaling!("&weight, &grad, &mom, ~lr, momentum = 0, ~wd = 0", "~wd_lh = 0")) "w, g, state(), lr = 0.1" => |c| sign_descent(c, true);
        /// The direction of a step of LAMB.
        "lamb.update.phase1" (rescaling!("&weight, &grad, &mean, &var, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-06, ~t, bias_correction = TRUE, ~wd"))
            "w, g, state(), state(), t = 1, wd = 0" => lamb_direction;
        /// The step in that direction, scaled by `r1 / r2`.
        "lamb.update.phase2" ("&weight, &g, &r1, &r2, ~lr, lower_bound = -1, upper_bound = -1")
            "w, g, mx.nd.norm(w), mx.nd.norm(g), lr = 0.1" => lamb_step;
        /// The learning rates of LARS.
        "multi.lars" ("&lrs, &weights_sum_sq, &grads_sum_sq, &wds, eta, eps, rescale_grad = 1") "0.1, 3, 2, 0, eta = 0.01, eps = 0" => lars;
        /// `sgd.update` in mixed precision.
        "mp.sgd.update" (rescaling!("&weight, &grad, &weight32, ~lr, ~wd = 0", "lazy_update = TRUE")) "half, g, w, lr = 0.1" => |c| sgd(c, None);
        /// `sgd.mom.update` in mixed precision.
        "mp.sgd.mom.update" (rescaling!("&weight, &grad, &mom, &weight32, ~lr, ~momentum = 0, ~wd = 0", "lazy_update = TRUE"))
            "half, g, state(), w, lr = 0.1" => |c| sgd(c, Some(("mom", 0)));
        /// `nag.mom.update` in mixed precision.
        "mp.nag.mom.update" (rescaling!("&weight, &grad, &mom, &weight32, ~lr, ~momentum = 0, ~wd = 0")) "half, g, state(), w, lr = 0.1" => nesterov;
        /// `lamb.update.phase1` in mixed precision.
        "mp.lamb.update.phase1" (rescaling!("&weight, &grad, &mean, &var, &weight32, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-06, ~t, bias_correction = TRUE, ~wd"))
            "half, g, state(), state(), w, t = 1, wd = 0" => lamb_direction;
        /// `lamb.update.phase2` in mixed precision.
        "mp.lamb.update.phase2" ("&weight, &g, &r1, &r2, &weight32, ~lr, lower_bound = -1, upper_bound = -1") "half, g, 1, 1, w, lr = 0.1" => lamb_step;
        /// `sgd.update` for several weights.
        "multi.sgd.update" (rescaling!("&&data, lrs, wds", "num_weights = 1")) "list(w, g), 0.1, 0" => |c| multi_sgd(c, [false, false, false]);
        /// `sgd.mom.update` for several weights.
        "multi.sgd.mom.update" (rescaling!("&&data, lrs, wds, ~momentum = 0", "num_weights = 1")) "list(w, g, state()), 0.1, 0" => |c| multi_sgd(c, [true, false, false]);
        /// `mp.sgd.update` for several weights.
        "multi.mp.sgd.update" (rescaling!("&&data, lrs, wds", "num_weights = 1")) "list(half, g, w), 0.1, 0" => |c| multi_sgd(c, [false, true, false]);
        /// `mp.sgd.mom.update` for several weights.
        "multi.mp.sgd.mom.update" (rescaling!("&&data, lrs, wds, ~momentum = 0", "num_weights = 1")) "list(half, g, state(), w), 0.1, 0" => |c| multi_sgd(c, [true, true, false]);
        /// `multi.sgd.update` with the rates and decays in arrays.
        "preloaded.multi.sgd.update" (rescaling!("&&data", "num_weights = 1")) "list(w, g, 0.1, 0)" => |c| multi_sgd(c, [false, false, true]);
        /// The same for `multi.sgd.mom.update`.
        "preloaded.multi.sgd.mom.update" (rescaling!("&&data, ~momentum = 0", "num_weights = 1")) "list(w, g, state(), 0.1, 0)" => |c| multi_sgd(c, [true, false, true]);
        /// The same for `multi.mp.sgd.update`.
        "preloaded.multi.mp.sgd.update" (rescaling!("&&data", "num_weights = 1")) "list(half, g, w, 0.1, 0)" => |c| multi_sgd(c, [false, true, true]);
        /// The same for `multi.mp.sgd.mom.update`.
        "preloaded.multi.mp.sgd.mom.update" (rescaling!("&&data, ~momentum = 0", "num_weights = 1")) "list(half, g, state(), w, 0.1, 0)" => |c| multi_sgd(c, [true, true, true]);
    }
}
