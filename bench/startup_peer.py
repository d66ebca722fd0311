"""Prints PyTorch's milliseconds for each step of startup.R."""

import importlib
import time
from typing import Any

from timing import milliseconds

torch = importlib.import_module("torch")


def chain(a: Any, b: Any, c: Any) -> Any:
    return torch.tanh(a * b + c) * 0.5 + a / (b + 2)


def main() -> None:
    wait = torch.cuda.synchronize
    doubles = torch.rand(2**26, dtype=torch.float64)
    x = doubles.to("cuda", torch.float32)
    print(milliseconds(lambda: doubles.to("cuda", torch.float32), wait, 1))
    print(milliseconds(lambda: x.to("cpu", torch.float64), wait, 1))

    inputs = [torch.rand(2**28, device="cuda") for _ in range(3)]
    compiled = torch.compile(chain)
    start = time.perf_counter()
    compiled(*inputs)
    wait()
    print(1000 * (time.perf_counter() - start))
    print(milliseconds(lambda: compiled(*inputs), wait, 1))


if __name__ == "__main__":
    main()
