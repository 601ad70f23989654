"""Past a limit, a command is refused before it takes the memory."""

import json
import subprocess
import sys

# Runs each command in one process that has 1.5 GB, and prints its status and message.
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
from handiwork.cli import main
for line in sys.argv[1:]:
    with contextlib.redirect_stderr(said := io.StringIO()):
        print(json.dumps([main(line.split()), said.getvalue()]))
"""
REFUSALS = {
    "train ppo --task MT50 --envs-per-task 100000": "4,000,000",
    "train sac --task MT10 --envs-per-task 500 --sim stock --no-tensorboard": "from 1 to 100,",
    "train ppo --task push --hidden-sizes 100000 100000": "8,192",
    "train sac --task push --buffer-size 2000000000": "buffer_size must be",
    "train sac --task push --buffer-size 1000000000 --num-goals 1 --no-tensorboard": "more memory",
    "video --task push --size 100000 --out a.gif": "size must be",
    "eval --task push --episodes 1000000000": "100,000",
    "train ppo --config huge": "too large for settings",
    "train ppo --config dotted": "more than 16 deep",
    "train ppo --config bracketed": "more than 16 deep",
    "train ppo --task push --envs-per-task 1000 --rollout-steps 4001": "4,000,000",
    "eval --model-path huge": "not a handiwork policy",
    "train bc --task push --demos huge.npz": "huge.npz",
}


def test_each_is_refused_under_a_memory_cap(tmp_path):
    for name in "huge", "huge.npz":
        with (tmp_path / name).open("wb") as file:
            file.truncate(2**33)  # sparse
    (tmp_path / "dotted").write_text("a." * 100_000 + "a = 1")
    (tmp_path / "bracketed").write_text("a = " + "[{a = " * 100_000)
    out = subprocess.check_output([sys.executable, "-c", CAPPED, *REFUSALS], cwd=tmp_path)
    for (line, words), answer in zip(REFUSALS.items(), out.splitlines(), strict=True):
        status, message = json.loads(answer)
        assert status == 2 and words in message, (line, message)
    assert len(list(tmp_path.iterdir())) == 4
