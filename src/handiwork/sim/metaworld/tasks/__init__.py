"""The 50 tasks, by family. The formulas and constants are the benchmark's definition."""

from handiwork.sim.metaworld.frame import Task
from handiwork.sim.metaworld.tasks import carry, press, pull, push, reach, slide, tools, turn

TASKS: dict[str, Task] = {
    name: task
    for family in (carry, press, pull, push, reach, slide, tools, turn)
    for name, task in family.TASKS.items()
}
