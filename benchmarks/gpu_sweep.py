"""Runs per hour of a 32-run sweep, beside pyKT on the same card.

make benchmark-gpu
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from processes import pykt_train, timed

import ktray

SPACE = {"search": {"model.hidden_size": [32, 64], "train.learning_rate": [0.005, 0.01]}}
SPACE |= {"folds": [1, 2, 3, 4], "seeds": [0, 1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default="assist2009-dkvmn")
    parser.add_argument("--set", action="append", default=[], help="such as resources.gpus=0.0625")
    arguments = parser.parse_args()
    print(
        torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU: these are the CPU's figures."
    )
    with tempfile.TemporaryDirectory() as folder:
        space, out = Path(folder, "space.yaml"), Path(folder, "out")
        space.write_text(json.dumps(SPACE | {"data": arguments.data}))
        options = [f"--set={assignment}" for assignment in arguments.set]
        sweep = timed([sys.executable, "-m", "ktray", "sweep", space, "--out", out, *options])
        runs = ktray.open_results(out).runs
    process, pykt = pykt_train(arguments.data, core=None)
    ours, theirs = 3600 * len(runs) / sweep.seconds, 3600 / process.seconds
    print(f"ktray: {ours:.0f} runs an hour, mean test AUC {runs.test_auc.mean():.4f}")
    print(f"pyKT, one run at a time: {theirs:.0f} runs an hour, test AUC {pykt['test_auc']:.4f}")
    print(f"ratio: {ours / theirs:.1f}")


if __name__ == "__main__":
    main()
