"""How ktray's costs grow, on one core: ten times the data, and predictions.

python benchmarks/scaling.py [data] [predict]
"""

import os
import statistics
import sys
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import torch
from processes import ktray_train

import ktray
from ktray.data.attempts import concatenate
from ktray.data.export import write_table
from ktray.data.load import load_dataset
from ktray.data.source import DataSource
from ktray.data.tables import attempts_table

CORE = max(os.sched_getaffinity(0))
THREE_EPOCHS = {"train.max_epochs": 3, "train.patience": 3, "probe.length": 1, "probe.inversions": 0}


def epoch(data, settings):
    """Seconds, and the process's peak megabytes."""
    process, run = ktray_train(data, CORE, THREE_EPOCHS | settings)
    return statistics.median(epoch["seconds"] for epoch in run["curve"]), process.megabytes


def data():
    attempts = load_dataset(DataSource(path="assist2015")).attempts
    for copies in (1, 10):
        parts = [replace(attempts, students=[f"{n}-{s}" for s in attempts.students]) for n in range(copies)]
        with tempfile.TemporaryDirectory() as folder:
            write_table(attempts_table(concatenate(parts)), Path(folder, "log.parquet"))
            seconds, megabytes = epoch(Path(folder, "log.parquet"), {})
        print(f"{copies * len(attempts):,} attempts: {seconds:.1f} s an epoch, {megabytes:.0f} MB")


def predict():
    from ktray.config.spec import RunConfig, RunSpec
    from ktray.process_group import ProcessGroup
    from ktray.training.trainer import Trainer

    def best_of_three(function, number=1):
        return min(timeit.repeat(function, number=number, repeat=3)) / number

    torch.set_num_threads(1)
    dataset = load_dataset(DataSource(path="assist2015"))
    with tempfile.TemporaryDirectory() as out:
        model = ktray.load_model(ktray.train({"train.max_epochs": 1}, data="assist2015", out=out))
    trainer = Trainer(
        RunSpec(RunConfig.of({}), dataset.name, dataset.checksum, 1, 0), dataset, ProcessGroup.alone()
    )
    log = model.read("assist2015")
    validating = len(trainer.data.valid) / best_of_three(lambda: trainer.validate(trainer.best))
    predicting = len(log.attempts) / best_of_three(log.predictions)
    print(f"attempts a second: validation {validating:,.0f}, predict {predicting:,.0f}")

    student = model.student()

    def answer_and_ask():
        student.answer(student.attempts % 7 + 1, student.attempts % 3 > 0)
        student.probability(1)

    for history in (200, 10_000, 100_000):
        while student.attempts < history:
            student.answer(student.attempts % 7 + 1, True)
        milliseconds = 1000 * best_of_three(answer_and_ask, 151)
        print(f"after {history:,} attempts: {milliseconds:.2f} ms to answer and ask")


if __name__ == "__main__":
    for part in (data, predict):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
