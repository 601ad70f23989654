"""A tree of arrays and JSON values, stored in a folder."""

from pathlib import Path
from typing import Any

import numpy as np

from handiwork.files import Arrays, Tree, load_arrays, save_arrays

_MAIN_FILE = "state.safetensors"
_BYTES_PER_PART = 2**22  # a file is built in memory, so large states go in several


def save_tree(folder: Path, kind: str, tree: Tree) -> None:
    arrays: Arrays = {}

    def outline(node: Any, path: str) -> Any:
        if isinstance(node, dict):
            return {key: outline(child, f"{path}/{key}") for key, child in node.items()}
        if isinstance(node, np.ndarray | np.generic):
            arrays[path] = np.asarray(node)
            return {"$array": path}
        return node

    skeleton = outline(tree, "")
    parts: list[Arrays] = [{}]
    for path, array in arrays.items():
        if sum(held.nbytes for held in parts[-1].values()) >= _BYTES_PER_PART:
            parts.append({})
        parts[-1][path] = array
    for index, part in enumerate(parts):
        save_arrays(_part_file(folder, index), kind, {}, part)
    save_arrays(folder / _MAIN_FILE, kind, {"tree": skeleton, "parts": len(parts)}, {})


def load_tree(folder: Path, kind: str) -> tuple[Tree, int]:
    """The tree, and the version that it was written as."""
    header, arrays = load_arrays(folder / _MAIN_FILE, kind)
    for index in range(header["parts"]):
        arrays |= load_arrays(_part_file(folder, index), kind)[1]

    def filled(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$array" in node:
            return arrays.pop(node["$array"])
        return {key: filled(child) for key, child in node.items()}

    return filled(header["tree"]), header["version"]


def _part_file(folder: Path, index: int) -> Path:
    return folder / f"arrays-{index}.safetensors"
