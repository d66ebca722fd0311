"""Times Python's xgboost on CuPy. Usage: python xgboost_peer.py DATA.npz

Prints the path of its library, and then the milliseconds of training and of predicting.
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

cupy = importlib.import_module("cupy")
numpy = importlib.import_module("numpy")
xgboost = importlib.import_module("xgboost")


def milliseconds(work: Callable[[], object], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        return 1000 * (time.perf_counter() - start)

    return statistics.median([once() for _ in range(runs + 1)][1:])


def main(file: str) -> None:
    data = numpy.load(file)
    x, y = cupy.ascontiguousarray(cupy.asarray(data["x"])), cupy.asarray(data["y"])

    def train() -> Any:
        return xgboost.train({"device": "cuda", "seed": 1}, xgboost.QuantileDMatrix(x, y), 100)

    model = train()
    print(xgboost.libpath.find_lib_path()[0])
    print(milliseconds(train, 5))
    print(milliseconds(lambda: model.inplace_predict(x), 200))


if __name__ == "__main__":
    main(sys.argv[1])
