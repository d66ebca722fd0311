"""The Python side of sharing arrays with mxnd. Addresses cross as text, which R cannot round."""

import ctypes
import importlib
import json
from types import SimpleNamespace
from typing import Any

KEYS = ("data", "mask", "shape", "stream", "strides", "typestr", "version")
DLPACK_CUDA = (2, 13)
DLPACK_VERSION = (1, 0)
LEGACY_STREAM = 1

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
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


def dlpack_capsule(tensor: Any) -> tuple[str, object]:
    """The name and address of a capsule of `tensor`, with a space between; then the capsule."""
    stream = LEGACY_STREAM if tensor.__dlpack_device__()[0] in DLPACK_CUDA else None
    try:
        # Only the versioned struct can say "read-only", so some producers export no other.
        capsule = tensor.__dlpack__(stream=stream, max_version=DLPACK_VERSION)
    except TypeError:
        # A producer from before DLPack 1.0 does not know the argument.
        capsule = tensor.__dlpack__(stream=stream)
    name = capsule_name(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise ValueError(f"__dlpack__ gave a capsule named {name!r}, which holds no unused tensor.")
    return f"{name.decode()} {capsule_pointer(capsule, name)}", capsule


def describe(x: Any) -> tuple[str, str, object]:
    """How to read `x`: "json" and its interface, or "dlpack" and its capsule; then the owner."""
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array_interface__"):
        # PyTorch does not share a tensor that records gradients, nor apply a pending negation.
        tensor = x.detach().resolve_neg() if hasattr(x, "resolve_neg") else x
        return ("dlpack", *dlpack_capsule(tensor))
    if hasattr(x, "__cuda_array_interface__"):
        return "json", json.dumps(essentials(x.__cuda_array_interface__)), x
    numpy = importlib.import_module("numpy")
    values, valid = numpy.asarray(x), None
    interface = essentials(values.__array_interface__)
    if numpy.ma.is_masked(x):
        valid = numpy.asarray(~numpy.ma.getmaskarray(x))
        interface["mask"] = essentials(valid.__array_interface__)
    return "json", json.dumps(interface), (values, valid)
