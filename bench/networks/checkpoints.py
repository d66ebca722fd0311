"""Times MXNet's predictions from checkpoints.

Usage: checkpoints.py FOLDER FIXTURES SECONDS

The checkpoints are the five small ones in FIXTURES, and some of MXNet's own networks at full size
with random weights. Each goes to FOLDER, with its inputs and MXNet's result.
"""

import importlib
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from clock import median_ms

mx = importlib.import_module("mxnet")
np = importlib.import_module("numpy")

LARGE = ("resnet18_v1", "mobilenet1.0", "squeezenet1.1")


def measure(folder: Path, name: str, data: Any, batch: int, seconds: float) -> None:
    symbol, weights, statistics = mx.model.load_checkpoint(str(folder / name), 1)
    labels = [own for own in symbol.list_arguments() if own.endswith("label")]
    module = mx.mod.Module(symbol, label_names=labels)
    module.bind([("data", (batch, *data.shape[1:]))], for_training=False)
    module.set_params(weights, statistics, allow_missing=True)
    batches = mx.io.NDArrayIter(data, batch_size=batch)

    def call() -> object:
        return module.predict(batches).asnumpy()

    mx.nd.save(str(folder / f"{name}-{batch}.data"), {"X": data, "result": mx.nd.array(call())})
    print("peer", name, batch, f"{median_ms(call, seconds):.3f}", flush=True)


def main(folder: Path, fixtures: Path, seconds: float) -> None:
    mx.random.seed(1)
    for own in json.loads((fixtures / "manifest.json").read_text())["checkpoints"]:
        for file in fixtures.glob(own["name"] + "-*"):
            shutil.copyfile(file, folder / file.name)
        data = np.resize(own["input"]["values"], (4096, *own["input"]["dim"][-2::-1]))
        measure(folder, own["name"], mx.nd.array(data), 128, seconds)
    for name in LARGE:
        network = mx.gluon.model_zoo.vision.get_model(name)
        network.initialize(mx.init.Xavier(factor_type="in", magnitude=6))
        network.hybridize()
        network(mx.nd.zeros((1, 3, 224, 224)))
        network.export(str(folder / name), 1)
        for batch in (1, 32):
            measure(folder, name, mx.nd.random.normal(shape=(batch, 3, 224, 224)), batch, seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
