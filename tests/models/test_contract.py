"""What every model must do. A new line in the table of models is tested here with no further work."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from ktray.config.checking import parse_settings
from ktray.data.batches import Block
from ktray.data.features import Feature
from ktray.data.histories import Histories
from ktray.data.windows import Windowing
from ktray.evaluation.inference import predict
from ktray.models.contract import ITEMS, SKILLS, find_leak, find_problem, shaken
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from ktray.serving.loading import open_model
from ktray.training.losses import TrainingData, batch_loss
from tests.runs import EVERY_MODEL, coin_flips, dataset_of, learners, run, with_inputs

pytestmark = pytest.mark.parametrize("settings", EVERY_MODEL.values(), ids=EVERY_MODEL)


def untrained(settings, start=False):
    torch.manual_seed(0)
    parsed = parse_settings(settings)
    data, _ = parsed.summary_of(Histories.of(with_inputs(coin_flips(), start)))
    return shaken(build_model(parsed.model, SKILLS, ITEMS, data=data))


def probabilities(model, attempts):
    return predict(
        model,
        model.trained_on.encoded(attempts),
        Windowing(12, 3, sums_up=model.trained_on.ease is not None),
        ProcessGroup.alone(),
    )


def test_changing_an_answer_changes_no_prediction_at_or_before_it(settings):
    model, attempts = untrained(settings), with_inputs(coin_flips(students=6))
    before = probabilities(model, attempts)
    for position in (0, 1, 5, 12, 13, 20):
        flipped = replace(attempts, correct=attempts.correct ^ (attempts.position == position))
        earlier = attempts.position <= position
        np.testing.assert_allclose(probabilities(model, flipped)[earlier], before[earlier], atol=1e-6)


def test_padding_and_batch_mates_change_nothing(settings):
    model, attempts = untrained(settings), with_inputs(coin_flips(students=6))
    alone = [probabilities(model, attempts.of_students(np.array([student]))) for student in range(6)]
    np.testing.assert_allclose(np.concatenate(alone), probabilities(model, attempts), atol=1e-5)


def test_it_passes_the_check_that_users_models_get(settings):
    with torch.no_grad():
        assert find_problem(untrained(settings, start=True)) is None


@pytest.mark.parametrize("start", [False, True], ids=["answer-times", "start-times"])
def test_nothing_from_an_answer_on_moves_its_prediction_at_any_position_in_either_mode(settings, start):
    model, steps = untrained(settings, start), 70
    attempts = with_inputs(coin_flips(students=1, longest=100, seed=0), start)
    windows = Windowing(steps).cut(attempts)[np.zeros(steps, int)]
    batch = Block.of(windows).batch(model.trained_on.encoded(attempts), torch.device("cpu"))
    assert batch.correct.shape == (steps, steps)
    assert find_leak(model.train(start), batch, torch.arange(steps)) is None


def test_coin_flips_score_a_half_and_saved_weights_predict_the_same(settings, tmp_path):
    dataset = dataset_of(with_inputs(coin_flips(students=600, longest=24)), test_share=0.7)
    record = run(dataset, settings | {"train.max_epochs": 2, "sequence_length": 10}, tmp_path)
    assert record.scores.test_auc == pytest.approx(0.5, abs=0.03)

    folder, test = tmp_path / "runs" / record.run_id, dataset.split(1).test
    loaded = open_model(folder)
    stored = pq.read_table(folder / "predictions.parquet")["probability"].to_numpy()
    np.testing.assert_array_equal(loaded.probabilities(loaded.coded(test))[test.position > 0], stored)


def test_it_cannot_read_an_answer_off_its_response_time(settings, tmp_path):
    """Right answers are quicker, and that is all there is to learn."""
    attempts = with_inputs(coin_flips(students=600, longest=24, most_skills=1))
    spent = np.where(attempts.correct, 5, 5000) * np.random.default_rng(0).uniform(1, 2, len(attempts))
    timed = replace(attempts, time=Feature(np.cumsum(spent)), features={"seconds": Feature(spent)})
    record = run(
        dataset_of(timed, test_share=0.7), settings | {"train.max_epochs": 2, "probe.length": 1}, tmp_path
    )
    assert record.scores.test_auc == pytest.approx(0.5, abs=0.03)


def test_it_learns_with_every_prior_and_loss_switched_on(settings, tmp_path):
    losses = {f"loss.{name}": 0.05 for name in ("monotonic", "reconstruction", "waviness_l1", "waviness_l2")}
    short = {"train.max_epochs": 1, "pretrain.epochs": 1, "pretrain.length": 4, "probe.length": 4}
    record = run(dataset_of(with_inputs(learners(300, longest=12))), settings | losses | short, tmp_path)
    assert record.scores.test_auc > 0.55
    assert None not in dict(record.scores).values()


def test_a_training_step_keeps_every_tensor_on_the_models_device(settings, monkeypatch):
    """The meta device computes nothing, but like a GPU it refuses to mix with the CPU."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which it lacks
    losses = {f"loss.{name}": 0.1 for name in ("monotonic", "reconstruction", "waviness_l1")}
    run_settings, group = (
        parse_settings(settings | losses | {"probe.length": 1}),
        ProcessGroup(torch.device("meta")),
    )
    model = untrained(settings).train().to(group.device)
    data = TrainingData(model.trained_on.encoded(coin_flips(students=4)), Windowing(2), run_settings)
    assert batch_loss(model, data, np.arange(3), SKILLS, group, np.random.default_rng(0)).is_meta
