"""`ktray train` with its defaults on large simulated logs: what a second core gains, and memory and a kill.

python benchmarks/large_log.py cores [--attempts 10000000] [--epochs N]
python benchmarks/large_log.py kill [--attempts 100000000] [--epochs N]

Each timed process starts with an empty cache, but for the one that goes on after the kill.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from processes import timed

HERE = Path(__file__).parent


def training(log, out, epochs):
    limit = [f"--set=train.max_epochs={epochs}"] * bool(epochs)
    command = [sys.executable, "-m", "ktray", "train", "--data", log, "--out", out / "results", *limit]
    return ["env", f"XDG_CACHE_HOME={out / 'cache'}", "CUDA_VISIBLE_DEVICES=", *map(str, command)]


def described(process, out):
    run = json.loads(next(out.glob("results/runs/*/run.json")).read_text())
    epochs = ", ".join(f"{epoch['seconds']:.0f}" for epoch in run["curve"])
    return (
        f"{process.seconds:.1f} s, {process.megabytes:,.0f} MB, epochs of {epochs} s, "
        f"valid AUC {run['scores']['valid_auc']:.8f}"
    )


def cores(log, folder, epochs):
    seconds = []
    for count in (1, 2):
        own, out = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count])), folder / str(count)
        process = timed(["taskset", "--cpu-list", own, *training(log, out, epochs)])
        print(f"cores {own}: {described(process, out)}", flush=True)
        seconds.append(process.seconds)
    print(f"two cores gain {seconds[0] / seconds[1]:.2f} times")


def kill(log, folder, epochs):
    started = time.time()
    process = subprocess.Popen(training(log, folder, epochs), stderr=subprocess.PIPE, text=True)
    while not any(folder.glob("results/runs/*/checkpoint*")):
        if not process.stderr.readline():
            sys.exit("it ended without a checkpoint")
    line = process.stderr.readline()
    process.kill()
    megabytes = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    print(f"killed after {time.time() - started:.0f} s and {megabytes:,.0f} MB, at {line}", flush=True)
    resumed = timed(training(log, folder, epochs))
    print("went on at", next(line for line in resumed.errors.splitlines() if line.startswith("epoch")))
    print(f"to the end: {described(resumed, folder)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["cores", "kill"])
    parser.add_argument("--attempts", type=int)
    parser.add_argument("--epochs", type=int, help="at most")
    options = parser.parse_args()
    measure, attempts = {"cores": (cores, 10**7), "kill": (kill, 10**8)}[options.what]
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "log.csv")
        timed([sys.executable, HERE / "simulated_log.py", log, options.attempts or attempts])
        measure(log, Path(name), options.epochs)
