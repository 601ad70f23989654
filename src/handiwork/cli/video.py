"""``handiwork video``."""

from collections.abc import Container
from dataclasses import replace

from handiwork.cli.flags import parse, read_flags
from handiwork.cli.idle_flags import refuse
from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.policy.loading import load_or_default
from handiwork.run.own_tasks import own_tasks
from handiwork.sim.suites import find_suite
from handiwork.videos import encoding
from handiwork.videos.recorder import Options, write_video
from handiwork.videos.renderer import import_mujoco

_FOR_PLAYING = (
    *("model_path", "protocol", "prompts", "vary", "goal", "goal_seed", "max_steps"),
    *("steps_after_success", "split"),
)


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "video")
    given = read_flags([Options], arguments, "video")
    encoding.check_name(out := user_path(options.out))
    import_mujoco()
    if options.demos is None:
        policy = load_or_default(options.model_path)
        options = replace(options, task=options.task or own_tasks(policy, options.model_path))
        _refuse_idle(options, given)
        episodes = write_video(options, policy, progress=True)
    else:
        idle = *_FOR_PLAYING, *("robot", "control") * (options.task is None)
        refuse(idle, given, "--demos replays episodes as they are")
        episodes = write_video(options, None, progress=True)
    if not episodes:
        print("No episode failed, so there is no video.")
        return
    note = f"{len(episodes)} failures. " if options.failures else ""
    if episodes[0].successes is not None and not options.failures:
        note = f"{sum(not episode.failed for episode in episodes)} of {len(episodes)} succeeded. "
    print(f"{note}Saved in {out}")


def _refuse_idle(options: Options, given: Container[str]) -> None:
    if options.task is None:
        raise InputError("say what to film, as in --task push-v3 or --task MT10")
    suite = find_suite(options.task)
    if options.failures:
        refuse(["goal", "steps_after_success"], given, "--failures shows the episodes that fail")
    elif len(suite.tasks) == 1:
        refuse(["columns"], given, "one task makes no grid")
    if not suite.spec.cameras:
        fixed = ["camera"] if suite.spec.shadows else ["camera", "shadows"]
        refuse(fixed, given, f"{suite.name} draws its own view")
        if options.steps_after_success is not None:
            refuse(["steps_after_success"], given, f"{suite.name} ends its own episodes")
