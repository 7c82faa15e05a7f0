"""The time and peak memory of every command and Python function, on an input and on one ten times as large.

    python benchmarks/commands.py [--attempts 100000] [--runs 24] [--seed 0] [--keep DIR] [--only PATTERN]

`one` is a run of the default model on the log, `few` is six runs on it, and `many` is `--runs` on a tiny log.
`history` is one student's, with a hundredth of the attempts. A command's figures are of its whole process;
a sweep's leave out its workers' memory. A function's leave out imports, and count only the memory it adds.
A log that is large enough to be cached is read only by the first command that uses it.

Not covered: `submit`, `job`, `find_job` and `list_jobs`, which need a cluster; downloads; and the classes
that a model is written with, which `train` runs. Needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import ktray

MAKERS = {
    "one": "train one.yaml --out one",
    "few": "sweep few.yaml --out few",
    "many": "sweep many.yaml --out many",
}
COMMANDS = [
    "--help",
    "data list",
    "data fetch simulated",
    "data cache",
    "data inspect log.parquet",
    "data convert log.parquet --out out.parquet",
    "data convert log.parquet --out out.csv",
    *MAKERS.values(),
    *(f"sweep {name}.yaml --out {name} --dry-run" for name in ("few", "many")),
    *(f"{MAKERS[name]} # with nothing left" for name in ("few", "many")),
    *(
        f"{command} {name}"
        for command in ("compare", "table", "slices", "report")
        for name in ("few", "many")
    ),
    "compare few one",
    "compare few --with other=theirs.parquet",
    "report few --figures pdf",
    "parameters few",
    "predict one log.parquet --out out.parquet",
    "predict one log.parquet --out out.csv",
    "predict few log.parquet --out out.parquet",
    "predict many tiny.parquet --out out.parquet",
    "predict one log.parquet --candidates candidates.parquet --out out.parquet",
    "predict few log.parquet --mastery out.parquet",
    "predict one history.parquet --picture out.png --student student-0",
]
MODEL = "model = ktray.load_model('one')"
STUDENT = f"{MODEL}; student = model.student('history.parquet')"
# What is timed, and what is done before it.
CALLS = {
    "ktray.list_data(), ktray.fetch_data('simulated')": "",
    "ktray.inspect_data(log)": "log = pandas.read_parquet('log.parquet')",
    "ktray.convert_data('log.parquet')": "",
    "ktray.train('few.yaml', out=tempfile.mkdtemp(dir='.'))": "",
    "ktray.sweep('many.yaml', out='many')": "",
    "ktray.trainable('few.yaml')": "import ray; ray.init(include_dashboard=False, logging_level=40)",
    "r = ktray.open_results('many'); r.runs, r.summary, r.epochs, r.skills": "",
    "ktray.compare('few')": "",
    "ktray.table('few')": "",
    "ktray.slices('few')": "",
    "ktray.report('few')": "",
    "ktray.parameters('few')": "",
    "ktray.load_model('many')": "",
    "ktray.predict('few', 'log.parquet')": "",
    "model.predict('log.parquet', 'candidates.parquet')": MODEL,
    "model.mastery('history.parquet')": MODEL,
    "model.plot_mastery('history.parquet', 'student-0', 'out.png')": MODEL,
    "model.student('history.parquet')": MODEL,
    "model.student(answers)": f"{STUDENT}; answers = [('skill 1', True)] * student.attempts",
    "model.student(state=json.dumps(student.state()))": STUDENT,
    "student.mastery()": STUDENT,
    "for _ in range(1000): student.answer(item='item-1', correct=1); student.probability('skill 1')": STUDENT,
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a copy of this process, so that nothing it loads or caches helps the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def command_cost(command: str) -> Cost:
    started = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-m", "ktray", *shlex.split(command, comments=True)], capture_output=True, text=True
    )
    if ended.returncode:
        raise RuntimeError(f"ktray {command}: {ended.stderr[-2000:]}")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def call_cost(call: str) -> Cost:
    names = {"ktray": ktray, "json": json, "tempfile": tempfile, "pandas": import_module("pandas")}
    exec(CALLS[call], names)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, started, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
    exec(call, names)
    cost = Cost(time.perf_counter() - started, time.process_time() - cpu, peak_megabytes() - before)
    if "ray" in names:
        names["ray"].shutdown()
    return cost


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def write_inputs(*sizes: int) -> None:
    import_module("command_inputs").write_inputs(*sizes)


def cost_in(folder: Path, case: str) -> Cost:
    """The result folders that it reads are made first, unless they are there."""
    with chdir(folder):
        for name, maker in MAKERS.items():
            if case == maker:
                shutil.rmtree(name, ignore_errors=True)
            elif re.search(rf"\b{name}\b(?!\.)", case + CALLS.get(case, "")) and not Path(name).exists():
                apart(command_cost, maker)
        return apart(call_cost if case in CALLS else command_cost, case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--attempts", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the inputs here for the next time")
    parser.add_argument("--only", default="", help="a regular expression")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        folders = []
        for sizes in ((given.attempts * n, given.runs * n, given.seed) for n in (1, 10)):
            folders.append(Path(given.keep or scratch, "-".join(map(str, sizes))).resolve())
            if not (folders[-1] / "many.yaml").exists():
                folders[-1].mkdir(parents=True, exist_ok=True)
                with chdir(folders[-1]):
                    apart(write_inputs, *sizes)
        print(f"{'seconds':>15}{'CPU seconds':>15}{'MB':>15}\n" + "   small  large" * 3)
        for case in filter(re.compile(given.only).search, [*COMMANDS, *CALLS]):
            for name in [*ktray.__all__] * (case in CALLS):  # not before: a command would inherit the peak
                getattr(ktray, name)
            pairs = zip(*(cost_in(folder, case) for folder in folders), strict=True)
            cells = (
                f"{a:8.{places}f}{b:7.{places}f}" for (a, b), places in zip(pairs, (2, 2, 0), strict=True)
            )
            print("".join(cells), "", case if case in CALLS else f"ktray {case}", flush=True)


if __name__ == "__main__":
    main()
