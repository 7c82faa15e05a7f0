from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ktray import metrics
from ktray.data.ease import Ease
from ktray.data.features import Feature
from ktray.data.histories import Histories
from ktray.data.summary import DataSummary
from ktray.data.windows import Windowing
from ktray.evaluation.inference import predict
from ktray.evaluation.probes import probe_curves
from ktray.evaluation.targets import mean_probability
from ktray.models.ratchet.settings import RatchetSettings
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from tests.runs import coin_flips, dataset_of, run, with_inputs

WHOLE = Windowing(8, 2, sums_up=True)


def with_random_weights(seed, start=False, **settings):
    torch.manual_seed(seed)
    train = with_inputs(coin_flips(skills=4, seed=seed), start)
    train = train.where(train.item <= 5)
    data = DataSummary.of(Histories.of(train), ease=Ease.counted(Histories.of(train))[0])
    settings = RatchetSettings(type="ratchet", hidden_size=16, item_size=3, **settings)
    model = build_model(settings, 4, 5, data=data)
    for name, weight in model.named_parameters():
        weight.data.normal_(0, 0.05 if "difficulty" in name else 0.3)
    return model.eval()


def probabilities(models, log, windowing=WHOLE):
    return mean_probability(
        predict(model, model.trained_on.encoded(log), windowing, ProcessGroup.alone()) for model in models
    )


def changes_from_better_answers(models, seed, windowing=WHOLE):
    log = with_inputs(coin_flips(students=5, longest=50, seed=seed), seed=seed)  # Some of its names are new.
    improved = replace(log, correct=log.correct | (np.random.default_rng(seed).random(len(log)) < 0.03))
    return probabilities(models, improved, windowing) - probabilities(models, log, windowing)


@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans(), st.sampled_from([WHOLE, Windowing(20, 5)]))
def test_whatever_the_weights_a_better_answer_lowers_no_prediction(seed, members, start, windowing):
    """With items, times and features, within the window and before it, alone and as an ensemble."""
    models = [with_random_weights(seed + number, start) for number in range(members)]
    assert changes_from_better_answers(models, seed, windowing).min() > -1e-6


def test_without_the_constraint_it_does():
    assert changes_from_better_answers([with_random_weights(0, monotone=False)], 0).min() < -1e-3


@pytest.mark.parametrize("length", [1, 7, 20, 100])
def test_probe_curves_rise_strictly_at_any_length(length):
    curves = probe_curves(with_random_weights(1), np.arange(1, 7), length, torch.device("cpu")).numpy()
    assert (np.diff(curves) > 0).all()
    assert metrics.ndcg(curves) == pytest.approx(1)


@pytest.mark.parametrize("sums_up", [False, True])
def test_a_numeric_length_bounds_all_that_a_prediction_sees(sums_up):
    log, windowing = with_inputs(coin_flips(students=3, longest=60, seed=3)), replace(WHOLE, sums_up=sums_up)
    early, models = log.position < 5, [with_random_weights(0)]
    other = replace(
        log,
        correct=log.correct ^ early,
        item=np.where(early, 1, log.item),
        time=Feature(log.time.values - 1e5 * early),
    )
    moved = probabilities(models, other, windowing) != probabilities(models, log, windowing)
    assert moved[log.position >= 5 + windowing.length].any() == sums_up


def same_item_again(log, rng):
    key = log.student * 10 + log.item
    return replace(log, correct=rng.integers(2, size=key.max() + 1)[key].astype(np.int8))


def after_a_short_gap(log, rng):
    return replace(log, correct=(np.diff(log.time.values, prepend=0) < 2000).astype(np.int8))


def at_home(log, rng):
    return replace(log, correct=(log.features["mode"].values == 1).astype(np.int8))


@pytest.mark.parametrize(
    ("part", "answers"),
    [("item_record", same_item_again), ("times", after_a_short_gap), ("features", at_home)],
)
def test_each_input_is_learnt_from_unless_it_is_switched_off(part, answers, tmp_path):
    log = with_inputs(coin_flips(students=60, longest=80, most_skills=1), start=True)
    dataset = dataset_of(answers(log, np.random.default_rng(0)))
    settings = {"train.max_epochs": 2, "probe.length": 1}
    on, off = (run(dataset, settings | {f"model.{part}": own}, tmp_path).scores for own in (True, False))
    assert on.test_auc > 0.9 and off.test_auc < 0.75 and on.inversion_rate == 0
