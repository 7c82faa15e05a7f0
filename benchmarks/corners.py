"""The slow corners, for any models: attempts with many skills, and the cost of probes and scoring.

python benchmarks/corners.py wide --models ratchet dkt
python benchmarks/corners.py probes --models ratchet antm --data statics2011 many-skills --length 800

Each run has its model's defaults and one thread. Times are seconds of CPU.
"""

import argparse
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from ktray.config.spec import RunConfig, RunSpec
from ktray.data.dataset import Dataset, assign_roles
from ktray.data.features import Feature
from ktray.data.load import load_dataset
from ktray.data.simulators import Learners, simulate_learners
from ktray.data.source import DataSource
from ktray.models.table import MODELS
from ktray.process_group import ProcessGroup
from ktray.training import outcome, trainer
from ktray.training.run import torch_set_up

WIDEST, WIDE_SHARE, EPOCHS = 64, 0.005, 5


class Timed:
    """A function that adds up its own seconds."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments, **options):
        started = time.process_time()
        result = self.function(*arguments, **options)
        self.seconds += time.process_time() - started
        return result


def course(attempts, skills):
    """Histories of 20 to 280 attempts, with items and times. A student meets up to 100 of the skills."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(20, 281, attempts // 150)
    log = simulate_learners(Learners(), lengths, min(skills, 100), rng, one_course=True)
    units = rng.integers(max(skills // 100, 1), size=len(lengths))[log.student]
    log = log.from_codes(lengths, 1 + log.skill_set + 100 * units, log.correct, skills)
    item = (1 + log.skill_set % 100 * 5 + rng.integers(5, size=len(log))).astype(np.int32)
    times = Feature(1.7e9 + rng.exponential(600, len(log)).cumsum())
    return replace(log, items=[str(n) for n in range(500)], item=item, time=times)


def widened(log, sets):
    """With some attempts, drawn at random, on one of so many `sets` of WIDEST skills."""
    rng = np.random.default_rng(1)
    wide = np.sort([1 + rng.permutation(len(log.skills))[:WIDEST] for _ in range(sets)])
    table = np.vstack([np.pad(log.skill_sets, ((0, 0), (0, WIDEST - 1))), wide]).astype(np.int32)
    drawn = len(log.skill_sets) + rng.integers(sets, size=len(log), dtype=np.int32)
    chosen = np.where(rng.random(len(log)) < WIDE_SHARE, drawn, log.skill_set)
    return replace(log, skill_sets=table, skill_set=chosen)


def dataset_of(log):
    return Dataset.by_student("made up", log, assign_roles(log.students, 0.2, 5, 0))


def trainer_of(dataset, settings):
    spec = RunSpec(RunConfig.of(settings), dataset.name, dataset.key, 1, 0)
    return trainer.Trainer(spec, dataset, ProcessGroup.alone())


def wide(options):
    log = course(options.attempts or 100_000, 100)
    logs = [dataset_of(own) for own in (log, widened(log, 3), widened(log, len(log) // 100))]
    print(f"An epoch on {len(log):,} attempts, and with {WIDE_SHARE:.1%} of them on {WIDEST} skills")
    print(f"{'model':12}{'one skill':>10}{'3 sets':>8}{'many':>8}")
    for settings in options.settings:
        trainers, best = [trainer_of(dataset, settings) for dataset in logs], np.full(len(logs), np.inf)
        for _ in range(options.repeats):  # in turns, so that all meet the same machine
            for number, own in enumerate(trainers):
                (step := Timed(own.step))()
                best[number] = min(best[number], step.seconds)
        ratios = "".join(f"{ratio:7.2f}x" for ratio in best[1:] / best[0])
        print(f"{settings['model.type']:12}{best[0]:8.3f} s{ratios}", flush=True)


def probes(options):
    print(f"Shares of a run of {EPOCHS} epochs, from building its model to its files")
    print(f"{'data':18}{'model':12}{'run':>9}{'r1, r2':>8}{'inversions':>12}{'the rest':>10}{'all':>7}")
    for name in options.data:
        if name == "many-skills":
            dataset = dataset_of(course(options.attempts or 1_000_000, 50_000))
        else:
            dataset = load_dataset(DataSource(path=name))
        has = {"items": dataset.attempts.items, "times": dataset.attempts.time is not None}
        for settings in options.settings:
            if all(has[needed] for needed in MODELS[settings["model.type"]].needs_inputs):
                run, *parts = timed_run(dataset, settings, options.repeats)
                shares = zip([*parts, sum(parts)], (8, 12, 10, 7), strict=True)
                cells = "".join(f"{part / run:{width}.1%}" for part, width in shares)
                print(f"{name:18}{settings['model.type']:12}{run:7.1f} s{cells}", flush=True)


def timed_run(dataset, settings, epochs):
    """Seconds in all, in r1 and r2, in the inversion rate and in the rest of scoring.

    If fewer `epochs` are trained, the last stands for those that are left.
    """
    own = (build := Timed(trainer_of))(dataset, settings)
    watched, curves = Timed(trainer.probe_curves), Timed(outcome.probe_curves)
    seconds, inversions = [], Timed(outcome.inversion_rate)
    with patch.object(trainer, "probe_curves", watched):
        for _ in range(epochs):
            (step := Timed(own.step))()
            seconds.append(step.seconds)
    with patch.multiple(outcome, probe_curves=curves, inversion_rate=inversions):
        (scoring := Timed(outcome.score_run))(own, dataset)
    run = build.seconds + sum(seconds) + (EPOCHS - epochs) * seconds[-1] + scoring.seconds
    rest = scoring.seconds - curves.seconds - inversions.seconds
    return run, curves.seconds + watched.seconds * EPOCHS / epochs, inversions.seconds, rest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corner", choices=["wide", "probes"])
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS, metavar="MODEL")
    parser.add_argument("--data", nargs="+", default=["statics2011", "many-skills"], help="for probes")
    parser.add_argument("--attempts", type=int, help="of the made-up logs")
    parser.add_argument("--length", type=int, help="sequence_length")
    parser.add_argument(
        "--repeats", type=int, default=EPOCHS, choices=range(1, EPOCHS + 1), help="epochs timed"
    )
    options = parser.parse_args()
    length = {"sequence_length": options.length} if options.length else {}
    options.settings = [{"model.type": model} | length for model in options.models]
    with torch_set_up(1):
        {"wide": wide, "probes": probes}[options.corner](options)
