"""``handiwork demos``."""

from collections.abc import Container

from handiwork.cli.flags import parse, read_flags
from handiwork.cli.idle_flags import refuse
from handiwork.policy.loading import load
from handiwork.run.demos import FOR_RECORDING, Options, write_converted, write_recorded


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "demos")
    given = read_flags([Options], arguments, "demos")
    if not options.lerobot:
        refuse(["keep_failed"], given, f"--format {options.format} keeps failed episodes anyway")
    if options.convert is None:
        _refuse_idle(options, given)
        counts = write_recorded(options, load(options.model_path), "num_goals" in given)
    else:
        idle = *FOR_RECORDING, *("protocol", "prompts") * (not options.lerobot)
        idle += ("robot", "control") * (options.task is None)
        refuse(idle, given, "--convert copies episodes as they are")
        counts = write_converted(options, options.convert)
    failed = f"{counts['failed']:,} marked as failed"
    if options.lerobot and not options.keep_failed:
        failed = f"{counts['left out']:,} failed ones left out"
    size = f"{counts['episodes']:,} episodes ({failed}), {counts['steps']:,} steps"
    print(f"{size}. Saved in {options.out}")


def _refuse_idle(options: Options, given: Container[str]) -> None:
    trial = options.trial()
    if not options.noise:
        refuse(["seed"], given, "there is no --noise to seed, and --goal-seed picks the starts")
    if trial.suite.spec.terminates and options.steps_after_success is not None:
        refuse(["steps_after_success"], given, f"{trial.suite.name} ends its own episodes")
    if trial.protocol.goals == "fresh":
        refuse(["num_goals"], given, f"under {trial.protocol.name}, each episode has a new goal")
