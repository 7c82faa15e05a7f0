import numpy as np
import pytest
import torch

from ktray.config.checking import parse_settings
from ktray.data.batches import Block
from ktray.data.windows import Windowing
from ktray.evaluation.inference import predict
from ktray.models.contract import shaken
from ktray.models.dropout import Dropout
from ktray.models.recall import Recall
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from tests.runs import coin_flips, learners


@pytest.mark.parametrize("hidden", [0, 2], ids=["stepwise", "loose"])
def test_recall_counts_and_recalls_the_answers_on_each_asked_skill(hidden):
    attempts = coin_flips(students=4)
    batch = Block.of(Windowing(50).cut(attempts)).batch(attempts, torch.device("cpu"), hidden)
    recall, asked = Recall(batch), batch.asked_skills.nonzero().tolist()
    right, latest = recall.right, recall.latest(2 * recall.correct - 1, 2)
    assert len(recall.count) == len(asked)  # Padding costs nothing.
    for entry, (row, question, slot) in enumerate(asked):
        seen = batch.seen[row, question]
        on_skill = (batch.skills[row, :seen] == batch.asked_skills[row, question, slot]).any(1)
        answers = batch.correct[row, :seen][on_skill]
        assert (recall.count[entry], right[entry]) == (len(answers), answers.sum())
        assert latest[:, entry].tolist() == [*(2 * answers.flip(0) - 1).tolist(), 0, 0][:2]


def test_bkt_matches_the_textbook_update():
    torch.manual_seed(0)
    model = shaken(build_model(parse_settings({"model.type": "bkt", "model.forgetting": True}).model, 3, 0))
    attempts, expected, belief = learners(students=3, longest=150, skills=3), [], {}
    for student, skill, right in zip(attempts.student, attempts.skill_set + 1, attempts.correct, strict=True):
        start, learn, guess, slip, forget = (rate.item() for rate in model.rates(torch.tensor(int(skill))))
        known = belief.get((student, skill), start)
        expected.append(known * (1 - slip) + (1 - known) * guess)
        known = known * (1 - slip) / expected[-1] if right else known * slip / (1 - expected[-1])
        belief[student, skill] = known * (1 - forget) + (1 - known) * learn
    np.testing.assert_allclose(
        predict(model, attempts, Windowing(200), ProcessGroup.alone()), expected, atol=1e-5
    )


def test_skill_mean_is_each_skills_share_and_a_new_skill_gets_the_overall_one():
    attempts = learners(students=400, skills=3)
    model = build_model(parse_settings({"model.type": "skill_mean"}).model, 2, 0)
    known = attempts.where(attempts.skill_set < 2)
    model.warm_start(known)
    predicted = predict(model, attempts, Windowing(20), ProcessGroup.alone())
    shares = [known.correct[known.skill_set == skill].mean() for skill in (0, 1)] + [known.correct.mean()]
    np.testing.assert_allclose(predicted, np.array(shares)[attempts.skill_set], atol=2e-3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(333, 333))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
