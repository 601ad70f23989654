"""The command lines of RLBC's authors, such as ``--env-name UR5-BowlEnv-v0 --num-processes 8``."""

_RENAMED = dict(
    pair.split(":")
    for pair in """
    env-name:task max-length:episode-steps num-processes:envs-per-task num-frames:steps
    num-master-steps-per-update:decisions logdir:run-dir lr:learning-rate eps:adam-epsilon
    ppo-epoch:num-epochs num-mini-batch:num-gradient-steps clip-param:clip-range tau:gae-lambda
    entropy-coef:entropy-coefficient value-loss-coef:value-coefficient
    num-eval-episodes:eval-episodes
    """.split()  # noqa: SIM905
)
HELP = "RLBC's flags work too: " + ", ".join(f"--{flag}" for flag in _RENAMED) + "."


def translated(arguments: list[str]) -> list[str]:
    """The arguments of ``train master`` in our spelling. Their ``--logdir`` is resumed."""
    ours = []
    for word in arguments:
        flag, equals, value = word.partition("=")
        name = flag.removeprefix("--").replace("_", "-") if flag.startswith("--") else ""
        ours += ["--resume"] * (name == "logdir")
        ours.append(f"--{_RENAMED[name]}{equals}{value}" if name in _RENAMED else word)
    return ours
