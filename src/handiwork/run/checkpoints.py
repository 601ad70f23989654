"""Checkpoints: a folder for each, named by its step, that appears whole or not at all."""

import logging
import math
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from handiwork import upgrades
from handiwork.errors import InputError
from handiwork.files import DRAFT_PREFIX, NewerFormatError, Tree, write_atomically
from handiwork.policy.loading import POLICY_FILE, read_policy
from handiwork.policy.trained import TrainedPolicy
from handiwork.registry import UnknownKindError
from handiwork.run.trees import load_tree, save_tree

_log = logging.getLogger(__name__)


class Checkpoints:
    """Keeps the newest ``keep_last``, the best, and every ``keep_every``-th."""

    def __init__(self, run_dir: Path, keep_last: int, keep_every: int | None) -> None:
        self.path = run_dir / "checkpoints"
        self._keep_last, self._keep_every = keep_last, keep_every
        # Of those kept, oldest first: the step, the merit, and the count of saves up to it.
        self._kept: list[tuple[int, float, int]] = []

    @property
    def best(self) -> Path:
        """The one with the highest merit; of equals, the newest."""
        return self.path / str(self._best_of(self._kept))

    def folders(self) -> list[Path]:
        """Those on the disk, newest first."""
        numbered = (entry for entry in self.path.glob("*") if entry.name.isdecimal())
        return sorted(numbered, key=lambda entry: int(entry.name), reverse=True)

    def save(
        self, env_steps: int, merit: float, policy: TrainedPolicy, state: Tree, brief: bool = False
    ) -> None:
        """Older checkpoints are removed only once this one is whole.

        A ``brief`` one counts for nothing, and is kept only until the next.
        """
        number = max((count for _, _, count in self._kept), default=0) + 1
        kept = [*self._kept, (env_steps, -math.inf, 0) if brief else (env_steps, merit, number)]
        counted = [entry for entry in kept if entry[2]]
        wanted = {steps for steps, _, _ in (kept[-1], *counted[-self._keep_last :])}
        wanted.add(self._best_of(kept))
        if self._keep_every:
            wanted |= {steps for steps, _, count in counted if count % self._keep_every == 0}
        dropped = [steps for steps, _, _ in kept if steps not in wanted]
        kept = [entry for entry in kept if entry[0] in wanted]

        draft = self._draft()
        try:
            draft.mkdir(parents=True)
            policy.save(draft / POLICY_FILE)
            tree = {"kept": kept, "dropped": dropped, "state": state}
            save_tree(draft, "checkpoint", tree)
            draft.rename(self.path / str(env_steps))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self._kept = kept
        self._tidy(dropped)

    def load_newest(self, settings: Mapping[str, Any]) -> Tree | None:
        """The state in the newest whole checkpoint. Damaged newer ones are warned of."""
        damaged: dict[Path, InputError] = {}
        for folder in self.folders():
            try:
                read_policy(folder / POLICY_FILE)
                tree, version = load_tree(folder, "checkpoint")
            except (NewerFormatError, UnknownKindError):
                raise
            except InputError as error:
                damaged[folder] = error
                continue
            for newer, reason in damaged.items():
                aside = newer.rename(f"{newer}-damaged-{uuid.uuid4().hex[:4]}")
                _log.warning("%s; moved it to %s, and going on from %s", reason, aside, folder)
            entries = map(tuple, tree["kept"])
            self._kept = [entry for entry in entries if (self.path / str(entry[0])).is_dir()]
            self._tidy(tree["dropped"])
            return upgrades.checkpoint(tree["state"], version, settings)
        if damaged:
            raise InputError(
                f"no checkpoint is whole: {next(iter(damaged.values()))}. "
                f"To start from the beginning, remove {self.path}"
            )
        self._tidy([])
        return None

    def _tidy(self, dropped: list[int]) -> None:
        """Remove those checkpoints and any drafts, and mark the best."""
        if self._kept:
            self._mark_best()
        for steps in dropped:
            with suppress(FileNotFoundError):
                (self.path / str(steps)).rename(self._draft())  # never half there under its name
        for draft in self.path.glob(f"{DRAFT_PREFIX}*"):
            if draft.is_symlink():
                draft.unlink()
            else:
                shutil.rmtree(draft)

    def _mark_best(self) -> None:
        """Windows and some file systems have no links. ``best`` then holds a copy of the policy."""
        best, link = self.path / "best", self._draft()
        try:
            link.symlink_to(self.best.name, target_is_directory=True)
            link.replace(best)
        except OSError:
            if best.is_symlink():  # from another system, or one that Windows cannot replace
                best.unlink()
            best.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # the user has removed it
                write_atomically(best / POLICY_FILE, (self.best / POLICY_FILE).read_bytes())

    def _draft(self) -> Path:
        return self.path / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"

    @staticmethod
    def _best_of(kept: list[tuple[int, float, int]]) -> int:
        return max(kept, key=lambda entry: (entry[1], entry[2] > 0, entry[0]))[0]
