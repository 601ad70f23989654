"""Refusing flags that would change nothing. Presets and files may hold such settings."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace

from handiwork.cli.flags import flag_of
from handiwork.errors import InputError
from handiwork.learn.algorithm import AlgoConfig, Needs
from handiwork.policy.loading import load_kind
from handiwork.run.config_files import Values, as_text, build
from handiwork.sim.suites import Suite

_RUN_NEEDS: Needs = {
    "data_dir": ("a run with no --run-dir", lambda s: not s.run_dir),
    "tensorboard_port": ("--tensorboard", lambda s: s.tensorboard),
    "eval_episodes": (
        "--eval-every or --until",
        lambda s: s.eval_every or s.until or s.config.cadence().evaluation,
    ),
    "log_every": ("a run with no --log-interval", lambda s: not s.config.cadence().log),
    "num_goals": ("a Meta-World task", lambda s: s.suite.spec.fixed_goals),
    "sim": ("a Meta-World task", lambda s: s.suite.spec.sawyer or s.sim == "native"),
    "continual": (
        "a sequence, or --model-path and a Meta-World task",
        lambda s: s.sequence or (s.model_path and s.suite.spec.sawyer),
    ),
    "exact_fraction": ("--physics fast", lambda s: s.physics == "fast"),
    "eval_vary": ("a Meta-World task", lambda s: s.suite.spec.sawyer),
    "reward_version": ("a Meta-World task", lambda s: s.suite.spec.sawyer),
}
# These record or check a run, and change nothing that it learns.
_BOOKKEEPING = """
    score eval_every eval_episodes log_every checkpoint_every keep_last keep_every num_tasks
    eval_interval eval_offline eval_max_length_factor save_interval log_interval render num_skills
    mime_action_space eval_vary
""".split()  # noqa: SIM905


def resolved(algorithm: str, values: Values, suite: Suite) -> SimpleNamespace:
    """A run's settings by name, with its ``config`` and its ``suite``."""
    settings, config = build(algorithm, values, suite)
    start = settings.model_path and load_kind(settings.model_path, config.starts_from, "start from")
    settings, config = settings.resolved(config, suite), settings.fitted(config, suite, start)
    return settings.keeping(start, suite).beside(config, suite)


def changed(given: Values, stored: Values) -> list[str]:
    """The names in ``given`` but for those that turn something off or repeat a stored value."""
    return [
        name
        for name, value in given.items()
        if value is not None and value is not False
        if name not in stored or as_text(value) != as_text(stored[name])
    ]


def check_flags(names: Iterable[str], runs: Sequence[SimpleNamespace]) -> None:
    """Refuse a setting that has no effect in any of ``runs``."""
    kind: type[AlgoConfig] = type(runs[0].config)
    for name in names:
        unmet = [kind.unmet_need(name, run, _RUN_NEEDS) for run in runs]
        if all(unmet):
            raise InputError(f"{flag_of(name)} has no effect here: it needs {unmet[0]}")


def check_axes(names: Iterable[str], runs: Sequence[SimpleNamespace]) -> None:
    """Refuse an axis of a grid along which runs learn the same."""
    for name in names:
        if name in _BOOKKEEPING:
            raise InputError(f"{name} changes nothing that is learned, so it cannot be in the grid")
        check_flags([name], runs)
