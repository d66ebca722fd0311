"""The Python side of sharing arrays with mxnd. Addresses cross as text, which R cannot round."""

import ctypes
import importlib
import json
from types import SimpleNamespace
from typing import Any

KEYS = ("data", "mask", "shape", "stream", "strides", "typestr", "version")
DLPACK_CUDA = (2, 13)
LEGACY_STREAM = 1

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def wrap(text: str, owner: object, on_gpu: bool) -> object:
    """A NumPy or CuPy array over the memory that `text` describes. It keeps `owner` alive."""
    interface = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}
    name = "__cuda_array_interface__" if on_gpu else "__array_interface__"
    holder = SimpleNamespace(owner=owner, **{name: interface})
    return importlib.import_module("cupy" if on_gpu else "numpy").asarray(holder)


def essentials(interface: dict[str, Any]) -> dict[str, Any]:
    kept = {key: interface.get(key) for key in KEYS}
    if kept["mask"] is not None:
        kept["mask"] = essentials(kept["mask"].__cuda_array_interface__)
    return kept


def describe(x: Any) -> tuple[str, str, object]:
    """How to read `x`: "json" and its interface, or "dlpack" and an address; then the owner."""
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array_interface__"):
        # PyTorch does not share a tensor that records gradients, nor apply a pending negation.
        tensor = x.detach().resolve_neg() if hasattr(x, "resolve_neg") else x
        on_gpu = tensor.__dlpack_device__()[0] in DLPACK_CUDA
        capsule = tensor.__dlpack__(stream=LEGACY_STREAM if on_gpu else None)
        return "dlpack", str(capsule_pointer(capsule, b"dltensor")), capsule
    if hasattr(x, "__cuda_array_interface__"):
        return "json", json.dumps(essentials(x.__cuda_array_interface__)), x
    numpy = importlib.import_module("numpy")
    values, valid = numpy.asarray(x), None
    interface = essentials(values.__array_interface__)
    if numpy.ma.is_masked(x):
        valid = numpy.asarray(~numpy.ma.getmaskarray(x))
        interface["mask"] = essentials(valid.__array_interface__)
    return "json", json.dumps(interface), (values, valid)
