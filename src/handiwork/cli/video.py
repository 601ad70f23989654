"""``handiwork video``."""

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


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "video")
    given = read_flags([Options], arguments, "video")
    encoding.check_name(out := user_path(options.out))
    import_mujoco()
    policy = load_or_default(options.model_path)
    if (task := options.task or own_tasks(policy, options.model_path)) is None:
        raise InputError("say what to film, as in --task push-v3 or --task MT10")
    if len((suite := find_suite(task)).tasks) == 1:
        refuse(["columns"], given, "one task makes no grid")
    if not suite.spec.cameras:
        fixed = ["camera"] if suite.spec.shadows else ["camera", "shadows"]
        refuse(fixed, given, f"{suite.name} draws its own view")
        if options.steps_after_success is not None:
            refuse(["steps_after_success"], given, f"{suite.name} ends its own episodes")
    episodes = write_video(replace(options, task=task), policy, progress=True)
    note = ""
    if episodes[0].successes is not None:
        note = f"{sum(not episode.failed for episode in episodes)} of {len(episodes)} succeeded. "
    print(f"{note}Saved in {out}")
