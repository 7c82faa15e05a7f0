from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
from sklearn.metrics import roc_auc_score

from ktray.config.settings import Train
from ktray.results.folder import ResultFolder
from ktray.training.optimizer import learning_rate
from ktray.training.run import execute
from ktray.training.trainer import Trainer
from tests.runs import dataset_of, learners, run, spec_of, trainer_of, with_other_test_answers

DKT = {"model.type": "dkt", "model.hidden_size": 16, "train.max_epochs": 4}
DATA = dataset_of(learners())


def numbers(record):
    return record.scores, [epoch.model_copy(update={"seconds": 0}) for epoch in record.curve]


@pytest.mark.parametrize("length", [1, 2, 7, 200])
def test_every_attempt_after_the_first_is_scored_once_at_any_length(length, tmp_path):
    record = run(DATA, DKT | {"sequence_length": length, "train.max_epochs": 1}, tmp_path)
    test = DATA.split(1).test
    stored = pq.read_table(tmp_path / "runs" / record.run_id / "predictions.parquet").to_pandas()
    assert record.scores.n_test == len(test) - len(test.students) == len(stored)
    assert not stored.duplicated(["student", "position"]).any()
    assert record.scores.test_auc == pytest.approx(roc_auc_score(stored.correct, stored.probability))


def test_the_same_seed_gives_the_same_numbers_and_leaves_torch_as_it_was(tmp_path):
    state = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (run(DATA, DKT, tmp_path / str(n), seed) for n, seed in enumerate([0, 0, 1]))
    assert numbers(first) == numbers(again) != numbers(other)
    assert torch.equal(state[0], torch.get_rng_state()) and state[1] == torch.get_num_threads()


def test_test_answers_steer_nothing(tmp_path):
    settings = {"train.max_epochs": 6, "pretrain.epochs": 1, "loss.monotonic": 0.1}
    real, flipped = run(DATA, settings, tmp_path), run(with_other_test_answers(DATA), settings, tmp_path)
    assert numbers(real)[1] == numbers(flipped)[1]
    assert real.scores.test_auc != flipped.scores.test_auc
    weights = [(tmp_path / "runs" / r.run_id / "model.safetensors").read_bytes() for r in (real, flipped)]
    assert weights[0] == weights[1]


def test_training_stops_early_and_keeps_the_best_weights(tmp_path):
    eager = {"train.max_epochs": 100, "train.learning_rate": 0.05, "train.patience": 2, "train.min_gain": 0}
    record = run(DATA, DKT | eager, tmp_path)
    assert len(record.curve) == record.best_epoch + 2 < 100
    assert record.scores.valid_auc == max(epoch.valid_auc for epoch in record.curve)
    stopped_at_best = run(DATA, DKT | eager | {"train.max_epochs": record.best_epoch}, tmp_path)
    assert stopped_at_best.scores == record.scores


@pytest.mark.parametrize("when", ["before", "during", "after"])
@pytest.mark.parametrize("killed_at", [2, 4, 6])
def test_a_killed_run_goes_on_from_its_checkpoint_to_the_same_result(when, killed_at, tmp_path, monkeypatch):
    settings = DKT | {"pretrain.epochs": 2, "pretrain.when": when, "pretrain.prior": "students"}
    settings |= {"pretrain.students.count": 40, "train.max_epochs": 6, "train.patience": 9}
    whole, steps, step = run(DATA, settings, tmp_path / "whole"), [], Trainer.advance

    def step_or_die(trainer):
        steps.append(trainer.next_phase)
        if len(steps) == killed_at:
            raise KeyboardInterrupt
        return step(trainer)

    monkeypatch.setattr(Trainer, "advance", step_or_die)
    with pytest.raises(KeyboardInterrupt):
        run(DATA, settings, tmp_path, checkpoint_seconds=0)
    assert numbers(run(DATA, settings, tmp_path)) == numbers(whole)
    assert len(steps) == (6 if when == "during" else 8) + 1


def test_a_paused_run_sees_no_test_data_and_ends_like_any_other(tmp_path):
    paused = run(DATA, DKT, tmp_path, until_epoch=2)
    assert (paused.status, len(paused.curve), paused.scores.test_auc) == ("pruned", 2, None)
    assert numbers(run(DATA, DKT, tmp_path)) == numbers(run(DATA, DKT, tmp_path / "whole"))


def test_a_run_that_diverges_is_stored_as_failed(tmp_path):
    spec = spec_of(DATA, {"model.type": "logistic", "train.optimizer": "sgd", "train.learning_rate": 1e30})
    record = execute(spec, DATA, ResultFolder.at(tmp_path))
    assert record.status == "failed" and "diverged" in record.reason
    assert ResultFolder.at(tmp_path).run(spec.run_id) == record


def test_an_undefined_auc_is_null_with_its_reason(tmp_path):
    all_right = np.where(DATA.role == -1, 1, DATA.attempts.correct).astype(np.int8)
    record = run(replace(DATA, attempts=replace(DATA.attempts, correct=all_right)), DKT, tmp_path)
    assert record.scores.test_auc is None and record.scores.test_acc is not None
    assert "one outcome class" in record.reason


@pytest.mark.parametrize("model", ["dkt", "antm", "ratchet"])
def test_bfloat16_gives_the_same_gradients(model):
    def gradient(precision):
        trainer = trainer_of(DATA, {"model.type": model, "train.precision": precision})
        parts = trainer.updater.gradients(trainer.data.whole(), np.arange(40), np.random.default_rng(0))
        return torch.cat([part.flatten() for part in parts[:-1]])

    full, half = gradient("float32"), gradient("bfloat16")
    assert 0 < (half - full).norm() < 0.05 * full.norm()


def test_bfloat16_keeps_the_auc(tmp_path):
    data, short = dataset_of(learners(students=2500), test_share=0.5), {"train.max_epochs": 3}
    full, half = (run(data, short | {"train.precision": name}, tmp_path) for name in ("float32", "bfloat16"))
    assert half.scores.test_auc == pytest.approx(full.scores.test_auc, abs=0.003)


@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda content: b""])
def test_a_damaged_checkpoint_is_passed_over(damage, tmp_path):
    checkpoint = tmp_path / "runs" / run(DATA, DKT, tmp_path, until_epoch=2).run_id / "checkpoint.safetensors"
    assert {"best/rnn.weight_hh_l0", "mean/rnn.weight_hh_l0"} <= set(safetensors.torch.load_file(checkpoint))
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert numbers(run(DATA, DKT, tmp_path)) == numbers(run(DATA, DKT, tmp_path / "whole"))


@pytest.mark.parametrize(
    ("decay", "expected"),
    [
        ("none", [0.5, 1, 1, 1]),
        ("linear", [0.5, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 0.854, 0.5, 0.146]),
        ("inverse_sqrt", [0.5, 1, 0.816, 0.707]),
    ],
)
def test_the_rate_warms_up_and_decays(decay, expected, monkeypatch):
    schedule = {"train.warmup_steps": 2, "train.decay": decay, "train.batch_size": 1000, "train.patience": 9}
    trainer, rates = trainer_of(DATA, DKT | schedule), []
    monkeypatch.setattr(trainer.updater.optimizer, "step", lambda _, rate: rates.append(rate))
    while trainer.next_phase:
        trainer.step()
    assert np.array(rates) / trainer.settings.train.learning_rate == pytest.approx(expected, abs=0.001)


def test_a_step_decay_halves_the_rate():
    train = Train(learning_rate=1.0, decay="step", decay_epochs=3)
    assert [learning_rate(train, 100, 1, epochs) for epochs in (0, 2.9, 3, 7)] == [1, 1, 0.5, 0.25]


def test_the_automatic_rate_falls_with_the_size_of_a_large_log():
    rates = [
        learning_rate(Train(learning_rate="auto"), attempts, 1, 0) for attempts in (10, 2 * 10**6, 10**9)
    ]
    assert rates == pytest.approx([0.01, 0.005, 0.001])


@pytest.mark.parametrize(("budget", "kept"), [(3, True), (None, False)])
def test_the_students_prior_rules_a_few_learners_and_gives_way_to_many(budget, kept):
    dataset, settings = dataset_of(learners(3000, 60)), {"cold_start.learners": budget}
    prior = {"pretrain.prior": "students", "pretrain.epochs": 1}
    fresh, trainer = trainer_of(dataset, settings), trainer_of(dataset, settings | prior)

    def distance():
        return (trainer.model.readout.bias - fresh.model.readout.bias).abs().mean()

    trainer.step()
    pretrained = distance()
    trainer._begin_real_data()
    assert distance() > 0.99 * pretrained > 0 if kept else distance() < 0.1 * pretrained
