"""Watch a SAC run's resident memory while its replay of a million steps fills and wraps.

Updates are made rare, to get there sooner. It reads /proc, so it needs Linux.
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from records import HANDIWORK, provenance, save

from handiwork.run.folder import RunFolder

FLAGS = "train sac --task reach-v3 --steps-per-update 1024 --no-tensorboard --no-score"
FLAGS += " --checkpoint-every 2e5 --log-every 1e4"
MARK = 250_000


def megabytes(buffer_size: int, steps: int) -> dict[int, int]:
    """The process's peak so far, at each multiple of `MARK` steps."""
    peaks: dict[int, int] = {}
    with tempfile.TemporaryDirectory() as run_dir:
        folder = RunFolder(run_dir, resume=True)
        flags = f"{FLAGS} --buffer-size {buffer_size} --steps {steps + 30_000}".split()
        with subprocess.Popen([*HANDIWORK, *flags, "--run-dir", run_dir]) as process:
            while steps not in peaks and process.poll() is None:
                done = max((line["env_steps"] for line in folder.metrics()), default=0)
                if done >= MARK:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024
                    peaks.setdefault(done // MARK * MARK, round(peak / 1e6))
                time.sleep(0.2)
    return peaks


def main() -> None:
    record = provenance() | {"run": f"handiwork {FLAGS}"}
    megabytes(1000, MARK)  # fills the caches: compiling would raise the first run's peak alone
    without = megabytes(1000, MARK)[MARK]
    peaks = megabytes(1_000_000, 2_000_000)
    save("replay-memory", record | {"megabytes_with_1000": without, "megabytes_by_step": peaks})
    print(without, peaks)


if __name__ == "__main__":
    main()
