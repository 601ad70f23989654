"""A frozen, pretrained ResNet's first two stages, whose outputs are a feature for each cell."""

import os
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.files import Arrays, user_path
from handiwork.policy.layers import Layers, Shapes, shapes_of

FEATURES = 128
_FILE = "model.safetensors"
_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet's
_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_NORMS = {"conv1": "bn1", "conv2": "bn2", "0": "1"}  # the batch norm after each convolution


def features(net: Layers, frames: Any) -> Any:
    """From frames (n, height, width, 3) to (n, cells, `FEATURES`)."""
    x = net.max_pool(net.relu(net.conv("conv1", (frames - _MEAN) / _STD, 64, 7, 2)))
    for block, width in ("1.0", 64), ("1.1", 64), ("2.0", FEATURES), ("2.1", FEATURES):
        stride, name = 1 + (width != x.shape[-1]), f"layer{block}"
        inner = net.relu(net.conv(f"{name}.conv1", x, width, 3, stride))
        skipped = net.conv(f"{name}.downsample.0", x, width, 1, 2) if stride > 1 else x
        x = net.relu(skipped + net.conv(f"{name}.conv2", inner, width, 3))
    return x.reshape(len(x), x.shape[1] * x.shape[2], FEATURES)


def shapes() -> Shapes:
    return shapes_of(lambda net: features(net, np.zeros((1, 8, 8, 3), np.float32)))


def load(name: str) -> Arrays:
    """A ResNet-18 of timm's or torchvision's, with batch norm folded into its convolutions."""
    wanted, weights, file = shapes(), {}, _locate(name)
    try:
        stored = safetensors.numpy.load_file(file)
        for layer in (key.removesuffix("/bias") for key in wanted if key.endswith("/bias")):
            stem, dot, last = layer.rpartition(".")
            scale, bias, mean, variance = (
                stored[f"{stem}{dot}{_NORMS[last]}.{part}"].astype(np.float32)
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale /= np.sqrt(variance + 1e-5)
            kernel = stored[f"{layer}.weight"].transpose(2, 3, 1, 0) * scale
            weights[f"{layer}/kernel"] = kernel.reshape(wanted[f"{layer}/kernel"]).astype("f4")
            weights[f"{layer}/bias"] = bias - mean * scale
        if "layer1.2.conv1.weight" in stored:
            raise KeyError("more blocks")
    except (KeyError, ValueError, TypeError, OSError, SafetensorError):
        raise InputError(
            f"the backbone {name} is no ResNet-18 in a safetensors file; try timm/resnet18.a1_in1k"
        ) from None
    return weights


def _locate(name: str) -> str:
    for path in user_path(name), user_path(name) / _FILE:
        if os.path.isfile(path):  # noqa: PTH113 (Path's own raises on an overlong name)
            return str(path)
    require("backbone", "downloading a backbone")
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(name, _FILE)
    except Exception as error:  # those of its HTTP library share no other base
        raise InputError(
            f"the backbone {name} is no file here, and Hugging Face did not give its {_FILE}: "
            f"{str(error).strip().splitlines()[0]}"
        ) from None
