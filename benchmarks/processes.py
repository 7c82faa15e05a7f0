"""Timing ktray and pyKT as whole processes, on the same data and the same core. Needs Linux."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ktray.data.load import load_dataset
from ktray.data.source import DataSource

HERE = Path(__file__).parent
PYKT_PYTHON = HERE / ".pykt" / "bin" / "python"
WINDOW = 200


@dataclass
class Timed:
    started: float
    seconds: float
    megabytes: float
    output: str
    errors: str


def timed(command, core=None):
    """With a `core`, the process gets that one alone, and no GPU."""
    limits = {} if core is None else {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    pinned = [] if core is None else ["taskset", "--cpu-list", core]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.time()
        process = subprocess.Popen(
            map(str, [*pinned, *command]), stdout=out, stderr=errors, env=os.environ | limits
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.time() - started
        out.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(errors.read()[-2000:])
        return Timed(started, seconds, usage.ru_maxrss / 1024, out.read(), errors.read())


def ktray_train(data, core, settings=None):
    """The timing, and the run's record."""
    with tempfile.TemporaryDirectory() as out:
        options = [f"--set={key}={value}" for key, value in (settings or {}).items()]
        process = timed(
            [sys.executable, "-m", "ktray", "train", "--data", data, "--out", out, *options], core
        )
        return process, json.loads(next(Path(out).glob("runs/*/run.json")).read_text())


def pykt_train(data, core, max_epochs=200):
    """The timing, and what `pykt_dkt.py` reports. Cutting the windows isn't counted."""
    dataset = load_dataset(DataSource(path=data))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "windows.csv")
        write_windows(dict(zip((1, 0, -1), dataset.split(1), strict=True)), path)
        skills = len(dataset.attempts.skills)
        process = timed([PYKT_PYTHON, HERE / "pykt_dkt.py", path, skills, max_epochs], core)
    return process, json.loads(process.output)


def write_windows(folds, path):
    """pyKT's own layout: windows of 200, padded with -1. `folds` are attempts by its fold number."""
    with path.open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["fold", "questions", "concepts", "responses", "selectmasks"])
        for fold, part in folds.items():
            skill = part.skill_sets[part.skill_set, 0] - 1
            columns = (part.item - 1).clip(0), skill, part.correct, part.correct * 0 + 1
            for first, end in zip(part.offsets[:-1], part.offsets[1:], strict=True):
                for start in range(first, end - 1, WINDOW):
                    cells = (column[start : min(start + WINDOW, end)].tolist() for column in columns)
                    writer.writerow(
                        [fold, *(",".join(map(str, c + [-1] * (WINDOW - len(c)))) for c in cells)]
                    )
