"""Putting the report together."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import version

import jinja2

from handiwork.evaluation.tiers import TIER_OF
from handiwork.policy.loading import POLICY_FILE
from handiwork.reports import (
    adaptation,
    aggregates,
    curves,
    figure,
    imitation,
    labels,
    sequences,
    tables,
)
from handiwork.reports.clips import Shot, shots
from handiwork.reports.evaluations import Comparison
from handiwork.reports.runs import Group, StoredRun
from handiwork.reports.text_tables import Table
from handiwork.videos.renderer import Renderer

MAX_FILMED_GROUPS = 8


def render(
    groups: Sequence[Group],
    renderer: Renderer | None,
    summary: Sequence[Sequence[str]] = (),
    names: Sequence[str] = (),
    scored: Sequence[aggregates.Aggregate] = (),
) -> str:
    """The page needs no other file and runs no script. With no ``renderer`` it has no clips.

    ``summary`` is a sweep's table, header first.
    """
    plots = [*adaptation.plots(groups), *imitation.plots(groups), *sequences.plots(groups)] + [
        (f"{measure} against {axis}", svg)
        for y, measure in curves.MEASURES.items()
        for x, axis in (("env_steps", "steps"), ("seconds", "minutes"))
        if (svg := curves.plot(groups, x, y))
    ]
    differing, shared = labels.settings(groups)
    names = names or labels.names(groups)
    scored = scored or aggregates.of_groups(groups, names)
    sections = []
    for number, group in enumerate(groups):
        filmed, clips = _to_film(group), []
        if renderer and number < MAX_FILMED_GROUPS:
            clips = shots(filmed, renderer)
        elif renderer:
            clips = [Shot(f"Only the first {MAX_FILMED_GROUPS} groups have clips.")]
        sections.append(
            {
                "number": number + 1,
                "name": names[number],
                "diagnoses": tables.diagnoses(group),
                "metrics": tables.learner_metrics(group),
                "style": curves.style(number),
                "settings": group.settings,
                "runs": group.runs,
                "duplicates": group.duplicates,
                "map": tables.success_map(group),
                "filmed": filmed,
                "clips": clips,
            }
        )
    return _filled(
        "page.html",
        groups=sections,
        summary=summary,
        scores=aggregates.tables(scored, by_task=False) if scored else [],
        profiles=figure.profiles_for_page(scored),
        plots=plots,
        differing=differing,
        shared=shared,
    )


def render_comparison(comparison: Comparison) -> str:
    return _filled("evaluations.html", comparison=comparison, tiers=TIER_OF)


def render_table(table: Table) -> str:
    return _filled("table.html", table=table)


def _filled(template: str, **values: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("handiwork.reports", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["base64"] = lambda content: b64encode(content).decode()
    return pages.get_template(template).render(values, version=version("handiwork"))


def _to_film(group: Group) -> StoredRun:
    """The first that has a policy, so that it is not picked by its score."""
    return max(group.runs, key=lambda run: (run.finished, (run.path / POLICY_FILE).exists()))
