"""Published models beside pyKT's, at pyKT's sizes: the same weights' logits, and an epoch's cost.

pyKT needs up to 20 minutes for an epoch, so both sides train on the same random sample of fold 1's training
students. Times are the CPU seconds of the training steps on one core, without loading or validation.
Memory is the whole process's peak. Each side batches in its own way. pyKT is given an attempt's first skill.
A small sample understates ktray's lead, since it has few windows of like length to batch together.
pyKT's AKT needs about 12 GB of memory.

    python benchmarks/baselines_pykt.py --models sakt akt --students 400
"""

import argparse
import importlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from processes import HERE, PYKT_PYTHON, WINDOW, timed, write_windows

from ktray.config.checking import parse_settings
from ktray.data.batches import Batch
from ktray.data.load import load_dataset
from ktray.data.source import DataSource
from ktray.data.windows import Windowing, group_by_length
from ktray.memory import keep_for_reuse
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from ktray.training.losses import TrainingData
from ktray.training.optimizer import move_towards
from ktray.training.updater import Updater

# Each of these modules has `PAIRS`, a `pykt_pair.Pair` by name.
FAMILIES = [name for name in ("pykt_attention", "pykt_dkvmn") if (HERE / f"{name}.py").exists()]
PAIRS = {name: pair for family in FAMILIES for name, pair in importlib.import_module(family).PAIRS.items()}
SAME_LOGITS = 1e-3  # pyKT returns probabilities, in float32


def sample(options):
    """With all the data's skills and items, so that the models are as large as for a whole epoch."""
    train = load_dataset(DataSource(path=options.data)).split(1).train
    students = np.random.default_rng(0).permutation(len(train.students))[: options.students]
    return train.of_students(np.sort(students))


def ktray_epoch(pair, attempts, precision):
    """The CPU seconds of the steps that `Trainer` would take."""
    keep_for_reuse()  # as the command and a sweep's workers do
    torch.set_flush_denormal(True)
    settings = parse_settings(pair.settings | {"train.precision": precision})
    skills, rng = len(attempts.skills), np.random.default_rng(0)
    model = build_model(settings.model, skills, len(attempts.items))
    updater = Updater(model, settings, skills, ProcessGroup.alone())
    average = [weight.detach().clone() for weight in updater.weights]
    data = TrainingData(attempts, Windowing(WINDOW - 1), settings)
    started = time.process_time()
    for rows in group_by_length(data.windows.size, settings.train.batch_tokens, rng):
        updater.apply(updater.gradients(data, rows, rng), 1e-4, data.total)
        move_towards(average, updater.weights, 0.1)
    return time.process_time() - started


def run_pykt(job, pair, skills, items, folder, core):
    (folder / "network.json").write_text(json.dumps([pair.network, pair.arguments(skills, items)]))
    return timed([PYKT_PYTHON, HERE / "pykt_network.py", job, folder], core)


def costs(name, attempts, folder, core):
    pykt = run_pykt("epoch", PAIRS[name], len(attempts.skills), len(attempts.items), folder, core)
    ours = timed([sys.executable, __file__, *sys.argv[1:], "--ktray-epoch", name], core)
    slow, fast = float(pykt.output), float(ours.output)
    return [
        f"{slow:.1f}",
        f"{fast:.2f}",
        f"{slow / fast:.1f}",
        f"{pykt.megabytes:.0f}",
        f"{ours.megabytes:.0f}",
    ]


@torch.no_grad()
def logit_gap(pair, folder, core, skills=12, items=50):
    """The largest difference on random histories, with pyKT's weights in ktray's model."""
    torch.manual_seed(0)
    skill, item, correct = (torch.randint(count, (2, WINDOW)) for count in (skills, items, 2))
    torch.save(pair.inputs(skill, item + 1, correct), folder / "inputs.pt")
    run_pykt("predict", pair, skills, items, folder, core)
    weights, probabilities = torch.load(folder / "outputs.pt", weights_only=True)
    model = build_model(parse_settings(pair.settings).model, skills, items).eval()
    model.load_state_dict(pair.weights(weights))
    skill, item, seen = skill[..., None] + 1, item + 1, torch.arange(WINDOW).expand_as(item)
    logits = model(
        Batch(skill[:, :-1], item[:, :-1], correct[:, :-1].float(), skill, item, seen, stepwise=True)
    )
    # Some of pyKT's models leave out the first question.
    return float((logits[:, -probabilities.shape[1] :] - probabilities.logit()).abs().max())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", default=list(PAIRS), choices=PAIRS)
    parser.add_argument("--data", default="assist2009-pykt")
    parser.add_argument("--students", type=int, default=400, help="in the sample; 0 compares only the logits")
    parser.add_argument("--precision", default="auto", help="ktray's; pyKT's is float32")
    parser.add_argument("--ktray-epoch", help=argparse.SUPPRESS)
    options = parser.parse_args()
    attempts, core = sample(options), min(os.sched_getaffinity(0))
    if options.ktray_epoch:
        print(ktray_epoch(PAIRS[options.ktray_epoch], attempts, options.precision))
        return

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.students:
            write_windows({1: attempts}, folder / "windows.csv")
            print(f"{len(attempts.students)} students of {options.data}, with {len(attempts):,} attempts\n")
            print("| | pyKT, CPU s | ktray, CPU s | ratio | pyKT, MB | ktray, MB |\n|" + " --- |" * 6)
            for model in options.models:
                print(f"| {model} |", " | ".join(costs(model, attempts, folder, core)), "|", flush=True)
        # These come last, since a child process counts its parent's memory as its own at first.
        gaps = {
            model: logit_gap(PAIRS[model], folder, core) for model in options.models if PAIRS[model].weights
        }
    for model, gap in gaps.items():
        print(f"{model}: with the same weights, logits differ by at most {gap:.1e}")
    if not all(gap < SAME_LOGITS for gap in gaps.values()):
        sys.exit("The logits are not the same.")


if __name__ == "__main__":
    main()
