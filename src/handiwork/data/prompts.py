"""The sentence that tells a language-conditioned policy its task."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from handiwork.data.lerobot.reading import labels
from handiwork.errors import InputError, check_integer
from handiwork.files import check_version, read_text, user_path
from handiwork.sim.suites import ALL_TASKS, find_task, is_own

SOURCES = ("handiwork", "lerobot", "evo1")
_THEIR_FILES = {
    "lerobot": "LeRobot's or RLinf's metaworld_config.json",
    "evo1": "Evo-1's tasks.jsonl",
}
_MAX_BYTES = 2**20

PromptsLike = Mapping[str, str] | str | os.PathLike[str]


class Prompts(NamedTuple):
    source: str  # one of `SOURCES`, a file's name, or "given"
    sentences: dict[str, str]


def own_prompt(task: str) -> str:
    """Our sentence, which no other task shares. Outside Meta-World it is the name, in words."""
    return _own().get(task) or task.removesuffix(".py").replace("-", " ").replace("_", " ")


def find_prompts(tasks: Sequence[str], given: PromptsLike | None, expected: str) -> Prompts:
    """The ``given`` ones; or else the ``expected`` project's, if it is installed; or else ours."""
    if isinstance(given, Mapping):
        source, sentences = "given", _by_task(list(given.items()), "prompts")
    elif given is not None:
        source, sentences = user_path(str(given)).name, read_prompts(user_path(str(given)))
    elif expected == "lerobot" and (file := _lerobot_file()):
        source, sentences = expected, {t: own_prompt(t) for t in tasks} | read_prompts(file)
    else:
        if expected in _THEIR_FILES:
            logging.getLogger(__name__).warning(
                "using handiwork's own prompts; for a model that was trained on those in %s, give "
                "that file as --prompts FILE",
                _THEIR_FILES[expected],
            )
        source, sentences = SOURCES[0], {task: own_prompt(task) for task in tasks}
    if missing := [task for task in tasks if task not in sentences]:
        more = f" and {len(missing) - 3} more" * (len(missing) > 3)
        raise InputError(f"the prompts ({source}) have none for {', '.join(missing[:3])}{more}")
    return Prompts(source, {task: sentences[task] for task in tasks})


def read_prompts(path: Path) -> dict[str, str]:
    """A JSON object from tasks to sentences, others' JSON and JSON Lines, or a LeRobot dataset."""
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises on a long name)
        return labels(path)
    text = read_text(path, _MAX_BYTES)
    if path.suffix.lower() == ".jsonl":
        lines = [(at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip()]
        return _from_rows([_parsed(line, f"{path}, line {at}") for at, line in lines], path)
    if not isinstance(found := _parsed(text, str(path)), dict):
        return _from_rows(found, path)
    version = check_integer(f"{path}: format_version", found.pop("format_version", 1), 1, 10**6)
    check_version(path, "prompts", version)
    if not isinstance(found := found.get("TASK_DESCRIPTIONS", found), dict):
        raise InputError(f"{path}: TASK_DESCRIPTIONS must map tasks to sentences")
    return _by_task(list(found.items()), str(path))


def _parsed(text: str, where: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is there twice")
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}") from None


def _from_rows(rows: Any, path: Path) -> dict[str, str]:
    """As Evo-1 reads them: by ``idx`` in MT50, or else by ``slug``, or else in MT50's order."""
    if not isinstance(rows, list) or not all(isinstance(r, dict) and "task" in r for r in rows):
        raise InputError(
            f'{path} must hold {{"push-v3": "A sentence", ...}}, or lines such as '
            '{"slug": "push-v3", "task": "A sentence"}'
        )
    pairs = []
    for place, row in enumerate(rows):
        if "idx" in row:
            task = ALL_TASKS[check_integer(f"{path}: idx", row["idx"], 0, len(ALL_TASKS) - 1)]
        elif "slug" in row:
            task = row["slug"]
        elif len(rows) == len(ALL_TASKS):
            task = ALL_TASKS[place]
        else:
            raise InputError(
                f"{path} names no tasks, and its {len(rows)} lines cannot be MT50's in order; add "
                'a task to each line, as in "slug": "push-v3"'
            )
        pairs.append((task, row["task"].strip() if isinstance(row["task"], str) else row["task"]))
    return _by_task(pairs, str(path))


def _by_task(pairs: list[tuple[Any, Any]], where: str) -> dict[str, str]:
    sentences: dict[str, str] = {}
    for name, sentence in pairs:
        try:
            task = Path(name).name if is_own(str(name)) else find_task(name)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if not isinstance(sentence, str) or not sentence.strip():
            raise InputError(f"{where}: the prompt for {task} must be a sentence")
        if task in sentences:
            raise InputError(f"{where} has two prompts for {task}")
        sentences[task] = sentence
    return sentences


@cache
def _own() -> dict[str, str]:
    return read_prompts(Path(__file__).with_suffix(".json"))


def _lerobot_file() -> Path | None:
    """Found without importing LeRobot. Its folder there differs between releases."""
    folders = getattr(find_spec("lerobot"), "submodule_search_locations", None) or ()
    return next((f for top in folders for f in Path(top).rglob("metaworld_config.json")), None)
