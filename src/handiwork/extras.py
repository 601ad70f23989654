"""Optional dependencies."""

from importlib.util import find_spec

from handiwork.errors import InputError

_MODULES = {
    "backbone": ("huggingface_hub",),
    "dask": ("distributed", "matplotlib", "jinja2"),
    "lerobot": ("pyarrow", "imageio_ffmpeg"),
    "maze": ("gymnasium_robotics",),
    "minari": ("minari", "h5py"),
    "mp4": ("imageio_ffmpeg",),
    "onnx": ("onnx", "onnxruntime"),
    "orbax": ("tensorstore",),
    "panda": ("gymnasium_robotics",),
    "report": ("matplotlib", "jinja2"),
    "wandb": ("wandb",),
    "websocket": ("websockets", "msgpack"),
}


def require(extra: str, purpose: str) -> None:
    """Refuse, with the command that installs it, if the extra is missing."""
    if not all(map(find_spec, _MODULES[extra])):
        raise InputError(f'{purpose} needs an extra: pip install "handiwork[{extra}]"')
