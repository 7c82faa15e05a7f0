"""How long a large CSV log takes to be ready to train on, beside `pandas.read_csv`.

python benchmarks/read_log.py [--attempts 10000000] [--repeats 3]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KINDS = ("numbers", "names")


def write_log(path: Path, attempts: int, kind: str) -> None:
    """Students' rows are interleaved and the times are in no order, which is the most work to sort."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    item = rng.integers(20_000, size=attempts)
    student, skill = rng.integers(attempts // 100, size=attempts), item % 500
    seconds = 1_700_000_000 + rng.integers(30_000_000, size=attempts)
    columns = {"student": student, "item": item, "skill": skill}
    if kind == "names":
        for role, codes in columns.items():
            columns[role] = pa.array([f"{role}-{n}" for n in range(codes.max() + 1)]).take(codes)
    columns["correct"] = (rng.random(attempts) < 0.7).astype(np.int8)
    columns["timestamp"] = seconds.astype("datetime64[s]") if kind == "names" else seconds
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def measure(reader: str, path: str) -> None:
    """Print the seconds and the peak memory of one read. Imports are left out for both readers."""
    import pandas as pd

    from ktray.data.load import load_dataset
    from ktray.data.source import DataSource

    if reader == "pandas-serial" and hasattr(pd.options.mode, "max_threads"):
        pd.options.mode.max_threads = 1  # as before pandas 3.1, which reads on every core
    start = time.perf_counter()
    if reader.startswith("pandas"):
        pd.read_csv(path)
    else:
        load_dataset(DataSource(path=path)).split(1)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]))


def in_new_process(*arguments: object) -> str:
    """This process stays small, because a child's peak memory starts at its parent's."""
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def compare(attempts: int, kind: str, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        in_new_process("--write", kind, path, "--attempts", attempts)
        (pandas, _), (serial, _), (ktray, memory) = (
            min(json.loads(in_new_process("--measure", reader, path)) for _ in range(repeats))
            for reader in ("pandas", "pandas-serial", "ktray")
        )
        print(
            f"{kind:8}{attempts:>11,} attempts {path.stat().st_size / 1e6:4.0f} MB: "
            f"pandas {pandas:.2f} s (on one thread {serial:.2f} s), "
            f"ktray {ktray:.2f} s ({ktray / pandas:.2f} times; {ktray / attempts * 1e6:.2f} s a million), "
            f"peak {memory:.2f} GB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure)
    elif options.write:
        write_log(Path(options.write[1]), options.attempts, options.write[0])
    else:
        for kind in KINDS:
            for attempts in (options.attempts // 10, options.attempts // 3, options.attempts):
                compare(attempts, kind, options.repeats)


if __name__ == "__main__":
    main()
