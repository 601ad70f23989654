"""The manual's commands run, page by page, on small budgets."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import handiwork
from handiwork.cli import demos, flags, main, train_flags, video
from handiwork.compat.rlbc import RENAMED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_COMMAND = re.compile(r"^(?:PYTHONPATH=examples |python run\.py )?handiwork (.+)$", re.MULTILINE)
# These need another process or the reader's own data, or have a published size. They are parsed.
_NEEDS_MORE = re.compile(
    r"^serve|HOST|capnp:|minari:|lerobot --out|--demos data/|\.npz|--preset (model_|garage)|/best"
)
_NO_GOALS = re.compile(r"UR5|-v[0-245]|model_free|algorithm=")  # Meta-World's tasks are -v3
_TRAIN = "--steps 1 --no-score --no-tensorboard"
_SKILLS = "--episodes 2 --episode-steps 8 --batch-size 2 --round-batches 1 --kept-rounds 1"
_FEWER_TASKS = {"MT10": "reach,push", "MT50": "reach,push", "ML10": "ML1:reach"}
# Flags for the commands that begin so. Each replaces the same flag in the command.
_SMALL = {
    "train": _TRAIN,
    "train ppo": "--envs-per-task 8 --episode-steps 12 --rollout-steps 12",
    "train recurrent_ppo": "--envs-per-task 2 --episode-steps 10 --rollout-steps 8",
    "train sac": "--envs-per-task 2 --episode-steps 12",
    "train iql": "--batch-size 4",
    "train td3bc": "--batch-size 4",
    "train dagger": "--envs-per-task 2 --episode-steps 12",
    "train rl2": "--meta-batch 4 --episode-steps 6",
    "train maml": "--meta-batch 1 --episode-steps 10",
    "train pearl": "--meta-batch 2 --episode-steps 10",
    "train hype": "--bc-init-steps 1 --rollout-updates 1",
    "train hyper": "--pretrain-updates 1",
    "train camera": "--envs-per-task 1 --episode-steps 4",
    "train skills": _SKILLS,
    "train master": "--envs-per-task 2 --episode-steps 8 --eval-every None",
    "sweep": "--steps 1 --no-score --num-goals 2 --seeds 1 --task reach --envs-per-task 8",
    "eval": "--episodes 1 --max-steps 2",
    "demos --task": "--episodes 2 --num-goals 2",
    "video": "--max-steps 2 --size 32",
    "report": "--no-clips",
}
# A command that has the first leaves no room for the second.
_FIXED = {"video --demos": "--max-steps", "MT10 --protocol official": "--episode-steps"}


class ParsedError(Exception):
    pass


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return _COMMAND.findall("".join(blocks).replace("\\\n", " "))


def words(line):
    return [word for word in shlex.split(line, comments=True) if word != "&"]


def replaced(given, others):
    """The words ``given``, with the flags in ``others`` in place of their own."""
    kept, flag = [], ""
    for word in given:
        flag = word if word.startswith("--") else flag
        kept += [word] * (RENAMED.get(flag, flag) not in others)
    return kept + others


@pytest.fixture(params=list(filter(commands, PAGES)), ids=lambda page: page.name)
def lines(request, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return commands(request.param)


def test_its_flags_exist_and_take_its_values(lines, monkeypatch):
    def parse_only(*arguments, read=flags.read_flags):
        read(*arguments)
        raise ParsedError

    for module in flags, train_flags, demos, video:  # one imported later would keep the patch
        monkeypatch.setattr(module, "read_flags", parse_only)
    for line in lines:
        with pytest.raises(ParsedError):
            main(words(line))


@pytest.mark.manual
def test_they_run(lines, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if any("my.py" in line for line in lines):  # the page's first example
        page = (ROOT / "docs" / "own-policy.md").read_text()
        Path("my.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    for name in set(re.findall(r"runs/(?:mine|a|b)\b", " ".join(lines))):  # the reader's own
        shutil.copytree(ROOT / "tests" / "samples" / "run-format-3-ppo", name)
        if any(".tex" in line for line in lines):  # a table needs scores
            result = json.loads((file := Path(name, "result.json")).read_text())
            score = handiwork.evaluate(name, handiwork.load(name).tasks, episodes=1, max_steps=2)
            file.write_text(json.dumps(result | {"score": score}))
    for line in lines:
        if not _NEEDS_MORE.search(line):
            given = [_FEWER_TASKS.get(word, word) for word in words(line)]
            for start, small in _SMALL.items():
                given = replaced(given, small.split()) if line.startswith(start) else given
            for flag, fixed in _FIXED.items():
                given = replaced(given, [fixed])[:-1] if flag in line else given
            if line.startswith("train") and not _NO_GOALS.search(line):
                given = replaced(given, ["--num-goals", "2"])
            assert main(given) == 0, line
