"""`export`: choosing the format, and writing the file."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated

import tyro

from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.files import new_file, user_path
from handiwork.policy.loading import Model, ModelLocation, load_trained
from handiwork.settings import Location, OneOf, Settings

_SUFFIXES = {"kinitro": (".tar.gz", ".tgz"), "onnx": (".onnx",)}


@dataclass(frozen=True)
class Options(Settings):
    """Write a policy for use elsewhere: handiwork export --model-path zoo:mt10 --out mt10.onnx"""

    model_path: Annotated[str, ModelLocation(), tyro.conf.arg(metavar="MODEL")]
    """The policy to export: a file, a run or checkpoint folder, or zoo:NAME."""
    out: Annotated[str, Location(), tyro.conf.arg(metavar="FILE")]
    """Output file, such as submission.tar.gz or policy.onnx."""
    format: Annotated[
        str | None, OneOf(tuple(_SUFFIXES)), tyro.conf.arg(metavar="{kinitro,onnx}")
    ] = None
    """Output format: a Kinitro submission or an ONNX graph. By default the suffix decides."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASK")] = None
    """The task that a state policy's submission plays, or the only task of an ONNX graph."""


def export(
    policy: Model,
    out: str | os.PathLike[str],
    *,
    task: str | None = None,
    format: str | None = None,
) -> Path:
    """Write a trained policy as an ONNX graph or a Kinitro submission, and return the file.

    Args:
        policy: A trained policy, or anything that `handiwork.load` reads one from.
        out: A file whose name ends in ``.onnx`` or ``.tar.gz``.
        task: The task that a submission plays, or the only one of a graph.
        format: ``"onnx"`` or ``"kinitro"``, where the name does not say.
    """
    return write_export(Options(policy, out, format, task))  # type: ignore[arg-type]


def write_export(options: Options) -> Path:
    out = user_path(options.out)
    name = out.name.lower()
    named = next((kind for kind, ends in _SUFFIXES.items() if name.endswith(ends)), None)
    if (kind := options.format or named) is None:
        raise InputError(f"{out.name} does not say what to write; give --format kinitro or onnx")
    if named != kind and out.suffix:  # which also keeps a policy's own file from being replaced
        raise InputError(f"a {kind} file's name ends in {_SUFFIXES[kind][0]}, unlike {out.name}")
    if kind == "onnx":
        require("onnx", "--format onnx")
    policy = load_trained(options.model_path, "export")
    policy.check_standalone()
    task = None if options.task is None else policy.task_name(options.task)
    with new_file(out) as draft:
        import_module(f"handiwork.exports.{kind}").write(policy, task, draft)
    return out
