"""PyTorch's twins of the three networks in demo/.

Usage: networks.py FOLDER DEVICE WEIGHTS SECONDS BATCH...

For each network and batch, this saves the inputs and the result in FOLDER, and prints the time of
a call. WEIGHTS is a folder with the publishers' files, or "random", whose weights are saved too.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from clock import median_ms

np = importlib.import_module("numpy")
torch = importlib.import_module("torch")
F = importlib.import_module("torch.nn.functional")

Tensor = Any
Weights = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]
TOKENS = 128


def resnet18(w: Weights, images: Tensor) -> Tensor:
    def convolve(x: Tensor, name: str, norm: str, stride: int = 1) -> Tensor:
        kernel = w[f"{name}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = (w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(x, *parts)

    x = F.max_pool2d(convolve(images, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{k}" for stage in range(1, 5) for k in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in w else 1
        y = convolve(x, f"{block}.conv1", f"{block}.bn1", stride).relu_()
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = y.add_(x).relu_()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"])


def attend(parts: list[Tensor], mask: Tensor | None) -> Tensor:
    query, key, value = (part.unflatten(-1, (12, -1)).transpose(1, 2) for part in parts)
    y = F.scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
    return y.transpose(1, 2).flatten(2)


def layer_norm(w: Weights, x: Tensor, name: str, eps: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"], eps)


def minilm(w: Weights, ids: Tensor, lengths: Tensor) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    mask = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
    x = F.embedding(ids, w["embeddings.word_embeddings.weight"])
    x = x + w["embeddings.token_type_embeddings.weight"][0]
    x = x + w["embeddings.position_embeddings.weight"][: ids.shape[1]]
    x = layer_norm(w, x, "embeddings.LayerNorm", 1e-12)
    for layer in (f"encoder.layer.{k}" for k in range(6)):
        parts = [linear(x, f"{layer}.attention.self.{own}") for own in ("query", "key", "value")]
        y = linear(attend(parts, mask[:, None, None]), f"{layer}.attention.output.dense")
        x = layer_norm(w, x + y, f"{layer}.attention.output.LayerNorm", 1e-12)
        y = linear(F.gelu(linear(x, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
        x = layer_norm(w, x + y, f"{layer}.output.LayerNorm", 1e-12)
    return F.normalize((x * mask[..., None]).sum(1))


def distilgpt2(w: Weights, ids: Tensor, lengths: Tensor) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return F.linear(x, w[f"{name}.weight"].T, w[f"{name}.bias"])

    words = w["transformer.wte.weight"]
    x = F.embedding(ids, words) + w["transformer.wpe.weight"][: ids.shape[1]]
    for layer in (f"transformer.h.{k}" for k in range(6)):
        y = linear(layer_norm(w, x, f"{layer}.ln_1", 1e-5), f"{layer}.attn.c_attn")
        x = x + linear(attend(list(y.chunk(3, -1)), None), f"{layer}.attn.c_proj")
        y = linear(layer_norm(w, x, f"{layer}.ln_2", 1e-5), f"{layer}.mlp.c_fc")
        x = x + linear(F.gelu(y, approximate="tanh"), f"{layer}.mlp.c_proj")
    last = x[torch.arange(len(x), device=ids.device), lengths - 1]
    return F.linear(layer_norm(w, last, "transformer.ln_f", 1e-5), words)


def vectors(name: str, size: int, parts: str = "weight bias") -> Shapes:
    return {f"{name}.{part}": (size,) for part in parts.split()}


def resnet18_shapes() -> Shapes:
    layers = [("conv1", "bn1", 64, 3, 7)]
    for stage, size in enumerate((64, 128, 256, 512), 1):
        for k, before in enumerate((max(64, size // 2), size)):
            block = f"layer{stage}.{k}"
            layers.append((f"{block}.conv1", f"{block}.bn1", size, before, 3))
            layers.append((f"{block}.conv2", f"{block}.bn2", size, size, 3))
            if before < size:
                layers.append((f"{block}.downsample.0", f"{block}.downsample.1", size, before, 1))
    shapes: Shapes = {"fc.weight": (1000, 512), "fc.bias": (1000,)}
    for name, norm, size, before, side in layers:
        shapes[f"{name}.weight"] = (size, before, side, side)
        shapes |= vectors(norm, size, "weight bias running_mean running_var")
    return shapes


def minilm_shapes() -> Shapes:
    shapes = vectors("embeddings.LayerNorm", 384)
    for name, count in (("word", 30522), ("position", 512), ("token_type", 2)):
        shapes[f"embeddings.{name}_embeddings.weight"] = (count, 384)
    square = ("self.query", "self.key", "self.value", "output.dense")
    sizes = {f"attention.{name}": (384, 384) for name in square}
    sizes |= {"intermediate.dense": (1536, 384), "output.dense": (384, 1536)}
    for layer in (f"encoder.layer.{k}" for k in range(6)):
        for name, size in sizes.items():
            shapes |= {f"{layer}.{name}.weight": size, f"{layer}.{name}.bias": size[:1]}
        for name in ("attention.output", "output"):
            shapes |= vectors(f"{layer}.{name}.LayerNorm", 384)
    return shapes


def distilgpt2_shapes() -> Shapes:
    shapes = vectors("ln_f", 768) | {"wte.weight": (50257, 768), "wpe.weight": (1024, 768)}
    sizes = {"attn.c_attn": (768, 2304), "attn.c_proj": (768, 768)}
    sizes |= {"mlp.c_fc": (768, 3072), "mlp.c_proj": (3072, 768)}
    for layer in (f"h.{k}" for k in range(6)):
        for name, size in sizes.items():
            shapes |= {f"{layer}.{name}.weight": size, f"{layer}.{name}.bias": size[1:]}
        shapes |= vectors(f"{layer}.ln_1", 768) | vectors(f"{layer}.ln_2", 768)
    return {f"transformer.{name}": shape for name, shape in shapes.items()}


NETWORKS: list[tuple[Callable[..., Tensor], str, Callable[[], Shapes]]] = [
    (resnet18, "timm/resnet18.a1_in1k", resnet18_shapes),
    (minilm, "sentence-transformers/all-MiniLM-L6-v2", minilm_shapes),
    (distilgpt2, "distilbert/distilgpt2", distilgpt2_shapes),
]


def random_weights(shapes: Shapes) -> Weights:
    def draw(name: str, shape: tuple[int, ...]) -> Tensor:
        is_scale = len(shape) == 1 and name.endswith(("weight", "var"))
        return torch.randn(shape) * 0.02 + is_scale

    return {name: draw(name, shape) for name, shape in shapes.items()}


def inputs_for(network: Callable[..., Tensor], batch: int) -> Weights:
    if network is resnet18:
        return {"images": torch.randn(batch, 3, 224, 224)}
    lengths = torch.randint(TOKENS // 2, TOKENS + 1, (batch,))
    return {"ids": torch.randint(1000, 30000, (batch, TOKENS)), "lengths": lengths}


def save(path: Path, arrays: Weights) -> None:
    np.savez(path, **{name: own.cpu().numpy() for name, own in arrays.items()})


def on_host(network: Callable[..., Tensor], weights: Weights, inputs: Weights) -> Tensor:
    with torch.inference_mode():
        return network(weights, **inputs).cpu()


def main(folder: Path, device: str, source: str, seconds: float, batches: list[int]) -> None:
    torch.manual_seed(1)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    for network, model, shapes in NETWORKS:
        name = network.__name__
        if source == "random":
            weights = random_weights(shapes())
            save(folder / f"{name}.npz", weights)
        else:
            load_file = importlib.import_module("safetensors.torch").load_file
            weights = load_file(Path(source, model, "model.safetensors"))
        weights = {key: own.to(device, copy=True) for key, own in weights.items()}
        for batch in batches:
            inputs = {key: own.to(device) for key, own in inputs_for(network, batch).items()}
            call = partial(on_host, network, weights, inputs)
            save(folder / f"{name}-{batch}.npz", inputs | {"result": call()})
            print("peer", name, batch, f"{median_ms(call, seconds):.3f}", flush=True)


if __name__ == "__main__":
    place, device, source, seconds, *batches = sys.argv[1:]
    main(Path(place), device, source, float(seconds), [int(own) for own in batches])
