"""Score one RL² policy's weights on the held-out tasks with none, part and all of the search."""

from dataclasses import replace
from typing import Any
from unittest.mock import patch

import tyro
from meta import adapted_natively
from records import provenance, save

import handiwork
from handiwork.algos.meta import search

# Without other views, what is left of the search is that the best episode is repeated.
_PARTS = {"none": (), "replay": (search.PLAIN,), "all": search.SCHEDULE}


def main(suite: str, model: str, goals: int = 20) -> None:
    """Write results/search-SUITE.json.

    Args:
        suite: ML10 or ML45.
        model: RL² trained on it: zoo:ml10, or a run from meta.py.
        goals: For each held-out task.
    """
    record, scores = provenance(), {}
    policy: Any = handiwork.load(model)
    for part, schedule in _PARTS.items():
        with patch.object(search, "SCHEDULE", schedule):
            own = replace(policy, search=bool(schedule))
            scores[part] = adapted_natively(own, suite, "test", goals)
    save(f"search-{suite}", record | {"goals": goals, "scores": scores})


if __name__ == "__main__":
    tyro.cli(main)
