"""``handiwork tasks``."""

from dataclasses import dataclass

from handiwork.cli.flags import parse
from handiwork.sim.suites import ALL_TASKS, HELD_OUT, SEQUENCES, SUITES
from handiwork.sim.ur5.names import usual_names


@dataclass(frozen=True)
class Options:
    """List the tasks, each with the suites that hold it."""


def main(arguments: list[str]) -> None:
    parse(Options, arguments, "tasks")
    list_tasks()


def list_tasks() -> None:
    groups = SUITES | SEQUENCES | {f"{name}(test)": tasks for name, tasks in HELD_OUT.items()}
    for task in sorted(ALL_TASKS):
        print(f"{task:30}", *(name for name, tasks in groups.items() if task in tasks))
    print("\nUR5 scenes:", *(name for name in usual_names() if name.views < 2), sep="\n")
    print("\n--task takes one of those, a task's file, a comma list, ML1:TASK or a Gymnasium id.")
