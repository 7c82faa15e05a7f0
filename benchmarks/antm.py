"""ANTM with its defaults, and the main sweep, as whole processes beside another checkout. Needs Linux.

    python benchmarks/antm.py [train] [sweep] --against CHECKOUT [--seeds 0 1] [--keep FOLDER]

`train` takes one core, and every process starts with empty caches. `sweep` runs all of the main sweep here,
and its first seed in the other checkout. It fails if a floor is missed.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from processes import HERE, timed

SAME_AUC, SOONER, SWEEP_RATIO = 0.001, 2.5, 1.3
STALLED = 0.01  # of validation AUC, below the best run of that model and length


def run(checkout, out, *arguments, core=None):
    """The seconds that a command takes, and its runs' records."""
    with tempfile.TemporaryDirectory() as cache:
        there = ["env", "--chdir", checkout, f"PYTHONPATH={checkout}", f"XDG_CACHE_HOME={cache}"]
        seconds = timed([*there, sys.executable, "-m", "ktray", *arguments, "--out", out], core).seconds
    return seconds, [json.loads(path.read_text()) for path in out.glob("runs/*/run.json")]


def until(auc, seconds, record):
    """The process's seconds without the epochs after the first that reached `auc`."""
    curve = record["curve"]
    first = next((epoch["epoch"] for epoch in curve if epoch["valid_auc"] >= auc), None)
    return math.inf if first is None else seconds - sum(epoch["seconds"] for epoch in curve[first:])


def train(checkouts, seeds, folder):
    met = True
    for data in ("simulated", "assist2009"):
        seconds, auc, runs = defaultdict(list), defaultdict(list), defaultdict(list)
        for seed in seeds:
            for name, checkout in checkouts.items():
                options = "--data", data, "--set=model.type=antm", f"--set=seeds={seed}"
                out, core = folder / f"{name}-{data}-{seed}", max(os.sched_getaffinity(0))
                took, [record] = run(checkout, out, "train", *options, core=core)
                scores = record["scores"]
                seconds[name].append(took)
                runs[name].append(record)
                auc[name].append(scores["valid_auc"])
                shown = ", ".join(f"{key} {scores[key]:.4f}" for key in ("valid_auc", "test_auc", "r1", "r2"))
                print(f"{data}, seed {seed}, {name}: {took:.1f} s, {len(record['curve'])} epochs, {shown}")
        sooner, gain = sum(seconds["other"]) / sum(seconds["this"]), mean(auc["this"]) - mean(auc["other"])
        print(f"{data}: {sooner:.1f} times sooner (floor {SOONER}), validation AUC {gain:+.4f}", flush=True)
        goals = [best - SAME_AUC for best in auc["other"]]
        this, other = (sum(map(until, goals, seconds[name], runs[name])) for name in checkouts)
        print(f"{data}: {other / this:.1f} times sooner to within {SAME_AUC} of the other's best AUC")
        met &= sooner >= SOONER and gain >= -SAME_AUC
    return met


def sweep(checkouts, folder):
    seconds, behind = {}, {}
    for name, options in (("this", []), ("other", ["--set=seeds=0"])):
        seconds[name], runs = run(checkouts[name], folder / f"{name}-sweep", "sweep", "pretrain", *options)
        alike = defaultdict(list)
        for record in runs:
            settings = record["settings"]
            alike[settings["model.type"], settings["sequence_length"]].append(record["scores"]["valid_auc"])
        behind[name] = max(max(aucs) - min(aucs) for aucs in alike.values())
        worst = f"the worst is {behind[name]:.4f} below the best of its model and length"
        print(f"{name}: {len(runs)} runs in {seconds[name]:.0f} s; {worst}", flush=True)
    ratio = seconds["this"] / seconds["other"]
    print(f"the sweep takes {ratio:.2f} times as long (at most {SWEEP_RATIO})")
    return ratio <= SWEEP_RATIO and behind["this"] < STALLED


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["train", "sweep"])
    parser.add_argument("--against", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="for train")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the results")
    options = parser.parse_args()
    if set(options.parts) - {"train", "sweep"}:
        parser.error("the parts are train and sweep")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and stored runs would not be trained again")
    checkouts = {"this": HERE.parent.resolve(), "other": options.against.resolve()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        met = "train" not in options.parts or train(checkouts, options.seeds, folder)
        met &= "sweep" not in options.parts or sweep(checkouts, folder)
    sys.exit(0 if met else "a floor is missed")


if __name__ == "__main__":
    main()
