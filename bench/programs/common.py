"""What the programs share; common.R describes a program's parts."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

np: Any = import_module("numpy")
scipy_special: Any = import_module("scipy.special")

Array = Any
State = dict[str, Array]
Loop = Callable[[State], State]

LIBRARIES = {
    "numpy": ("numpy", "scipy.special"),
    "jax": ("jax.numpy", "jax.scipy.special"),
    "cupy": ("cupy", "cupyx.scipy.special"),
}
xp: Any = np
special: Any = scipy_special


def use(who: str) -> None:
    """Choose the array library. Call this before importing any programs."""
    global xp, special
    xp, special = map(import_module, LIBRARIES[who])


class Program:
    steps: tuple[int, int, int, int]
    make: Callable[..., State]
    run: Callable[..., list[Array]]

    def count(self, n: int) -> int:
        return self.steps[min(max(round(math.log10(n)) - 4, 0), 3)]


def assign(a: Array, index: Any, value: Array) -> Array:
    """`a[index] = value`, in place where the library allows it."""
    if hasattr(a, "at"):
        return a.at[index].set(value)
    a[index] = value
    return a


def uniform(seed: int, *shape: int) -> Array:
    modulus, jump, size = 2**26 - 5, 26590841, math.prod(shape)
    x = np.array([(seed * 1000003 + 12345) ** 2 % modulus])
    while x.size < size:
        x = np.concatenate([x, x[: size - x.size] * jump % modulus])
        jump = jump**2 % modulus
    return (x / modulus).reshape(shape, order="F")


def normal(seed: int, *shape: int) -> Array:
    return scipy_special.ndtri(uniform(seed, *shape))


def side(n: int, rank: int = 2) -> int:
    return round(math.pow(n, 1 / rank))


def checksum(results: list[Array]) -> float:
    flat = (np.ravel(x, order="F") for x in results)
    return sum(math.log((abs(x) + x / 2) @ (1 + np.arange(1, x.size + 1) % 7)) for x in flat)
