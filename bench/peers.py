"""Times the peers. compare.R runs this, with its own arguments.

Arrays have R's dims reversed, so that each workload crosses memory as ours does.
Prints one line for each: library, workload, milliseconds.
"""

import importlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from timing import Work, argument, milliseconds

torch = importlib.import_module("torch")

Shape = tuple[int, ...]


def workloads(xp: Any, side: int) -> dict[str, tuple[list[Shape], Callable[..., object]]]:
    """The shapes of each workload's inputs, and its function in the library `xp`."""
    square, tall, small = (side, side), (50, side**2 // 50), (side // 4, side // 4)
    rows = int(argument("rows"))
    oblong = (side**2 // rows, rows)
    images = (max(side**2 // 150528, 1), 3, 224, 224)
    is_torch = xp is torch
    dense = torch.Tensor.contiguous if is_torch else xp.ascontiguousarray

    def softmax(m: Any) -> object:
        powers = xp.exp(m - m.max(axis=1, keepdims=True))
        powers /= powers.sum(axis=1, keepdims=True)
        return powers

    def order(x: Any) -> object:
        return x.argsort(stable=True) if is_torch else xp.argsort(x, kind="stable")

    return {
        "add": ([square] * 2, lambda a, b: a + b),
        "chain": ([square] * 3, lambda a, b, c: xp.tanh(a * b + c) * 0.5 + a / (b + 2)),
        "sse": ([square] * 2, lambda a, b: float(((a - b) ** 2).sum())),
        "column sums": ([oblong], lambda m: m.sum(1)),
        "row sums": ([oblong], lambda m: m.sum(0)),
        "softmax": ([oblong], partial(torch.softmax, dim=1) if is_torch else softmax),
        "transpose": ([oblong], lambda m: dense(m.T)),
        "row-major": ([tall], lambda m: dense(m.T)),
        "permute": ([images], lambda x: dense(xp.moveaxis(x, 1, 3))),
        "pack": ([(128, 100)] * 500, lambda *batches: xp.concatenate(batches)),
        "row counts": ([tall], lambda m: (~xp.isnan(m) & (m != 0)).sum(0)),
        "order": ([(side**2 // 16,)], order),
        "product": ([small] * 2, lambda a, b: a @ b),
        "tiny": ([(8,)], lambda x: x + x),
    }


def main() -> None:
    on_gpu, side = argument("device") == "gpu", int(argument("side"))
    wait: Work = torch.cuda.synchronize if on_gpu else tuple
    library = "CuPy" if on_gpu else "NumPy"
    module = importlib.import_module(library.lower())
    random = partial(module.random.default_rng(1).random, dtype=argument("dtype"))

    def tensor(shape: Shape) -> Any:
        return torch.from_dlpack(random(shape)).clone()

    def report(library: str, name: str, work: Work) -> None:
        print(f"{library},{name},{milliseconds(work, wait, float(argument('seconds')))}")

    sides: list[tuple[str, Any, Any]] = [(library, module, random), ("PyTorch", torch, tensor)]
    for label, xp, make in sides:
        for name, (shapes, work) in workloads(xp, side).items():
            if re.search(argument("only"), name) and not (on_gpu and name == "pack"):
                report(label, name, partial(work, *map(make, shapes)))
    report("limit", "copy", partial(tensor((side, side)).copy_, tensor((side, side))))


if __name__ == "__main__":
    main()
