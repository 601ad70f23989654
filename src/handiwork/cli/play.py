"""``handiwork play``."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from handiwork.cli.flags import parse
from handiwork.data.writing import Batch, Writer
from handiwork.errors import InputError
from handiwork.files import without_folders
from handiwork.settings import Settings
from handiwork.sim.arms import ArmFlags
from handiwork.sim.display import has_display
from handiwork.sim.factory import make
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, find_suite


@dataclass(frozen=True)
class Options(ArmFlags, Settings):
    """Drive the arm from the keyboard: handiwork play --task push --out demos/push"""

    task: Annotated[str, tyro.conf.arg(metavar="TASK")]
    """One of Meta-World's tasks, or a task's file."""
    out: Annotated[str | None, tyro.conf.arg(metavar="DIR")] = None
    """A new folder, in which to record the episodes as demonstrations."""
    goal_seed: int = OFFICIAL_GOAL_SEED
    """The seed that decides what the goals are. Episodes take them in turn."""


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "play")
    suite = find_suite(options.task, robot=options.robot, control=options.control)
    if len(suite.tasks) > 1 or not suite.spec.sawyer:
        raise InputError(f"play takes one of Meta-World's tasks or a task's file, not {suite.name}")
    if not has_display():
        raise InputError(
            "play needs a display, and neither DISPLAY nor WAYLAND_DISPLAY is set; run it on a "
            "desktop or through ssh -X. `handiwork demos` and `handiwork video` need none"
        )
    from handiwork.run.teleoperation import driven_episodes  # a slow import

    source = {"model": "keyboard", "task": without_folders(suite.name)}
    source |= {"goal_seed": options.goal_seed}  # type: ignore[dict-item]
    with ExitStack() as stack:
        writer = Writer(options.out, "handiwork", source) if options.out else None
        last = writer and stack.enter_context(writer.claim())
        pool: Any = make(suite, goal_seed=options.goal_seed, threads=1, autoreset_mode="disabled")
        stack.enter_context(closing(pool)).reset()
        played = last.played if last else 0
        with suppress(KeyboardInterrupt):
            for episode in driven_episodes(pool, played):
                played += 1
                if writer:
                    writer.keep(Batch([episode], played, {}))
                outcome = "failed" if episode.failed else "succeeded"
                print(f"Episode {played} {outcome}, after {len(episode.actions)} steps", flush=True)
        if writer and played:
            writer.finish(writer.kept(), source)
            print(f"Saved in {options.out}")
