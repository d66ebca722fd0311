"""The twins of programs.R, for JAX."""

from importlib import import_module

from common import Array, Loop, Program, State, normal, np, special, uniform, xp

jax = import_module("jax")
stats = import_module("jax.scipy.stats")


class Loss(Program):
    parameters: tuple[str, ...]

    def __init__(self, descends: bool) -> None:
        self.descends = descends

    def loss(self, p: State, s: State) -> Array:
        raise NotImplementedError

    def step(self, s: State) -> State:
        p = {name: s[name] for name in self.parameters}
        if not self.descends:
            return s | {"total": s["total"] + self.loss(p, s)}
        value, grad = jax.value_and_grad(self.loss)(p, s)
        moved = {name: p[name] - 0.01 * grad[name] for name in p}
        return s | moved | {"total": s["total"] + value}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [loop(inputs | {"total": xp.zeros(())})["total"]]


class Logistic(Loss):
    steps = (3000, 1000, 100, 50)
    parameters = ("b",)

    def make(self, n: int) -> State:
        x, k = normal(1, n // 20, 20), np.arange(1, 21)
        y = x @ np.sin(k) > 2 * normal(2, len(x))
        return {"x": x, "y": y.astype(float), "b": np.cos(k) / 10}

    def loss(self, p: State, s: State) -> Array:
        return -stats.bernoulli.logpmf(s["y"], special.expit(s["x"] @ p["b"])).mean()


class Mixture(Loss):
    steps = (1000, 150, 15, 10)
    parameters = ("mu", "log_sd", "logit")

    def make(self, n: int) -> State:
        x = normal(1, n // 5) + np.floor(5 * uniform(2, n // 5)) * 2
        return {"x": x, "mu": np.arange(1, 6) * 1.5, "log_sd": np.zeros(5), "logit": np.zeros(5)}

    def loss(self, p: State, s: State) -> Array:
        weight = xp.exp(p["logit"]) / xp.exp(p["logit"]).sum()
        parts = weight * stats.norm.pdf(s["x"][:, None], p["mu"], xp.exp(p["log_sd"]))
        return -xp.log(parts.sum(1)).mean()


class Network(Loss):
    steps = (1000, 150, 15, 10)
    parameters = ("w1", "w2", "bias")

    def make(self, n: int) -> State:
        x = normal(1, n // 20, 20)
        y = (x[:, :4].argmax(1)[:, None] == np.arange(4)).astype(float)
        weights = {"w1": normal(2, 20, 16) / 5, "w2": normal(3, 16, 4) / 4, "bias": np.zeros(16)}
        return {"x": x, "y": y} | weights

    def loss(self, p: State, s: State) -> Array:
        score = xp.tanh(s["x"] @ p["w1"] + p["bias"]) @ p["w2"]
        return (xp.log(xp.exp(score).sum(1)) - (s["y"] * score).sum(1)).mean()


programs = {
    f"{kind.__name__.lower()}_{name}": kind(name == "gradient")
    for kind in (Logistic, Mixture, Network)
    for name in ("value", "gradient")
}
