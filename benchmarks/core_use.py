"""The share of the cores' time that a sweep of 40 real runs spends inside runs, on two cores and on one.

Times are of the whole `ktray sweep` process, from its start to the report. Needs Linux.

    python benchmarks/core_use.py [--data assist2009] [--set KEY=VALUE]...
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ktray

SPACE = {
    "model.type": "dkt",
    "search": {"model.hidden_size": [100, 200], "model.dropout": [0.0, 0.1, 0.2, 0.3, 0.4]},
    "folds": [1, 2, 3, 4],
}


def sweep(cores: list[int], options: list[str]) -> float:
    """Returns the runs per hour."""
    with tempfile.TemporaryDirectory() as folder:
        space, out = Path(folder, "space.yaml"), Path(folder, "out")
        space.write_text(json.dumps(SPACE))
        command = [sys.executable, "-m", "ktray", "sweep", str(space), "--out", str(out), *options]
        started = time.perf_counter()
        subprocess.run(
            command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, cores)
        )
        wall, runs = time.perf_counter() - started, ktray.open_results(out).runs
    share = runs.seconds.sum() / (wall * len(cores))
    print(
        f"{len(cores)} core(s): {len(runs)} runs in {wall:.0f} s, {share:.0%} of the cores' time inside runs"
    )
    return len(runs) / wall * 3600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default="assist2009")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    options = ["--data", arguments.data, *(f"--set={assignment}" for assignment in arguments.set)]
    cores = sorted(os.sched_getaffinity(0))
    two, one = sweep(cores[:2], options), sweep(cores[:1], options)
    print(
        f"two cores give {two / one:.2f} times one core's throughput ({two:.0f} and {one:.0f} runs an hour)"
    )


if __name__ == "__main__":
    main()
