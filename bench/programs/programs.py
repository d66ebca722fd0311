"""The twins of programs.R."""

from common import Array, Loop, Program, State, assign, normal, np, side, special, uniform, xp


class Jacobi(Program):
    steps = (2500, 400, 30, 20)

    def make(self, n: int) -> State:
        return {"u": uniform(1, side(n), side(n))}

    def step(self, s: State) -> State:
        u = s["u"]
        mean = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return {"u": assign(u, np.s_[1:-1, 1:-1], mean)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [(loop(inputs)["u"] ** 2).sum(0)]


class GrayScott(Program):
    steps = (500, 100, 6, 2)

    def make(self, n: int) -> State:
        m = side(n)
        i = np.arange(1, m + 1)
        spots = np.outer(np.sin(i / 5), np.sin(i / 7)) ** 2
        return {"u": 1 - spots / 2, "v": spots / 4 + uniform(1, m, m) / 50}

    def step(self, s: State) -> State:
        def laplacian(a: Array) -> Array:
            roll = xp.roll
            return roll(a, 1, 0) + roll(a, -1, 0) + roll(a, 1, 1) + roll(a, -1, 1) - 4 * a

        u, v = s["u"], s["v"]
        reaction = u * v**2
        return {
            "u": u + 0.16 * laplacian(u) - reaction + 0.04 * (1 - u),
            "v": v + 0.08 * laplacian(v) + reaction - 0.1 * v,
        }

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        s = loop(inputs)
        return [s["u"].mean(0), s["v"].mean(1)]


class Mandelbrot(Program):
    steps = (1000, 150, 10, 2)

    def make(self, n: int) -> State:
        m = side(n)
        at = np.tile(np.arange(1, m + 1) / m, (m, 1))
        return {"re": 2.5 * at.T - 2, "im": 2.4 * at - 1.2}

    def step(self, s: State) -> State:
        x, y = s["x"], s["y"]
        x2, y2 = x**2, y**2
        inside = x2 + y2 <= 4
        return s | {
            "y": xp.where(inside, 2 * x * y + s["im"], y),
            "x": xp.where(inside, x2 - y2 + s["re"], x),
            "count": s["count"] + inside,
        }

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        zeros = {name: xp.zeros_like(inputs["re"]) for name in ("x", "y", "count")}
        return [loop(inputs | zeros)["count"].sum(0)]


class BlackScholes(Program):
    steps = (150, 20, 3, 2)

    def make(self, n: int) -> State:
        return {
            "spot": 80 + 40 * uniform(1, n),
            "strike": 80 + 40 * uniform(2, n),
            "years": 0.25 + 2 * uniform(3, n),
            "vol": 0.1 + 0.4 * uniform(4, n),
        }

    def step(self, s: State) -> State:
        spot, strike, years, vol, rate = s["spot"], s["strike"], s["years"], s["vol"], 0.03
        spread = vol * xp.sqrt(years)
        d1 = (xp.log(spot / strike) + (rate + vol**2 / 2) * years) / spread
        price = spot * special.ndtr(d1) - strike * xp.exp(-rate * years) * special.ndtr(d1 - spread)
        return s | {"total": s["total"] + price.sum(), "spot": spot * 1.001}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [loop(inputs | {"total": xp.zeros(())})["total"]]


class Nbody(Program):
    steps = (400, 40, 4, 2)

    def make(self, n: int) -> State:
        m = side(n)
        mass = uniform(3, m) / m
        return {"position": normal(1, m, 3), "velocity": normal(2, m, 3) / 4, "mass": mass}

    def step(self, s: State) -> State:
        dx, dy, dz = (p[:, None] - p for p in s["position"].T)
        pull = (dx**2 + dy**2 + dz**2 + 0.01) ** -1.5
        force = xp.stack([(d * pull) @ s["mass"] for d in (dx, dy, dz)], axis=1)
        velocity = s["velocity"] - 0.002 * force
        return s | {"velocity": velocity, "position": s["position"] + 0.002 * velocity}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        s = loop(inputs)
        return [s["position"], s["velocity"]]


class Logistic(Program):
    steps = (5000, 1500, 150, 80)

    def make(self, n: int) -> State:
        x = normal(1, n // 20, 20)
        y = x @ np.sin(np.arange(1, 21)) > 2 * normal(2, len(x))
        return {"x": x, "y": y.astype(float), "w": np.zeros(20)}

    def step(self, s: State) -> State:
        x, w = s["x"], s["w"]
        p = 1 / (1 + xp.exp(-(x @ w)))
        return s | {"w": w - 0.05 * ((p - s["y"]) @ x) / len(x)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [loop(inputs)["w"]]


class Nmf(Program):
    steps = (2000, 400, 60, 30)

    def make(self, n: int) -> State:
        m = side(n)
        v = uniform(1, m, 10) @ uniform(2, 10, m) + uniform(3, m, m) / 10
        return {"v": v, "w": uniform(4, m, 10), "h": uniform(5, 10, m)}

    def step(self, s: State) -> State:
        v, w, h = s["v"], s["w"], s["h"]
        h = h * (w.T @ v) / (w.T @ w @ h + 1e-9)
        w = w * (v @ h.T) / (w @ (h @ h.T) + 1e-9)
        return s | {"w": w, "h": h}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        s = loop(inputs)
        return [((s["v"] - s["w"] @ s["h"]) ** 2).mean(), s["w"].sum(0)]


class Kmeans(Program):
    steps = (600, 100, 10, 8)

    def make(self, n: int) -> State:
        x = normal(1, n // 10, 10) + 2 * (uniform(2, n // 10, 10) > 0.5)
        return {"x": x, "centres": x[:8]}

    def step(self, s: State) -> State:
        x, centres = s["x"], s["centres"]
        closeness = x @ centres.T - (centres**2).sum(1) / 2
        member = (closeness.argmax(1)[:, None] == xp.arange(8)).astype(float)
        return s | {"centres": member.T @ x / member.sum(0)[:, None]}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        return [loop(inputs)["centres"]]


class Sinkhorn(Program):
    steps = (6000, 2000, 400, 100)

    def make(self, n: int) -> State:
        m = side(n)
        a, b = uniform(1, m), uniform(2, m)
        cost = (uniform(3, m)[:, None] - uniform(4, m) ** 2) ** 2
        return {"cost": cost, "a": a / a.sum(), "b": b / b.sum()}

    def step(self, s: State) -> State:
        u = s["a"] / (s["kernel"] @ s["v"])
        return s | {"u": u, "v": s["b"] / (u @ s["kernel"])}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        kernel = xp.exp(-inputs["cost"] / 0.01)
        s = loop(inputs | {"kernel": kernel, "u": inputs["a"].copy(), "v": inputs["b"].copy()})
        return [(xp.outer(s["u"], s["v"]) * s["kernel"] * s["cost"]).sum(1)]


class Cleaning(Program):
    steps = (150, 15, 2, 1)

    def make(self, n: int) -> State:
        x = np.exp(normal(1, n // 10, 10) / 2)
        fault = uniform(2, n // 10, 10)
        x[fault < 0.03] = np.nan
        x[fault > 0.98] = 9999
        return {"x": x}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        def scale(a: Array) -> Array:
            return (a - xp.nanmean(a, 0)) / xp.nanstd(a, 0, ddof=1)

        x = xp.where(inputs["x"] == 9999, xp.nan, inputs["x"])
        outlier = abs(scale(x)) > 3
        x = xp.where(outlier, xp.nan, x)
        z = scale(x[xp.isnan(x).sum(1) <= 1])
        z = xp.where(xp.isnan(z), 0, z)
        return [outlier.sum(), len(z), abs(z).mean(0)]


programs = {
    "jacobi": Jacobi(),
    "gray_scott": GrayScott(),
    "mandelbrot": Mandelbrot(),
    "black_scholes": BlackScholes(),
    "nbody": Nbody(),
    "logistic": Logistic(),
    "nmf": Nmf(),
    "kmeans": Kmeans(),
    "sinkhorn": Sinkhorn(),
    "cleaning": Cleaning(),
}
