"""One start of a run: its folder and resolved settings, checked against what the folder holds."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from handiwork.errors import InputError
from handiwork.files import without_folders
from handiwork.learn.algorithm import AlgoConfig
from handiwork.policy.trained import TrainedPolicy
from handiwork.processes import total_memory
from handiwork.run import resuming
from handiwork.run.checkpoints import Checkpoints
from handiwork.run.config_files import as_text
from handiwork.run.digests import code_digests, file_digests
from handiwork.run.folder import RunFolder, new_path, read_result
from handiwork.run.record import Record
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import Suite

_BYTES_TO_START, _BYTES_PER_TASK = 10**9, 2 * 10**7  # JAX and the simulator, and a task's scene


@dataclass(frozen=True)
class Job:
    suite: Suite
    run: RunSettings
    config: AlgoConfig
    start: TrainedPolicy | None
    folder: RunFolder
    checkpoints: Checkpoints
    record: Record
    given_config: AlgoConfig  # before its defaults
    earlier: Suite | None  # the tasks of ``start``, if the final policy is to keep them

    @property
    def memory(self) -> int:
        """The bytes that training needs at the most, or 0 if the algorithm does not say."""
        own = self.config.memory_needed()
        return own and own + _BYTES_TO_START + _BYTES_PER_TASK * len(self.suite.tasks)

    def description(self) -> list[str]:
        """What the run resolved: its budget, the defaults, and those that fine-tuning changed."""
        run, config, given = self.run, self.config, self.given_config
        facts = [f"{run.steps:,} steps" if run.steps else "", f"seed {run.seed}", *run.vary]
        facts += [f"{run.minutes:g} minutes" if run.minutes else ""]
        facts += ["under the published rules"] * bool(run.protocol)
        facts += [f"{run.physics} physics" * self.suite.spec.sawyer]
        name = without_folders(self.suite.name)
        lines = [f"{config.name} on {name}: {', '.join(filter(None, facts))}"]
        lines += [f"Memory: about {self.memory / 1e9:.1f} GB"] * bool(self.memory)
        own = {n: v for n, v in vars(config).items() if v is not None and n != "num_tasks"}
        own = {
            n: v for n, v in own.items() if not config.unmet_need(n, run.beside(config, self.suite))
        }
        chosen = [_flag(n, v) for n, v in own.items() if getattr(given, n) is None]
        lines += [f"Defaults: {' '.join(chosen)}"] * bool(chosen)
        with suppress(InputError):  # it cannot learn from scratch
            usual = vars(given.resolved(self.suite, None) if self.start else config)
            other = {n: v for n, v in own.items() if usual[n] not in (None, v)}
            changes = [f"{_flag(n, v)} (from {as_text(usual[n])})" for n, v in other.items()]
            lines += [f"Fine-tuning changes: {', '.join(changes)}"] * bool(changes)
        return lines

    def begin(self, env_steps: int, spent: bool, taught: bool) -> dict[str, Any]:
        """Record this start, unless it leaves a finished run as it is. Then give its result."""
        folder, record = self.folder, self.record
        if env_steps:  # read again, now that the folder is locked
            stored = Record.read(folder.config_file).checked(self.suite, record)
            if spent:
                resuming.check_nothing_changes(folder.path, stored, record, env_steps)
                if result := read_result(folder.path):
                    return result
            record = stored.continued(record, env_steps)
        folder.begin(replace(record, taught=taught), self.start, env_steps)
        return {}


def prepare(suite: Suite, given: RunSettings, config: AlgoConfig, keep: bool = True) -> Job:
    """Nothing is written yet. Without ``keep``, the caller sees to the start's other tasks."""
    run = given.resolved(config, suite)
    if run.resume and not run.run_dir:
        path = resuming.folder_to_resume(suite, given, config)
    else:
        path = new_path(run.data_dir, config.name, suite, run.seed)
    folder = RunFolder(run.run_dir or path, run.resume, run.overwrite)
    checkpoints = Checkpoints(folder.path, run.keep_last, run.keep_every)
    stored = Record.read(folder.config_file) if run.resume and folder.config_file.exists() else None
    begun = bool(stored and checkpoints.folders())
    run = given.resolved(config, suite, stored.settings) if stored else run
    start = resuming.starting_policy(config, run.model_path, folder, begun)
    if start:
        start.check_arm(suite.arm)
    run, given_config = run.keeping(start, suite) if keep and not config.sees else run, config
    if stored and begun and stored.settings.get("task") == suite.name:
        config = resuming.with_stored_defaults(config, suite, start, stored)
    config = run.fitted(config, suite, start)

    digests, model_path = code_digests(suite, type(config)), run.model_path
    if stored and begun and model_path in (None, theirs := stored.settings.get("model_path")):
        run, model_path = replace(run, model_path=theirs), None  # the folder's copy stands for it
        digests |= {name: one for name, one in stored.digests.items() if name == "model_path"}
    with suppress(InputError):  # a missing file; the algorithm's own check words that better
        digests |= file_digests(config, model_path)
    record = Record.of(suite, run, config, digests)
    if stored:
        structure = *run.structure, *config.structure
        resuming.check_same_run(
            folder.path, stored.checked(suite, record), record, structure, begun
        )
    earlier = resuming.earlier_tasks(start, suite) if run.continual else None
    job = Job(suite, run, config, start, folder, checkpoints, record, given_config, earlier)
    if job.memory > (there := total_memory()):
        raise InputError(
            f"this run needs about {job.memory / 1e9:.1f} GB of memory, and there are "
            f"{there / 1e9:.1f}; lower the size of its buffers"
        )
    return job


def _flag(name: str, value: Any) -> str:
    return f"--{name.replace('_', '-')} {as_text(value)}"
