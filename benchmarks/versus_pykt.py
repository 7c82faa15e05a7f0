"""ktray beside pyKT's DKT, each on one core, on fold 1 of the pre-training paper's four data sets.

Each data set gets a core for all its measurements, and as many are measured at once as there are cores.

    make benchmark
"""

import argparse
import os
import queue
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from processes import ktray_train, pykt_train, timed

from ktray.data.load import load_dataset
from ktray.data.source import DataSource

DATA = ["assist2015", "assist2009-dkvmn", "statics2011", "simulated5"]
UNITS = 200
SAME_MODEL = {"model.type": "dkt", "model.hidden_size": UNITS, "model.dropout": 0.2, "overlap": 0}
SAME_MODEL |= {"train.max_epochs": 4, "train.patience": 4}
MATRIX_THROUGHPUT = """
import timeit, torch
a = torch.rand(1024, 1024).to(torch.{})
# The better of torch's two matrix libraries.
times = [timeit.timeit(lambda: torch.nn.functional.linear(m, m), number=1) for m in [a, a.to_mkldnn()] * 20]
print(2 * 1024**3 / min(times))
"""


def to_the_same_auc(data, core, pykt_process, pykt):
    # The median of three seeds' times, with that run's scores.
    runs = sorted(
        (ktray_train(data, core, {"seeds": [seed]}) for seed in range(3)), key=lambda r: r[0].seconds
    )
    process, run = runs[1]
    pykt_seconds = pykt["epochs"][-1]["ended"] - pykt_process.started
    goal = max(epoch["valid_auc"] for epoch in pykt["epochs"]) - 0.001
    pykt_first = next(e["ended"] for e in pykt["epochs"] if e["valid_auc"] >= goal) - pykt_process.started
    reached = next(n for n, epoch in enumerate(run["curve"]) if epoch["valid_auc"] >= goal)
    # An upper bound: it still counts writing the results and the report.
    first = process.seconds - run["scoring_seconds"] - sum(e["seconds"] for e in run["curve"][reached + 1 :])
    return {
        "pyKT test AUC": pykt["test_auc"],
        "ktray test AUC": run["scores"]["test_auc"],
        "pyKT training, s": pykt_seconds,
        "ktray whole process, s": process.seconds,
        "ratio: to the end": pykt_seconds / process.seconds,
        "pyKT to its best valid AUC less .001, s": pykt_first,
        "ktray to that AUC, s": first,
        "ratio: to that AUC": pykt_first / first,
        "pyKT memory, MB": pykt_process.megabytes,
        "ktray memory, MB": process.megabytes,
        "probes and test scoring, % of the run": 100 * run["scoring_seconds"] / run["seconds"],
    }


def same_model(data, core, pykt):
    ends = [pykt["started"], *(epoch["ended"] for epoch in pykt["epochs"])]
    figures = {"pyKT epoch, s": statistics.median(map(float.__sub__, ends[1:], ends))}
    train, valid, _ = load_dataset(DataSource(path=data)).split(1)
    # The LSTM's multiplications and additions for real attempts; the backward pass is twice the forward one.
    flops = 2 * 4 * UNITS * 2 * UNITS * (3 * len(train) + len(valid))
    for precision in ("bfloat16", "float32"):
        _, run = ktray_train(data, core, SAME_MODEL | {"train.precision": precision})
        seconds = statistics.median(epoch["seconds"] for epoch in run["curve"])
        peak = float(timed([sys.executable, "-c", MATRIX_THROUGHPUT.format(precision)], core).output)
        figures |= {
            f"ktray epoch in {precision}, s": seconds,
            f"ratio: epoch in {precision}": figures["pyKT epoch, s"] / seconds,
            f"valid AUC after 4 epochs in {precision}": run["curve"][-1]["valid_auc"],
            f"matrix throughput in {precision}, GFLOP/s": peak / 1e9,
            f"share of it used in {precision}, %": 100 * flops / seconds / peak,
        }
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", nargs="+", default=DATA)
    parser.add_argument("--pykt-epochs", type=int, default=200, help="fewer, to try the script out")
    arguments, cores = parser.parse_args(), queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def measure(data):
        core = cores.get()
        try:
            process, pykt = pykt_train(data, core, arguments.pykt_epochs)
            return to_the_same_auc(data, core, process, pykt) | same_model(data, core, pykt)
        finally:
            cores.put(core)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        columns = list(pool.map(measure, arguments.data))
    print("| |", " | ".join(arguments.data), "| geometric mean |\n|" + " --- |" * (len(columns) + 2))
    for name in columns[0]:
        values = [column[name] for column in columns]
        mean = f"{statistics.geometric_mean(values):.1f}" if name.startswith("ratio") else ""
        cells = (f"{value:.4f}" if value < 1 else f"{value:.1f}" for value in values)
        print(f"| {name} |", " | ".join(cells), f"| {mean} |")


if __name__ == "__main__":
    main()
