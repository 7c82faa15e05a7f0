"""How fast a trained model predicts, on one core: for a log, and for a live student.

python benchmarks/predictions.py
"""

import tempfile
import timeit

import torch

import ktray
from ktray.data.load import load_dataset
from ktray.data.source import DataSource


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
    predict()
