"""With the size from which a log is large brought down to a few hundred attempts."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from ktray.data import histories
from ktray.process_group import ProcessGroup
from ktray.results.folder import PREDICTIONS, ResultFolder, run_path
from ktray.training import lanes, run_data, updater
from ktray.training.progress import Checks
from ktray.training.run import execute
from tests.runs import (
    EVERY_MODEL,
    dataset_of,
    learners,
    run,
    spec_of,
    trainer_of,
    with_inputs,
    with_other_test_answers,
)

DATASET = dataset_of(with_inputs(learners(students=150, longest=24)))
PARTS = 4
QUICK = {"train.max_epochs": 2, "train.patience": 2, "train.fewest_batches": 12, "probe.inversions": 20}
TWO_CORES = ProcessGroup(torch.device("cpu"), cores=2)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(histories, "LARGE", 300)
    monkeypatch.setattr(histories, "PART", len(DATASET.split(1).train) // PARTS + 1)
    monkeypatch.setattr(run_data, "SAMPLE", 150)


def numbers(record):
    return record.scores, [epoch.model_dump(exclude={"seconds"}) for epoch in record.curve]


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_two_cores_give_the_numbers_of_one(name, tmp_path):
    settings = EVERY_MODEL[name] | QUICK | {"train.max_epochs": 1, "probe.length": 3}
    one, two = run(DATASET, settings, tmp_path / "1"), run(DATASET, settings, tmp_path / "2", group=TWO_CORES)
    assert numbers(one) == numbers(two)


def test_an_epoch_learns_from_every_attempt_once_and_on_both_cores(tmp_path, monkeypatch):
    seen, threads, batch_loss = [], set(), updater.batch_loss

    def watched(model, data, rows, *others):
        windows = data.windows[rows]
        threads.add(threading.get_ident())
        for start, context, size in zip(windows.start, windows.context, windows.size, strict=True):
            seen.extend(data.attempts.row[start + context : start + size])
        return batch_loss(model, data, rows, *others)

    monkeypatch.setattr(updater, "batch_loss", watched)
    run(DATASET, QUICK | {"train.max_epochs": 1}, tmp_path, group=TWO_CORES)
    assert sorted(seen) == sorted(DATASET.split(1).train.row)
    assert len(threads) >= 2


def test_parts_are_scored_as_the_whole_would_be(tmp_path, monkeypatch):
    def untrained(folder):
        record = run(DATASET, {"train.max_epochs": 0, "model.times": False}, folder, group=TWO_CORES)
        return record, ResultFolder.at(folder).table(run_path(record.run_id, PREDICTIONS)).to_pydict()

    parts, in_parts = untrained(tmp_path / "parts")
    monkeypatch.setattr(histories, "LARGE", 10**6)
    whole, at_once = untrained(tmp_path / "whole")
    assert in_parts.pop("probability") == pytest.approx(at_once.pop("probability"), abs=1e-5)
    assert in_parts == at_once
    assert parts.scores.valid_log_loss == pytest.approx(whole.scores.valid_log_loss)
    assert parts.run_id != whole.run_id  # Trained, they would differ.


@pytest.mark.parametrize(
    "extra", [{}, {"pretrain.epochs": 2, "pretrain.when": "during", "loss.monotonic": 0.1}]
)
@pytest.mark.parametrize("cut", [(1, 2), (2, 3)])
def test_a_run_cut_off_within_an_epoch_goes_on_from_there_to_the_same_numbers(extra, cut, tmp_path):
    def cut_off(epoch, done, _):
        if (epoch.epoch, done) == cut:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(DATASET, QUICK | extra, tmp_path / "cut", on_part=cut_off, checkpoint_seconds=0, group=TWO_CORES)
    parts = []
    resumed = run(
        DATASET, QUICK | extra, tmp_path / "cut", on_part=lambda e, n, _: parts.append((e.epoch, n))
    )
    assert parts[0] == cut
    assert numbers(resumed) == numbers(run(DATASET, QUICK | extra, tmp_path / "whole"))


def test_it_stops_within_an_epoch_unless_it_is_as_patient_as_it_is_long(tmp_path):
    def parts_of(settings):
        parts, never = [], {"train.min_gain": 1.0}
        record = run(
            DATASET, QUICK | never | settings, tmp_path, on_part=lambda *told: parts.append(told[1:])
        )
        return parts, len(record.curve)

    assert parts_of({"train.max_epochs": 9}) == ([(1, PARTS), (2, PARTS)], 1)
    assert parts_of({}) == (2 * [(done, PARTS) for done in range(1, PARTS)], 2)


def test_patience_grows_with_the_training_up_to_the_last_gain():
    assert not Checks(latest=39, last_gain=20).have_stalled(2)
    assert Checks(latest=40, last_gain=20).have_stalled(2)
    assert not Checks(latest=40, last_gain=20).have_stalled(3)


def test_the_test_answers_reach_neither_training_nor_its_checks(tmp_path):
    own, other = (run(data, QUICK, tmp_path) for data in (DATASET, with_other_test_answers(DATASET)))
    assert numbers(own)[1] == numbers(other)[1]
    assert own.scores.test_auc != other.scores.test_auc


def test_an_error_in_a_lane_fails_the_run(tmp_path, monkeypatch):
    def faulty(*_):
        raise MemoryError("none left")

    monkeypatch.setattr(updater, "batch_loss", faulty)
    record = execute(spec_of(DATASET, QUICK), DATASET, ResultFolder.at(tmp_path), group=TWO_CORES)
    assert (record.status, record.reason) == ("failed", "out of memory: none left")


KEEPS_STATE = """import torch, ktray

class Net(ktray.Model):
    def __init__(self, settings, skills, items):
        super().__init__(settings, skills, items)
        self.wariness = torch.nn.Parameter(torch.zeros(()))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, batch):
        self.batches += self.training
        self.wariness.data.clamp_(min=0)
        return torch.zeros_like(batch.seen) - 9 - self.wariness
"""


def test_a_users_model_sees_every_batch_and_may_change_its_own_weights(tmp_path):
    (path := tmp_path / "net.py").write_text(KEEPS_STATE)
    trainer = trainer_of(DATASET, QUICK | {"model.type": f"{path}:Net", "train.learning_rate": 0.01})
    trainer.step()
    assert trainer.model.batches == trainer.progress.steps
    assert trainer.model.wariness > -0.02  # one step past its bound


def test_an_interrupt_as_the_second_lane_starts_does_not_leave_it_waiting(monkeypatch):
    begun, submit = [], ThreadPoolExecutor.submit

    def interrupted(*arguments):
        begun.append(submit(*arguments))
        raise KeyboardInterrupt

    both = lanes.Lanes(trainer_of(DATASET, QUICK).model, torch.device("cpu"), threaded=True)
    turns = threading.Semaphore(1), threading.Semaphore(0)
    monkeypatch.setattr(lanes, "Semaphore", lambda value: turns[1 - value])
    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        both.run(2, lambda *_: [], lambda *_: None, np.random.default_rng(0))
    try:
        begun[0].result(timeout=5)
    finally:
        turns[1].release()  # Python couldn't exit otherwise.
