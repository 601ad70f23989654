import gc
import os
from contextlib import closing
from importlib.metadata import version

# Tiny runs spend their time compiling. Processes that tests start inherit this.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it has dropped
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
# The test workers fill the cores already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("PJRT_NPROC", "1")

import pytest
from clusters import Processes

from handiwork.cli import main

# What `-m quick` runs: hand-worked values, parsers and formats, learning, and parity with stock.
QUICK = """
    learn/ wire/ run/test_config_files.py run/test_checkpoints.py sim/test_suites.py
    sim/test_pieces.py sweeps/test_summary.py policy/test_search.py policy/test_policies.py
    test_progress.py test_public_names.py test_files.py
    algos/test_ppo.py::test_each_task_finds
    sim/test_equals_stock.py::test_whole_episodes_and_an_autoreset[0-push-v3]
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    starts = tuple(f"tests/{name}" for name in QUICK.split())
    for item in items:
        if item.nodeid.startswith(starts):
            item.add_marker(pytest.mark.quick)


def pytest_collection_finish():
    """Tracing makes many objects, and each full collection would walk all the imported ones."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def pytest_addoption(parser):
    parser.addoption(
        "--sweep",
        type=int,
        default=1,
        metavar="N",
        help="compare with the stock simulator under N goal seeds per task; past 1, more fully",
    )


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep out of the user's cache. Parallel workers share one, as users' processes do."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if base.name.startswith("popen-") else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDIWORK_CACHE", str(shared / "cache"))
        yield


@pytest.fixture(scope="session")
def demos_dir(tmp_path_factory, private_cache):
    """Three noisy expert episodes each of reach and push, on goal seed 42."""
    out = tmp_path_factory.mktemp("demos")
    flags = ["--task", "reach,push", "--episodes", "3", "--noise", "0.3", "--out", str(out)]
    assert main(["demos", *flags]) == 0
    return out


@pytest.fixture
def dask(tmp_path_factory):
    """A scheduler with no workers yet."""
    with closing(Processes(tmp_path_factory.mktemp("dask"))) as processes:
        yield processes
