"""Writing a folder of demonstrations, which an interrupted recording can resume."""

import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handiwork.data import folder, lerobot, minari
from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot import writing as lerobot_writing
from handiwork.errors import InputError, check_choice
from handiwork.extras import require
from handiwork.files import (
    DRAFT_PREFIX,
    LOCK_FILE,
    locked,
    new_folder,
    unusable,
    user_path,
    writing,
)
from handiwork.settings import Location

FORMATS = ("handiwork", "minari", "lerobot")
UNFINISHED = "unfinished"
_KIND = "recording"
_INDEXES = (folder.INDEX_FILE, "meta")


class Batch(NamedTuple):
    """Episodes that were played in parallel, and the recording's position after them."""

    episodes: list[Demonstration]
    played: int  # episodes so far, those left out included
    random_state: dict[str, Any]


class Writer:
    """``settings`` are all that decides the episodes, as JSON values.

    A LeRobot dataset needs a ``view``, and is made of the batches that were kept.
    """

    def __init__(
        self,
        out: str,
        format_: str,
        settings: Mapping[str, Any],
        view: lerobot_writing.View | None = None,
    ) -> None:
        self._path = user_path(Location().check("out", out))
        self._unfinished, self._settings = self._path / UNFINISHED, dict(settings)
        self._format, self._view = check_choice("format", format_, FORMATS), view
        if self._format != "handiwork":
            require(self._format, f"--format {self._format}")

    @contextmanager
    def claim(self) -> Iterator[Batch | None]:
        """Lock the folder, and give the last batch that an interrupted recording kept."""
        existed = self._check()
        with locked(self._path, _KIND):
            try:
                self._check()  # another writer may have come and gone meanwhile
                last = self._last_batch()
                for entry in self._path.iterdir():
                    if entry.name not in (LOCK_FILE, UNFINISHED):
                        (shutil.rmtree if entry.is_dir() else Path.unlink)(entry)
                self._unfinished.mkdir(exist_ok=True)
                yield last
            finally:
                with suppress(OSError):  # only an empty folder goes
                    self._unfinished.rmdir()
                with suppress(OSError):
                    (self._path / LOCK_FILE).unlink()
                    if not existed:
                        self._path.rmdir()

    def keep(self, batch: Batch) -> None:
        notes = {"played": batch.played, "random_state": batch.random_state}
        file = self._unfinished / f"{batch.played}.safetensors"
        if batch.episodes:
            if self._view:  # the part comes last, since it marks the batch as done
                video = file.with_suffix(".mp4")
                notes["filmed"] = lerobot_writing.film(video, batch.episodes, self._view)
            folder.save_part(file, batch.episodes, notes | {"settings": self._settings})

    def kept(self) -> Iterator[Demonstration]:
        """An environment may report success only when there is one, in a later batch."""
        reports = any(episode.successes is not None for episode in self._stored())
        for episode in self._stored():
            if reports and episode.successes is None:
                episode = replace(episode, successes=np.zeros(len(episode.actions), bool))
            yield episode

    def finish(self, episodes: Iterable[Demonstration], source: Mapping[str, Any]) -> None:
        """``source`` says where the episodes came from."""
        whole = self._path / f"{DRAFT_PREFIX}whole"
        with writing(self._path), new_folder(whole) as draft:
            if self._view:
                deque(episodes, maxlen=0)  # whoever gave them counts and checks them
                lerobot_writing.write(draft, self._parts(), self._view, source)
            elif self._format == "minari":
                minari.write(draft, episodes, source, self._path.resolve().name)
            else:
                folder.write(draft, episodes, source)
        # Readers look for the index, so it comes last.
        for entry in sorted(whole.iterdir(), key=lambda entry: entry.name in _INDEXES):
            entry.rename(self._path / entry.name)
        self._unfinished.rename(whole / UNFINISHED)
        shutil.rmtree(whole)

    def _stored(self) -> Iterator[Demonstration]:
        for file in self._files():
            yield from folder.load_part(file)[0]

    def _parts(self) -> Iterator[lerobot_writing.Part]:
        for file in self._files():
            episodes, header = folder.load_part(file)
            yield lerobot_writing.Part(episodes, file.with_suffix(".mp4"), header["filmed"])

    def _check(self) -> bool:
        """Refuse a folder with anything that a recording did not leave. Say if it exists."""
        try:
            entries = list(self._path.iterdir()) if (exists := self._path.exists()) else []
            own = [LOCK_FILE, f"{DRAFT_PREFIX}*"]
            videos = (f for f in self._unfinished.glob("*.mp4") if f.stem.isdecimal())
            others = set(self._unfinished.glob("*")) - {*self._files(), *videos}
            if self._unfinished.is_dir() and all(f.name.startswith(DRAFT_PREFIX) for f in others):
                own.append(UNFINISHED)
            if self._files():  # `finish` may have been cut off
                own += folder.FILES
                if (self._path / "data" / minari.METADATA_FILE).exists():
                    own.append("data")
                if self._view:
                    own += lerobot.FOLDERS
        except OSError as error:
            raise unusable(self._path, _KIND, error) from None
        if not all(any(map(entry.match, own)) for entry in entries):
            raise InputError(f"{self._path} is not empty; name a new folder")
        return exists

    def _files(self) -> list[Path]:
        files = (f for f in self._unfinished.glob("*.safetensors") if f.stem.isdecimal())
        return sorted(files, key=lambda file: int(file.stem))

    def _last_batch(self) -> Batch | None:
        if not (files := self._files()):
            return None
        episodes, header = folder.load_part(files[-1])
        theirs, ours = header.get("settings", {}), self._settings
        if differing := [name for name in theirs | ours if theirs.get(name) != ours.get(name)]:
            found = (f"{n} is {theirs.get(n)} there and {ours.get(n)} here" for n in differing)
            raise InputError(
                f"{self._path} holds an unfinished recording with other settings: "
                f"{'; '.join(found)}. Repeat its command to finish it, or name a new folder"
            )
        return Batch(episodes, header["played"], header["random_state"])
