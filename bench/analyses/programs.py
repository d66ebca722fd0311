"""The twins of ten of the analyses in programs.R, for NumPy and CuPy."""

from importlib import import_module
from typing import Any

from common import Array, Loop, Program, State, normal, np, side, special, uniform, xp

linalg: Any = import_module("scipy.linalg" if xp is np else "cupyx.scipy.linalg")


class LogisticIrls(Program):
    steps = (60, 10, 1, 1)

    def make(self, n: int) -> State:
        x = np.column_stack([np.ones(n // 10), normal(1, n // 10, 9)])
        p = 1 / (1 + np.exp(-x @ np.sin(np.arange(1, 11)) / 2))
        return {"x": x, "y": (uniform(2, n // 10) < p).astype(float)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x, y = inputs["x"], inputs["y"]
        beta = xp.zeros(x.shape[1])
        for _ in range(8):
            eta = x @ beta
            p = special.expit(eta)
            w = p * (1 - p)
            z = eta + (y - p) / w
            information = x.T @ (w[:, None] * x)
            beta = xp.linalg.solve(information, x.T @ (w * z))
        se = xp.sqrt(xp.diag(xp.linalg.inv(information)))
        eta = x @ beta
        return [beta, se, 2 * (xp.logaddexp(0, eta) - y * eta).sum()]


class MixtureEm(Program):
    steps = (30, 4, 1, 1)

    def make(self, n: int) -> State:
        component = (3 * uniform(1, n // 4) ** 2).astype(int)
        mu, sigma = np.array([[-2, 1, 5], [1, 0.6, 1.5]])[:, component]
        return {"x": mu + sigma * normal(2, n // 4)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x = inputs["x"]
        mu = xp.quantile(x, xp.array([0.2, 0.6, 0.9]))
        sigma = xp.ones(3) * x.std(ddof=1) / 2
        weight = xp.ones(3) / 3
        for _ in range(5):
            z = (x - mu[:, None]) / sigma[:, None]
            joint = (weight / (sigma * (2 * np.pi) ** 0.5))[:, None] * xp.exp(-0.5 * z**2)
            total = joint.sum(0)
            resp = joint / total
            size = resp.sum(1)
            weight = size / x.size
            mu = resp @ x / size
            sigma = xp.sqrt((resp * (x - mu[:, None]) ** 2).sum(1) / size)
        return [weight, mu, sigma, xp.log(total).sum()]


class Pca(Program):
    steps = (40, 8, 1, 1)

    def make(self, n: int) -> State:
        return {"x": normal(1, n // 50, 5) @ normal(2, 5, 50) + normal(3, n // 50, 50)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x = inputs["x"]
        z = (x - x.mean(0)) / x.std(0, ddof=1)
        _, d, vt = xp.linalg.svd(z, full_matrices=False)
        variance = d**2 / (len(x) - 1)
        loadings = vt[:5].T
        scores = z @ loadings
        hotelling = (scores**2 / variance[:5]).sum(1)
        left = ((z - scores @ loadings.T) ** 2).sum(1)
        return [
            variance.cumsum() / variance.sum(),
            (loadings**2).sum(1),
            xp.quantile(hotelling, 0.99),
            xp.quantile(left, 0.99),
        ]


class Kmeans(Program):
    steps = (20, 3, 1, 1)

    def make(self, n: int) -> State:
        return {"x": normal(1, 8, 20)[np.arange(n // 20) % 8] + 1.5 * normal(2, n // 20, 20)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x = inputs["x"]
        centres = x[:8]
        for _ in range(3):
            distance = (x**2).sum(1)[:, None] + (centres**2).sum(1) - 2 * (x @ centres.T)
            cluster = distance.argmin(1)
            members = (cluster == xp.arange(8)[:, None]).astype(float)
            size = members.sum(1)
            centres = members @ x / size[:, None]
        return [centres, size, ((x - centres[cluster]) ** 2).sum()]


class GaussianProcess(Program):
    steps = (40, 6, 1, 1)

    def make(self, n: int) -> State:
        m = side(n)
        x = 10 * uniform(1, m)
        return {"x": x, "y": np.sin(2 * x) + x / 5 + 0.3 * normal(2, m), "new": 10 * uniform(3, m)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x, y = inputs["x"], inputs["y"]

        def kernel(a: Array, b: Array, width: float) -> Array:
            return xp.exp((a[:, None] - b) ** 2 / (-2 * width**2))

        def solve(root: Array, b: Array, trans: int = 0) -> Array:
            return linalg.solve_triangular(root, b, trans=trans, lower=True, check_finite=False)

        def fit(width: float) -> tuple[Array, Array, Array]:
            root = xp.linalg.cholesky(kernel(x, x, width) + 0.09 * xp.eye(x.size))
            alpha = solve(root, solve(root, y), trans=1)
            return root, alpha, -(y @ alpha) / 2 - xp.log(xp.diag(root)).sum()

        widths = [0.5, 1, 2, 4]
        fits = [fit(width) for width in widths]
        evidence = xp.stack([f[2] for f in fits])
        best = int(evidence.argmax())
        root, alpha, _ = fits[best]
        cross = kernel(x, inputs["new"], widths[best])
        return [evidence, alpha @ cross, xp.sqrt(1.09 - (solve(root, cross) ** 2).sum(0))]


class Cox(Program):
    steps = (30, 5, 1, 1)

    def make(self, n: int) -> State:
        x = normal(1, n // 8, 8)
        death = -np.log(uniform(2, n // 8)) / np.exp(x @ np.sin(np.arange(1, 9)) / 4)
        censor = 3 * uniform(3, n // 8)
        return {"x": x, "time": np.minimum(death, censor), "died": death <= censor}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        latest = xp.argsort(-inputs["time"])
        x, died = inputs["x"][latest], inputs["died"][latest]
        beta = xp.zeros(x.shape[1])
        for _ in range(5):
            risk = xp.exp(x @ beta)
            total = risk.cumsum()
            average = ((risk[:, None] * x).cumsum(0) / total[:, None])[died]
            hazard = (died / total)[::-1].cumsum()[::-1]
            information = x.T @ ((risk * hazard)[:, None] * x) - average.T @ average
            beta = beta + xp.linalg.solve(information, (x[died] - average).sum(0))
        se = xp.sqrt(xp.diag(xp.linalg.inv(information)))
        return [beta, se, xp.log(risk / total)[died].sum()]


class Periodogram(Program):
    steps = (60, 8, 1, 1)

    def make(self, n: int) -> State:
        i = np.arange(1, n + 1)
        return {"x": 3 * i / n + np.sin(2 * np.pi * i / 50) + normal(1, n)}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x = inputs["x"] - inputs["x"].mean()
        n = x.size
        time = xp.arange(1, n + 1) / n
        centred = time - time.mean()
        x = x - (centred @ x) / (centred @ centred) * centred
        taper = (1 - xp.cos(2 * np.pi * time)) / 2
        power = xp.abs(xp.fft.rfft(x * taper)[1:]) ** 2 / (taper @ taper)
        weights = xp.array([1, 2, 3, 4, 5, 4, 3, 2, 1]) / 25
        smooth = xp.convolve(xp.pad(power, 4, mode="wrap"), weights, mode="valid")
        covariance = xp.fft.irfft(xp.abs(xp.fft.rfft(x)) ** 2, n)
        return [n / (smooth.argmax() + 1), xp.median(smooth), covariance[1:51] / covariance[0]]


class DifferentialExpression(Program):
    steps = (40, 6, 1, 1)

    def make(self, n: int) -> State:
        genes = n // 40
        group = np.tile([1, 2], 20)
        change = np.outer((uniform(1, genes) < 0.1) * normal(2, genes), group == 2)
        level = 3 + 2 * normal(3, genes, 1) + change + 0.4 * normal(4, genes, 40)
        return {"counts": np.floor(np.exp(level)), "group": group}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        counts = inputs["counts"][(inputs["counts"] >= 5).sum(1) >= 20]
        logcpm = xp.log2((counts + 0.5) / counts.sum(0) * 1e6)
        logcpm -= xp.median(logcpm - logcpm.mean(1, keepdims=True), axis=0)
        a, b = logcpm[:, inputs["group"] == 1], logcpm[:, inputs["group"] == 2]
        na, nb = a.shape[1], b.shape[1]
        va, vb = a.var(1, ddof=1) / na, b.var(1, ddof=1) / nb
        change = b.mean(1) - a.mean(1)
        df = (va + vb) ** 2 / (va**2 / (na - 1) + vb**2 / (nb - 1))
        # Both tails of Student's t are an incomplete beta function, which CuPy has too.
        p = special.betainc(df / 2, 0.5, df / (df + change**2 / (va + vb)))
        order = xp.argsort(p)
        rank = xp.arange(1, p.size + 1)
        discoveries = xp.where(p[order] * p.size / rank < 0.05, rank, 0).max()
        return [discoveries, change[order[:20]], -xp.log10(p[order[:20]])]


class ClimateAnomalies(Program):
    steps = (30, 5, 1, 1)

    def make(self, n: int) -> State:
        m = side(n // 120)
        latitude, months = np.linspace(-80, 80, m), np.arange(1, 121)
        season = np.outer(latitude / 8, np.sin(2 * np.pi * months / 12))
        temperature = 14 + season + months / 200 + normal(1, m, m, 120)
        return {"temperature": temperature, "latitude": latitude}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        m = inputs["latitude"].size
        by_month = inputs["temperature"].reshape(m, m, 10, 12)
        anomaly = (by_month - by_month.mean(2, keepdims=True)).reshape(m, m, 120)
        area = xp.cos(xp.deg2rad(inputs["latitude"]))
        series = area @ anomaly.mean(0) / area.sum()
        years = (xp.arange(120) - 59.5) / 12
        trend = anomaly @ years / (years @ years)
        hot = anomaly > 2 * anomaly.std(2, ddof=1, keepdims=True)
        return [series, trend.mean(0), hot.mean((0, 1))]


class ImputeAndScreen(Program):
    steps = (30, 6, 1, 1)

    def make(self, n: int) -> State:
        x = np.exp(0.5 * normal(1, n // 20, 20) + 0.3 * normal(2, n // 20, 1))
        fault = uniform(3, n // 20, 20)
        x[fault < 0.04] = np.nan
        x[fault > 0.99] = -999
        return {"x": x}

    def run(self, inputs: State, loop: Loop) -> list[Array]:
        x = xp.where(inputs["x"] == -999, np.nan, inputs["x"])
        absent = xp.isnan(x)
        x = x[absent.sum(1) <= 3]
        levels = xp.array([0.01, 0.5, 0.99])
        for j in range(x.shape[1]):
            v = x[:, j]
            known = ~xp.isnan(v)
            # Neither clipping the tails nor filling with the median moves the median.
            low, median, high = xp.quantile(v[known], levels)
            v = xp.where(known, xp.minimum(xp.maximum(v, low), high), median) - median
            x[:, j] = v / (1.4826 * xp.median(xp.abs(v)))
        centred = x - x.mean(0)
        distance = (centred @ xp.linalg.inv(xp.cov(x, rowvar=False)) * centred).sum(1)
        odd = special.gammaincc(x.shape[1] / 2, distance / 2) < 0.001
        return [absent.mean(0), odd.sum(), xp.corrcoef(x[~odd], rowvar=False)]


programs = {
    "logistic_irls": LogisticIrls(),
    "mixture_em": MixtureEm(),
    "pca": Pca(),
    "kmeans": Kmeans(),
    "gaussian_process": GaussianProcess(),
    "cox": Cox(),
    "periodogram": Periodogram(),
    "differential_expression": DifferentialExpression(),
    "climate_anomalies": ClimateAnomalies(),
    "impute_and_screen": ImputeAndScreen(),
}
