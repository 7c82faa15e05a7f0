"""How long a large log takes to be ready to train on, the first time and again from the cache.

python benchmarks/read_log.py [--attempts 10000000] [--repeats 3] [--against CHECKOUT]
python benchmarks/read_log.py --large [--attempts 100000000] [--kinds numbers parquet] [--against CHECKOUT]
python benchmarks/read_log.py --files 100000

The first times CSV files of three sizes beside `pandas.read_csv`. `--large` shows the first read's time and
memory, and how soon a second `ktray train` takes its first step. `--against` also times the ktray in another
checkout, back to back. `--files` times a folder with a file for each student. `--keep` names a folder
in which the logs are kept for the next call.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Ids are numbers and times are seconds, but `names` has ISO times and `spelt` has day-first dates.
KINDS = ("numbers", "names", "spelt", "parquet")
PIECE = 2**20  # rows
MOST_GB, MOST_RATIO, MOST_SECONDS = 5, 2, 5  # the floors at 100 million attempts


def write_log(path: Path, attempts: int, kind: str) -> None:
    """Students' rows are interleaved and the times are in no order, which is the most work to sort."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    rng, counts = np.random.default_rng(0), {"student": attempts // 100, "item": 20_000, "skill": 500}
    names = {role: pa.array([f"{role}-{n}" for n in range(count)]) for role, count in counts.items()}

    def rows(count: int) -> pa.Table:
        item, student = (rng.integers(counts[role], size=count) for role in ("item", "student"))
        seconds = 1_700_000_000 + rng.integers(30_000_000, size=count)
        columns = {"student": student, "item": item, "skill": item % counts["skill"]}
        if kind == "names":
            columns = {role: names[role].take(codes) for role, codes in columns.items()}
        columns["correct"] = (rng.random(count) < 0.7).astype(np.int8)
        columns["timestamp"] = seconds.astype("datetime64[s]") if kind == "names" else seconds
        if kind == "spelt":
            columns["timestamp"] = pc.strftime(pa.array(seconds.astype("datetime64[s]")), "%d/%m/%Y %H:%M:%S")
        return pa.table(columns)

    schema, unquoted = rows(1).schema, pyarrow.csv.WriteOptions(quoting_style="none")
    with (
        pyarrow.parquet.ParquetWriter(path, schema)
        if kind == "parquet"
        else pyarrow.csv.CSVWriter(path, schema, write_options=unquoted)
    ) as writer:
        for start in range(0, attempts, PIECE):
            writer.write_table(rows(min(PIECE, attempts - start)))


def write_folder(folder: Path, files: int) -> None:
    """Laid out as EdNet is, with 50 answers a student and a table of questions."""
    import numpy as np

    rng = np.random.default_rng(0)
    questions = (f"q{n},{'abcd'[n % 4]},{n % 180};{180 + n % 7}\n" for n in range(10_000))
    (folder / "questions.csv").write_text("question_id,correct_answer,tags\n" + "".join(questions))
    (folder / "log").mkdir()
    for student in range(files):
        rows = "".join(
            f"{1_565_000_000_000 + student * 10**5 + n * 30_011},{n},q{item},{'abcd'[item // 7 % 4]},21000\n"
            for n, item in enumerate(rng.integers(10_000, size=50).tolist())
        )
        header = "timestamp,solving_id,question_id,user_answer,elapsed_time\n"
        (folder / "log" / f"u{student}.csv").write_text(header + rows)


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def measure(reader: str, path: str) -> None:
    """Print the seconds, the CPU seconds and the peak memory of one read, without imports."""
    import pandas as pd

    from ktray.data.load import load_dataset
    from ktray.data.source import DataSource

    if reader == "pandas-serial" and hasattr(pd.options.mode, "max_threads"):
        pd.options.mode.max_threads = 1  # as before pandas 3.1, which reads on every core
    start, cpu = time.perf_counter(), time.process_time()
    if reader.startswith("pandas"):
        pd.read_csv(path)
    else:
        joined = {"join": [str(Path(path).with_name("questions.csv"))]} if reader == "folder" else {}
        dataset = load_dataset(DataSource(path=path, **joined))
        for checksum in ("checksum", "key", "layout"):  # An older ktray has only the first.
            getattr(dataset, checksum, None)
    print(json.dumps([time.perf_counter() - start, time.process_time() - cpu, peak_gb()]))


def first_step(path: str, started: float) -> None:
    """Print when `ktray train` has its plan, and when it first changes a weight, since this process began."""
    from ktray.api.sweeps import prepare, train_plan

    plan = prepare(None, data=path, single_run=True)
    planned = time.time() - started
    from ktray.training.optimizer import Optimizer

    def stop(*_: object) -> None:
        print(json.dumps([planned, time.time() - started, peak_gb()]), flush=True)
        os._exit(0)

    Optimizer.step = stop
    train_plan(plan, Path(os.environ["XDG_CACHE_HOME"], f"results-{started}"))


def in_new_process(*arguments: object, **environment: str) -> str:
    """This process stays small, because a child's peak memory starts at its parent's."""
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def first_read(reader: str, path: Path, cache: str, checkout: str | None = None) -> list[float]:
    environment = {"XDG_CACHE_HOME": cache} | ({"PYTHONPATH": checkout} if checkout else {})
    return json.loads(in_new_process("--measure", reader, path, **environment))


def best_of(repeats: int, reader: str, path: Path, checkout: str | None = None) -> list[float]:
    """Each time with an empty cache."""
    found = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            found.append(first_read(reader, path, cache, checkout))
    return min(found)


@contextmanager
def written(attempts: int, kind: str, keep: str | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(
            keep or folder, f"{kind}-{attempts}.{'parquet' if kind == 'parquet' else 'csv'}"
        ).absolute()
        if not path.exists():
            in_new_process("--write", kind, partial := path.with_suffix(".partial"), "--attempts", attempts)
            partial.rename(path)
        with path.open("rb") as file:  # Whoever comes first would otherwise wait for the disk.
            while file.read(2**22):
                pass
        yield path


def compare(path: Path, attempts: int, kind: str, repeats: int, against: str | None) -> None:
    (pandas, *_), (serial, *_), (ktray, cpu, memory) = (
        best_of(repeats, reader, path) for reader in ("pandas", "pandas-serial", "ktray")
    )
    print(
        f"{kind:8}{attempts:>11,} attempts {path.stat().st_size / 1e6:4.0f} MB: "
        f"pandas {pandas:.2f} s (on one thread {serial:.2f} s), "
        f"ktray {ktray:.2f} s ({ktray / pandas:.2f} times; {ktray / attempts * 1e6:.2f} s a million), "
        f"peak {memory:.2f} GB",
        flush=True,
    )
    if against:
        other, other_cpu, memory = best_of(repeats, "ktray", path, against)
        print(
            f"{'':8}{against}: {other:.2f} s, peak {memory:.2f} GB; "
            f"CPU {other_cpu:.2f} s against {cpu:.2f} s here"
        )


def show_floors(path: Path, attempts: int, kind: str, against: str | None) -> None:
    def show(what: str, figure: float, most: float, beside: str) -> None:
        print(
            f"  {what:28}{figure:6.2f}  {'within' if figure <= most else 'PAST'} {most}; {beside}", flush=True
        )

    print(f"{kind}: {attempts:,} attempts, {path.stat().st_size / 1e9:.2f} GB", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        seconds, cpu, memory = first_read("ktray", path, cache)
        show("first read, peak GB", memory, MOST_GB, f"{seconds:.1f} s, CPU {cpu:.1f} s")
        again = in_new_process("--first-step", path, time.time(), XDG_CACHE_HOME=cache)
        planned, stepped, memory = json.loads(again)
        show(
            "second use, s to first step",
            stepped,
            MOST_SECONDS,
            f"data ready at {planned:.1f} s, {memory:.2f} GB",
        )
    if against:
        other, cpu, memory = best_of(1, "ktray", path, against)
        beside = f"{against} takes {other:.1f} s, CPU {cpu:.1f} s, peak {memory:.2f} GB"
        show("first read, times as long", seconds / other, MOST_RATIO, beside)


def time_folder(files: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), files)
        seconds, cpu, memory = best_of(repeats, "folder", Path(folder, "log"))
        print(f"{files:,} files of 50 attempts: {seconds:.1f} s (CPU {cpu:.1f} s), peak {memory:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--kinds", nargs="+", choices=KINDS)
    parser.add_argument("--keep", metavar="FOLDER")
    parser.add_argument("--files", type=int)
    for hidden in ("--measure", "--write", "--first-step"):
        parser.add_argument(hidden, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    most = options.attempts or (100_000_000 if options.large else 10_000_000)
    if options.measure:
        measure(*options.measure)
    elif options.first_step:
        first_step(options.first_step[0], float(options.first_step[1]))
    elif options.write:
        write_log(Path(options.write[1]), most, options.write[0])
    elif options.files:
        time_folder(options.files, options.repeats)
    elif options.large:
        for kind in options.kinds or ("numbers", "names", "parquet"):
            with written(most, kind, options.keep) as path:
                show_floors(path, most, kind, options.against)
    else:
        for kind in [kind for kind in options.kinds or KINDS if kind != "parquet"]:
            for attempts in (most // 10, most // 3, most):
                with written(attempts, kind, options.keep) as path:
                    compare(path, attempts, kind, options.repeats, options.against)


if __name__ == "__main__":
    main()
