"""The time and peak memory of every command and Python function, on an input and on one ten times as large.

    python benchmarks/commands.py [--attempts 100000] [--runs 24] [--seed 0] [--keep DIR] [--only PATTERN]
        [--cluster]

`one` is a run of the default model on the log, `few` is six runs on it, and `many` is `--runs` on a tiny log.
`history` is one student's, with a hundredth of the attempts. A command's figures are of its whole process;
a sweep's leave out its workers' memory. A function's leave out imports, and count only the memory it adds.
A log that is large enough to be cached is read only by the first command that uses it.

With `--cluster`, it times those that need a cluster instead, on a head that `local_head.py` starts. Their
memory and CPU seconds leave out the job's. `few` and `many` are submitted with all their runs finished.

Not covered: downloads, and the classes that a model is written with, which `train` runs. Needs Linux.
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
from contextlib import ExitStack, chdir
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from local_head import local_head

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
    "data cache --clear",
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
START = "submit one.yaml --out new --detach"
CLUSTER_COMMANDS = [
    START,
    "job stop new",
    *(f"submit {name}.yaml --out {name}" for name in ("few", "many")),
    "job status",
    "job logs many",
    *(f"job fetch {name}{out}" for name in ("few", "many") for out in (" --out new", " # with nothing new")),
]
JOBS = "import ktray.distributed.cluster.jobs"
JOB = "job = ktray.find_job(cluster, 'many')"
CLUSTER_CALLS = {
    "ktray.submit('one.yaml', cluster, out='new')": JOBS,
    "ktray.list_jobs(cluster)": JOBS,
    "ktray.find_job(cluster, 'many')": JOBS,
    "job.status(), job.follow()": JOB,
    "job.fetch('new')": JOB,
}
SETUPS = CALLS | CLUSTER_CALLS
CLUSTER = "KTRAY_BENCHMARK_CLUSTER"  # a variable with the cluster's file


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a copy of this process, so that nothing it loads or caches helps the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def command_cost(command: str) -> Cost:
    words = shlex.split(command, comments=True)
    words += ["--cluster", os.environ[CLUSTER]] if command in CLUSTER_COMMANDS else []
    started = time.perf_counter()
    ended = subprocess.run([sys.executable, "-m", "ktray", *words], capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"ktray {command}: {ended.stderr[-2000:]}")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def call_cost(call: str) -> Cost:
    names = {"ktray": ktray, "json": json, "tempfile": tempfile, "pandas": import_module("pandas")}
    names["cluster"] = os.environ.get(CLUSTER)
    exec(SETUPS[call], names)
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


def stop_jobs() -> None:
    for job, status in ktray.list_jobs(os.environ[CLUSTER]):
        if status in ("pending", "running"):
            job.stop()


def cost_in(folder: Path, case: str, submitted: set[Path]) -> Cost:
    """The result folders and jobs that it reads are made first, unless they are there."""
    with chdir(folder):
        shutil.rmtree("new", ignore_errors=True)
        for name, maker in MAKERS.items():
            if case == maker:
                shutil.rmtree(name, ignore_errors=True)
            elif re.search(rf"\b{name}\b(?!\.)", case + SETUPS.get(case, "")):
                if not Path(name).exists():
                    apart(command_cost, maker)
                if "job" in case and folder / name not in submitted:
                    apart(command_cost, f"submit {name}.yaml --out {name}")
                submitted.add(folder / name)
        if case.startswith("job stop"):
            apart(command_cost, START)
        cost = apart(call_cost if case in SETUPS else command_cost, case)
        if "submit" in case and "new" in case:
            apart(stop_jobs)
        return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--attempts", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the inputs here for the next time")
    parser.add_argument("--only", default="", help="a regular expression")
    parser.add_argument("--cluster", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        os.environ["XDG_CACHE_HOME"] = os.environ["XDG_STATE_HOME"] = scratch
        if given.cluster:
            os.environ[CLUSTER] = str(stack.enter_context(local_head(Path(scratch, "head"))))
        cases = [*CLUSTER_COMMANDS, *CLUSTER_CALLS] if given.cluster else [*COMMANDS, *CALLS]
        folders, submitted = [], set()
        for sizes in ((given.attempts * n, given.runs * n, given.seed) for n in (1, 10)):
            folders.append(Path(given.keep or scratch, "-".join(map(str, sizes))).resolve())
            if not (folders[-1] / "many.yaml").exists():
                folders[-1].mkdir(parents=True, exist_ok=True)
                with chdir(folders[-1]):
                    apart(write_inputs, *sizes)
        print(f"{'seconds':>15}{'CPU seconds':>15}{'MB':>15}\n" + "   small  large" * 3)
        for case in filter(re.compile(given.only).search, cases):
            for name in [*ktray.__all__] * (case in SETUPS):  # not before: a command would inherit the peak
                getattr(ktray, name)
            pairs = zip(*(cost_in(folder, case, submitted) for folder in folders), strict=True)
            cells = (
                f"{a:8.{places}f}{b:7.{places}f}" for (a, b), places in zip(pairs, (2, 2, 0), strict=True)
            )
            print("".join(cells), "", case if case in SETUPS else f"ktray {case}", flush=True)


if __name__ == "__main__":
    main()
