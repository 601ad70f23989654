"""Weights & Biases, an optional extra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from handiwork.errors import HandiworkError


class WandbLog:
    """Each start of a run is one W&B run, grouped under its folder's name."""

    def __init__(self, project: str, folder: Path, settings: dict[str, Any]) -> None:
        import wandb

        name = folder.resolve().name
        try:
            self._run = wandb.init(
                project=project, name=name, group=name, dir=folder, config=settings
            )
        except wandb.Error as error:
            raise HandiworkError(f"Weights & Biases did not start: {error}") from None

    def log(self, step: int, scalars: Mapping[str, float]) -> None:
        self._run.log(dict(scalars), step=step)

    def close(self) -> None:
        self._run.finish()
