"""Times the peers. Usage: python peers.py DEVICE DTYPE SIDE SECONDS

Prints one line for each: library, workload, milliseconds.
"""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[], object]


def milliseconds(work: Work, wait: Work, seconds: float) -> float:
    """The mean of a sustained loop that keeps each result until the next one is made."""
    kept: list[object] = [None]
    rounds = 0
    start = time.perf_counter()
    while True:
        kept[0] = work()
        wait()
        rounds += 1
        elapsed = time.perf_counter() - start
        if elapsed >= seconds:
            return 1000 * elapsed / rounds


def report(library: str, works: dict[str, Work], wait: Work, seconds: float) -> None:
    for name, work in works.items():
        milliseconds(work, wait, 0)
        milliseconds(work, wait, seconds / 4)
        print(f"{library},{name},{milliseconds(work, wait, seconds)}")


def workloads(module: Any, inputs: list[Any], dense: Callable[[Any], Any]) -> dict[str, Work]:
    a, b, c = inputs
    return {
        "add": lambda: a + b,
        "chain": lambda: module.tanh(a * b + c) * 0.5 + a / (b + 2),
        "sse": lambda: float(((a - b) ** 2).sum()),
        "transpose": lambda: dense(a.T),
    }


def main(device: str, dtype: str, side: int, seconds: float) -> None:
    on_gpu = device == "gpu"
    torch = importlib.import_module("torch")
    wait: Work = torch.cuda.synchronize if on_gpu else lambda: None

    library = "CuPy" if on_gpu else "NumPy"
    module = importlib.import_module(library.lower())
    generator = module.random.default_rng(1)
    arrays = [generator.random((side, side), dtype=dtype) for _ in range(3)]
    report(library, workloads(module, arrays, module.ascontiguousarray), wait, seconds)

    tensors = [torch.from_dlpack(array).clone() for array in arrays]
    report("PyTorch", workloads(torch, tensors, torch.Tensor.contiguous), wait, seconds)
    report("limit", {"copy": lambda: tensors[1].copy_(tensors[0])}, wait, seconds)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
