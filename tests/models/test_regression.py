"""The logistic models, against features counted one attempt at a time and scikit-learn's fit of them."""

from dataclasses import replace
from math import log1p

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.special import expit
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from ktray.config.checking import parse_settings
from ktray.data.features import Feature
from ktray.data.windows import Windowing
from ktray.evaluation.inference import predict
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from tests.runs import coin_flips, dataset_of, learners, trainer_of, with_inputs

WINDOWS = (3600, 86_400, 7 * 86_400, 30 * 86_400, np.inf)


def counted(name, answers, raw=False):
    if raw:
        return {f"{name} wrong": len(answers) - sum(answers), f"{name} right": sum(answers)}
    return {f"{name} attempts": log1p(len(answers)), f"{name} right": log1p(sum(answers))}


def features_by_hand(attempts, model):
    skills = [set(row) - {0} for row in attempts.skill_sets[attempts.skill_set].tolist()]
    correct, item, time = attempts.correct.tolist(), attempts.item, attempts.time.values
    for n, position in enumerate(attempts.position):
        earlier = range(n - position, n)
        row = {f"item {item[n]}": 1} if item[n] and not model.startswith("pfa") else {}
        for skill in skills[n] if model != "irt" else ():
            row[f"skill {skill}"] = 1
            now = time[n if attempts.time.before else n - 1]
            for window in WINDOWS if model == "das3h" else [np.inf]:
                answers = [correct[m] for m in earlier if skill in skills[m] and now - time[m] < window]
                row |= counted(f"skill {skill} in {window}", answers, raw=model == "pfa-raw")
        if model == "best_lr":
            row |= counted("item", [correct[m] for m in earlier if item[n] and item[m] == item[n]])
            row |= counted("all", [correct[m] for m in earlier])
        yield row


def probabilities(model, attempts):
    return predict(model, attempts, Windowing(10_000), ProcessGroup.alone())


@pytest.mark.parametrize(
    ("model", "settings", "start"),
    [
        ("irt", {"model.ability": False}, False),
        ("pfa", {"model.l2": 5.0}, False),
        ("pfa-raw", {"model.counts": "raw"}, False),
        ("best_lr", {}, False),
        ("das3h", {}, False),
        ("das3h", {}, True),
    ],
)
def test_training_ends_at_scikit_learns_fit(model, settings, start):
    attempts = with_inputs(coin_flips(students=80, longest=40), start)
    # Whole hours, so that some attempts tie and some lie exactly on a window's edge.
    attempts = replace(attempts, time=Feature(attempts.time.values // 3600 * 3600, before=start))
    trainer = trainer_of(dataset_of(attempts), {"model.type": model.removesuffix("-raw")} | settings)
    while trainer.next_phase:
        trainer.step()

    columns = DictVectorizer(sparse=False)
    design = columns.fit_transform(features_by_hand(trainer.data.whole().attempts, model))
    peer = LogisticRegression(C=1 / settings.get("model.l2", 1), solver="newton-cholesky", tol=1e-8)
    peer.fit(design, trainer.data.whole().attempts.correct)
    expected = peer.predict_proba(columns.transform(features_by_hand(trainer.data.test_sample, model)))[:, 1]
    np.testing.assert_allclose(probabilities(trainer.best, trainer.data.test_sample), expected, atol=0.01)
    trainer.best.warm_start(trainer.data.whole().attempts)
    np.testing.assert_allclose(probabilities(trainer.best, trainer.data.test_sample), expected, atol=5e-4)


def test_irt_averages_over_the_abilities_that_earlier_answers_allow():
    attempts = with_inputs(learners(students=1, longest=25))
    settings = parse_settings({"model.type": "irt"}).model
    model = build_model(settings, len(attempts.skills), len(attempts.items))
    difficulty = np.linspace(-2, 2, len(attempts.items))
    weights = {"intercept": 0.0, "log_spread": np.log(1.5), "tables.item": difficulty[:, None]}
    model.load_state_dict({name: torch.tensor(own) for name, own in weights.items()})
    asked, sign = difficulty[attempts.item - 1], 2 * attempts.correct - 1

    def chance(signs):
        def density(ability):
            return np.exp(-((ability / 1.5) ** 2) / 2) * expit(signs * (ability - asked[: len(signs)])).prod()

        return quad(density, -12, 12, epsabs=0)[0]

    expected = [chance(np.append(sign[:n], 1)) / chance(sign[:n]) for n in range(len(attempts))]
    np.testing.assert_allclose(probabilities(model, attempts), expected, atol=1e-3)


@pytest.mark.parametrize("model", ["irt", "pfa", "best_lr", "das3h"])
def test_the_loops_own_objective_is_flat_where_training_starts(model):
    attempts = with_inputs(learners(students=60))
    trainer = trainer_of(dataset_of(attempts), {"model.type": model, "model.l2": 3.0})
    trainer.model.warm_start(trainer.data.whole().attempts)
    everyone = np.arange(len(trainer.data.whole().windows))
    *gradients, _ = trainer.updater.gradients(trainer.data.whole(), everyone, np.random.default_rng(0))
    assert max(gradient.abs().max() for gradient in gradients) * len(trainer.data.whole().attempts) < 0.05


@pytest.mark.parametrize("model", ["irt", "pfa", "best_lr", "das3h"])
def test_a_log_with_no_wrong_answer_gives_a_finite_fit(model):
    attempts = with_inputs(learners(students=3, longest=6))
    attempts = replace(attempts, correct=np.ones_like(attempts.correct))
    settings = parse_settings({"model.type": model}).model
    network = build_model(settings, len(attempts.skills), len(attempts.items))
    network.warm_start(attempts)
    assert probabilities(network, attempts) == pytest.approx(0.99, abs=0.0099)
