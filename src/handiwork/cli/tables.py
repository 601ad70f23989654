"""Scores as the commands print them."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from handiwork.evaluation.scores import (
    Evaluation,
    Score,
    failures_line,
    percentages,
    protocol_title,
)
from handiwork.evaluation.tiers import TIERS, tier_title
from handiwork.run.result import Run

_SIDES = {"train": "Training side", "test": "Held-out side"}


def print_scores(evaluation: Evaluation) -> None:
    if "training" in evaluation:
        print_scores(evaluation["training"])
    if "split" in evaluation:
        print(f"\n{_SIDES[evaluation['split']]} of {evaluation['suite']}")
    last = "Steps to success" if "steps_to_success" in evaluation else "Mean return"
    figures = ("Success", "95% interval", "Episodes", last)
    columns = (Column(title, justify="right") for title in figures)
    table = Table(Column("Task", overflow="fold"), *columns, box=box.SIMPLE, pad_edge=False)
    for task, score in evaluation["tasks"].items():
        table.add_row(task, *_cells(score))
    if len(evaluation["tasks"]) > 1:
        table.add_section()
        table.add_row("All", *_cells(evaluation), style="bold")
    for tier, success in evaluation.get("tiers", {}).items():
        if tier == TIERS[0]:
            table.add_section()
        cells = percentages(success, evaluation["tier_intervals"][tier])
        table.add_row(tier_title(tier), *cells, style="bold" if tier == "mean" else None)
    Console().print(table)
    _print_failures(evaluation)
    if "protocol" in evaluation:
        prompts = f"; prompts: {evaluation['prompts']}" if "prompts" in evaluation else ""
        print(f"Protocol: {protocol_title(evaluation)}{prompts}")
    if curve := evaluation.get("adaptation"):
        rates = " ".join(f"{100 * rate:.0f}" for rate in curve["success_rate"])
        print(f"Percent after 0 to {len(curve['success_rate']) - 1} adaptation episodes: {rates}")
    rate, mean = evaluation["success_rate"], evaluation["mean_return"]
    figure = f"Mean return {mean:.1f}" if rate is None else f"Success rate {rate:.1%}"
    goals = f" ({evaluation['goals']} goals)" if "goals" in evaluation else ""
    notes = [f"goal seed {evaluation['goal_seed']}{goals}", *evaluation.get("vary", ())]
    notes += [f"with {evaluation['frames']} frames"] if "frames" in evaluation else []
    notes += [f"tremble {evaluation['tremble']:g}"] if "tremble" in evaluation else []
    print(f"{figure} on the {evaluation['sim']} simulator, {', '.join(notes)}")


def print_continual(run: Run) -> None:
    """What became of the earlier tasks, after fine-tuning or in a sequence."""
    if run.earlier_tasks:
        before, after = run.earlier_tasks["before"], run.earlier_tasks["after"]
        pairs = {task: (own, after["tasks"][task]) for task, own in before["tasks"].items()}
        pairs["All"] = before, after
        rows = ([task, *(success_cells(one)[0] for one in pair)] for task, pair in pairs.items())
        print_table([["Earlier task", "Before", "After"], *rows])
    if run.sequence:
        print(
            f"Average success {run.average_success:.1%}, forgetting {run.forgetting:.1%}, "
            f"forward transfer {run.forward_transfer:.2f}"
        )


def _print_failures(evaluation: Evaluation) -> None:
    failing = {task: own for task, own in evaluation["tasks"].items() if "failures" in own}
    for task in sorted(failing, key=lambda task: failing[task]["success_rate"] or 0.0):
        own = failing[task]
        count = round((1 - (own["success_rate"] or 0.0)) * own["episodes"])
        print(f"{task} fails in {count} of {own['episodes']}. {failures_line(own['failures'])}")


def print_table(lines: Sequence[Sequence[str]]) -> None:
    """A header and rows of plain text."""
    header, *rows = ([Text(cell) for cell in line] for line in lines)
    columns = (Column(title, overflow="fold") for title in header)
    table = Table(*columns, box=box.SIMPLE, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console().print(table)


def success_cells(score: Score) -> tuple[str, str]:
    """The success rate and its interval."""
    if score["success_rate"] is None or not score["interval"]:
        return "-", "-"
    return percentages(score["success_rate"], score["interval"])


def _cells(score: Score) -> tuple[str, ...]:
    last = score.get("steps_to_success", score["mean_return"])
    return *success_cells(score), str(score["episodes"]), "-" if last is None else f"{last:.1f}"
