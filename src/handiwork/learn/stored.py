"""A learner's weights and optimisers in a checkpoint, under names that the format fixes.

Each named tuple declares the names that its fields are stored as, so that renaming a field, here
or in Optax, changes no file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import optax

T = TypeVar("T", bound=type)

_NAMES: dict[type, list[str]] = {optax.ScaleByAdamState: ["steps", "first_moment", "second_moment"]}


def stored_as(names: str) -> Callable[[T], T]:
    """Decorates a named tuple. ``names`` has a word for each field, in order."""

    def declare(kind: T) -> T:
        _NAMES[kind] = names.split()
        return kind

    return declare


def to_stored(tree: Any) -> Any:
    """Nested dicts of NumPy arrays."""
    if (children := _children(tree)) is None:
        return None if tree is None else np.array(tree)
    return {name: to_stored(child) for name, child in children.items()}


def from_stored(like: Any, stored: Any) -> Any:
    """The inverse of `to_stored`, for a tree with the structure of ``like``."""
    if (children := _children(like)) is None:
        return stored
    filled = {name: from_stored(child, stored[name]) for name, child in children.items()}
    if isinstance(like, dict):
        return filled
    return like._make(filled.values()) if type(like) in _NAMES else type(like)(filled.values())


def _children(node: Any) -> dict[str, Any] | None:
    if hasattr(node, "_fields"):
        return dict(zip(_NAMES[type(node)], node, strict=True))
    if isinstance(node, list | tuple):
        return {str(index): child for index, child in enumerate(node)}
    return node if isinstance(node, dict) else None
