"""The twins of programs.R."""

from common import Array, Loop, Program, State, assign, normal, np, side, uniform, xp


class Life(Program):
    steps = (600, 100, 10, 4)

    def make(self, n: int) -> State:
        return {"board": (uniform(1, side(n), side(n)) > 0.6).astype(float)}

    def step(self, s: State) -> State:
        b = s["board"]
        shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
        around = sum(xp.roll(b, shift, (0, 1)) for shift in shifts)
        return {"board": ((around == 3) | ((b == 1) & (around == 2))).astype(float)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [loop(inputs)["board"].sum(0)]


class Fdtd(Program):
    steps = (800, 150, 12, 4)

    def make(self, n: int) -> State:
        return {name: uniform(k + 1, side(n), side(n)) for k, name in enumerate(["ex", "ey", "hz"])}

    def step(self, s: State) -> State:
        ex, ey, hz = s["ex"], s["ey"], s["hz"]
        ey = assign(ey, np.s_[0, :], 0.5)
        ey = assign(ey, np.s_[1:, :], ey[1:] - 0.5 * (hz[1:] - hz[:-1]))
        ex = assign(ex, np.s_[:, 1:], ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return {"ex": ex, "ey": ey, "hz": assign(hz, np.s_[:-1, :-1], hz[:-1, :-1] - 0.7 * curl)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [(loop(inputs)["hz"] ** 2).sum(1)]


class Floyd(Program):
    steps = (1000, 300, 30, 10)

    def make(self, n: int) -> State:
        return {"d": uniform(1, side(n), side(n))}

    def step(self, s: State) -> State:
        d = s["d"]
        k = s["k"] % len(d)
        return {"d": xp.minimum(d, d[:, k, None] + d[k]), "k": k + 1}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [loop(inputs | {"k": 0})["d"].mean(0)]


class Pagerank(Program):
    steps = (3000, 1500, 300, 60)

    def make(self, n: int) -> State:
        return {"links": (uniform(1, side(n), side(n)) < 0.2).astype(float)}

    def step(self, s: State) -> State:
        new = 0.85 * (s["walk"] @ s["rank"]) + 0.15 / len(s["walk"])
        return s | {"change": s["change"] + abs(new - s["rank"]).sum(), "rank": new / new.sum()}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        walk = inputs["links"] / inputs["links"].sum(0)
        s = loop({"walk": walk, "rank": xp.full(len(walk), 1 / len(walk)), "change": xp.zeros(())})
        return [s["rank"], s["change"]]


class Mixture(Program):
    steps = (400, 60, 6, 2)

    def make(self, n: int) -> State:
        return {"x": normal(1, n // 5) + np.floor(5 * uniform(2, n // 5)) * 2}

    def step(self, s: State) -> State:
        x = s["x"][:, None]
        density = xp.exp(-(((x - s["mu"]) / s["sd"]) ** 2) / 2) * (s["weight"] / s["sd"])
        share = density / density.sum(1, keepdims=True)
        size = share.sum(0)
        mu = (share * x).sum(0) / size
        sd = xp.sqrt((share * (x - mu) ** 2).sum(0) / size)
        return s | {"mu": mu, "sd": sd, "weight": size / len(x)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        start = {"mu": xp.arange(1, 6) * 1.5, "sd": xp.ones(5), "weight": xp.full(5, 0.2)}
        s = loop(inputs | start)
        return [s["mu"], s["sd"], s["weight"]]


class Network(Program):
    steps = (600, 80, 8, 2)

    def make(self, n: int) -> State:
        x = normal(1, n // 20, 20)
        y = (x[:, :4].argmax(1)[:, None] == np.arange(4)).astype(float)
        weights = {"w1": normal(2, 20, 16) / 5, "w2": normal(3, 16, 4) / 4, "bias": np.zeros(16)}
        return {"x": x, "y": y} | weights

    def step(self, s: State) -> State:
        x, w1, w2, bias = s["x"], s["w1"], s["w2"], s["bias"]
        hidden = xp.tanh(x @ w1 + bias)
        score = hidden @ w2
        power = xp.exp(score - score.max(1, keepdims=True))
        error = (power / power.sum(1, keepdims=True) - s["y"]) / len(x)
        back = (error @ w2.T) * (1 - hidden**2)
        return s | {
            "w2": w2 - 0.5 * (hidden.T @ error),
            "w1": w1 - 0.5 * (x.T @ back),
            "bias": bias - 0.5 * back.sum(0),
        }

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        s = loop(inputs)
        return [s["w1"], s["w2"]]


class Lattice(Program):
    steps = (10, 2, 1, 1)

    def make(self, n: int) -> State:
        price = 100 * np.exp(np.linspace(-1, 1, n // 100))
        return {"price": price, "strike": np.arange(51.0, 151)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        value = exercise = xp.maximum(inputs["strike"] - inputs["price"][:, None], 0)
        for _ in range(40):
            value = xp.maximum(0.999 * (value[1:] + value[:-1]) / 2, exercise[: len(value) - 1])
        return [value.mean(0)]


class Chains(Program):
    steps = (500, 60, 6, 2)

    def make(self, n: int) -> State:
        return {"x": normal(1, n), "u": uniform(2, n), "v": uniform(3, n)}

    def step(self, s: State) -> State:
        def density(x: Array) -> Array:
            square = x**2
            return -(square**2) / 4 + square / 2

        u, v = (s["u"] * 5 + 0.137) % 1, (s["v"] * 3 + 0.291) % 1
        proposal = s["x"] + 2 * (u - 0.5)
        accept = xp.log(v) < density(proposal) - density(s["x"])
        x = xp.where(accept, proposal, s["x"])
        return {"x": x, "u": u, "v": v, "rate": s["rate"] + accept.mean()}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        s = loop(inputs | {"rate": xp.zeros(())})
        return [(s["x"] ** 2).mean(), s["rate"]]


class Lasso(Program):
    steps = (100, 50, 8, 2)

    def make(self, n: int) -> State:
        x = normal(1, n // 20, 20)
        return {"xt": x.T, "residual": x @ np.sin(np.arange(1, 21)) + normal(2, len(x))}

    def step(self, s: State) -> State:
        b, residual = list(s["b"]), s["residual"]
        for j, column in enumerate(s["xt"]):
            z = b[j] + float((column * residual).mean())
            new = np.sign(z) * max(abs(z) - 0.1, 0)
            residual = residual - (new - b[j]) * column
            b[j] = new
        return s | {"b": b, "residual": residual}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [xp.asarray(loop(inputs | {"b": [0.0] * 20})["b"])]


class Backtest(Program):
    steps = (200, 30, 3, 1)

    def make(self, n: int) -> State:
        return {"returns": normal(1, n) / 1000}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        price = 100 * xp.exp(inputs["returns"].cumsum())
        total = (price - 100).cumsum()
        fast, slow = ((total[50:] - total[50 - width : -width]) / width for width in (10, 50))
        position = xp.sign(fast - slow)
        gain = position[:-1] * xp.diff(xp.log(price[50:]))
        wealth = gain.cumsum()
        worst = (xp.maximum.accumulate(wealth) - wealth).max()
        return [worst, gain.mean() / gain.std(ddof=1), (xp.diff(position) != 0).sum()]


programs: dict[str, Program] = {
    "life": Life(),
    "fdtd": Fdtd(),
    "floyd": Floyd(),
    "pagerank": Pagerank(),
    "mixture": Mixture(),
    "network": Network(),
    "lattice": Lattice(),
    "chains": Chains(),
    "lasso": Lasso(),
    "backtest": Backtest(),
}
