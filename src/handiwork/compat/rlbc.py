"""The command lines of RLBC's authors, such as ``--env-name UR5-BowlEnv-v0 --num-processes 8``."""

from handiwork.run.config_files import Values

ALGORITHM = "master"
RENAMED = dict(
    f"--{pair}".replace(":", ":--").split(":")
    for pair in """
    env-name:task max-length:episode-steps num-processes:envs-per-task num-frames:steps
    num-master-steps-per-update:decisions logdir:run-dir lr:learning-rate eps:adam-epsilon
    ppo-epoch:num-epochs num-mini-batch:num-gradient-steps clip-param:clip-range tau:gae-lambda
    entropy-coef:entropy-coefficient value-loss-coef:value-coefficient
    num-eval-episodes:eval-episodes
    """.split()  # noqa: SIM905
)


def implied(arguments: list[str]) -> Values:
    """What RLBC's flags set beside their own values: their ``--logdir`` is resumed."""
    return {"resume": True} if "--logdir" in _flags(arguments) else {}


def with_defaults(arguments: list[str], values: Values) -> Values:
    """In their lines, a checkpoint gives features, and acts only with ``--hrlbc-setup``."""
    is_theirs = _flags(arguments) & {"--env-name", "--num-master-steps-per-update"}
    return {"hrlbc_setup": False} | values if is_theirs and "checkpoint_path" in values else values


def _flags(arguments: list[str]) -> set[str]:
    return {word.partition("=")[0].replace("_", "-") for word in arguments}
