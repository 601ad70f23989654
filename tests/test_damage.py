"""Whatever happens to a stored file or a typed text, the answer is its own content or a message."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import handiwork
from handiwork import HyPEConfig, HyPERConfig, InputError, MasterConfig
from handiwork.compat.hybrid_irl import split_off
from handiwork.files import load_arrays
from handiwork.reports.runs import find_groups
from handiwork.run import config_files
from handiwork.sim.snapshots import as_snapshot
from handiwork.sim.suites import find_suite
from handiwork.sim.ur5.names import read_name
from handiwork.sim.variation import read_ranges
from handiwork.sweeps.axes import read_grid, read_seeds

SAMPLES = Path(__file__).parent / "samples"
QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def policy(path):
    return handiwork.load(path).arrays()


def demonstrations(path):
    return {n: episode.actions for n, episode in enumerate(handiwork.load_demos(path.parent))}


def reward(path):
    handiwork.load_reward(path)
    return load_arrays(path, "reward")[1]


STORED = {
    "run-format-1/policy.safetensors": policy,
    "run-format-3-ppo/policy.safetensors": policy,
    "policy-format-3/policy.safetensors": policy,
    "policy-format-4/policy.safetensors": policy,
    "policy-format-5/rl2.safetensors": policy,
    "reward-format-1/reward.safetensors": reward,
    "snapshot-format-1/pool.safetensors": lambda path: as_snapshot(path).arrays,
    "demos-format-1/episodes-1.safetensors": demonstrations,
    "demos-format-1/demos.json": demonstrations,
}


def damaged(content, count=60):
    """Cut short, with a bit flipped, or with a stretch zeroed; mostly near the header."""
    rng = np.random.default_rng(len(content))
    for turn in range(count):
        at, changed = int(len(content) * rng.random() ** 3), bytearray(content)
        if turn % 3 == 0:
            del changed[at:]
        elif turn % 3 == 1:
            changed[at] ^= 1 << int(rng.integers(8))
        else:
            changed[at : at + 8] = bytes(8)
        yield changed


@pytest.mark.parametrize("name", STORED)
def test_a_damaged_file_is_refused_or_reads_the_same(name, tmp_path):
    path = shutil.copytree((SAMPLES / name).parent, tmp_path / "copy") / Path(name).name
    whole, refused = STORED[name](path), 0
    for content in damaged(path.read_bytes()):
        path.write_bytes(content)
        try:
            np.testing.assert_equal(STORED[name](path), whole)
        except InputError:
            refused += 1
    assert refused >= 40


@pytest.mark.parametrize("name", ["config.toml", "metrics.jsonl", "result.json"])
def test_a_run_with_a_damaged_record_is_read_or_refused(name, tmp_path):
    run = shutil.copytree(SAMPLES / "run-format-3-ppo", tmp_path / "run")
    for content in damaged((run / name).read_bytes()):
        (run / name).write_bytes(content)
        try:
            assert find_groups([str(run)])[0].runs[0].name == "run"
        except InputError as error:
            assert name == "config.toml" and name in str(error)


_PIECES = """ : , = ; . - + _ [ ] { } " ' 0 1 2 0.5 1e400 2e6 nan inf -3 ² ٣ é None true mass
    action-delay ML1 MT10 push ur5 bowl rand cam overrides. seed gamma""".split()  # noqa: SIM905
TEXTS = st.lists(st.sampled_from([*_PIECES, " ", "\0", "\n"]), max_size=8).map("".join)
PARSERS = {
    "tasks": find_suite,
    "scenes": read_name,
    "ranges": lambda text: read_ranges("vary", [text]),
    "seeds": lambda text: read_seeds([text]),
    "grids": lambda text: read_grid([text]),
    "values": config_files.read_value,
    "presets": lambda text: config_files.read_preset(text, "ppo"),
    "overrides": lambda text: split_off(["hype", f"overrides.sampling_schedule={text}", text]),
    "schedules": lambda text: HyPEConfig(expert_share=text),
    "ramps": lambda text: HyPERConfig(imagined_lengths=text),
    "timescales": lambda text: MasterConfig(timescale=text),
    "models": handiwork.load,
}


@pytest.mark.parametrize("name", PARSERS)
@QUICK
@given(text=TEXTS)
def test_a_parser_raises_nothing_but_a_message(name, text):
    with contextlib.suppress(InputError):
        PARSERS[name](text)
