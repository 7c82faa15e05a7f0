import numpy as np
import pytest

from ktray.config.settings import ColdStart
from ktray.data.attempts import Attempts
from ktray.data.dataset import Split
from ktray.errors import UserError
from ktray.evaluation.cold_start import histories_for
from ktray.evaluation.targets import knowledge_state
from tests.runs import dataset_of, learners, run

DATA = dataset_of(learners(students=200))


def split_for(*arguments):
    return Split(*(own.attempts() for own in histories_for(*arguments)))


@pytest.mark.parametrize(("budget", "validated"), [(0, 0), (3, 0), (49, 0), (50, 10), (160, 32)])
def test_the_budget_covers_validation_and_leaves_the_test_students_alone(budget, validated):
    train, valid, test = split_for(DATA, 1, 0, ColdStart(learners=budget))
    assert (len(train.students), len(valid.students)) == (budget - validated, validated)
    assert test.checksum == DATA.split(1).test.checksum
    assert len({*train.students, *valid.students, *test.students}) == budget + 40


def test_learners_are_drawn_again_for_each_seed_and_a_larger_budget_holds_a_smaller():
    three, five, other = (
        split_for(DATA, 1, s, ColdStart(learners=n)).train for n, s in [(3, 0), (5, 0), (3, 1)]
    )
    assert set(three.students) < set(five.students)
    assert three.students != other.students


def test_a_fraction_keeps_the_beginning_of_each_history():
    whole, (train, _, test) = DATA.split(1), split_for(DATA, 1, 0, ColdStart(fraction=0.1))
    assert train.lengths.tolist() == [-(-length // 10) for length in whole.train.lengths]
    assert (train.correct[train.position == 0] == whole.train.correct[whole.train.position == 0]).all()
    assert len(test) == len(whole.test)


def test_one_skill_at_a_time():
    assert [part.used()[0] for part in split_for(DATA, 1, 0, ColdStart(skill=2, learners=60))] == [["2"]] * 3


@pytest.mark.parametrize(
    ("asked", "message"), [({"learners": 161}, "160 students"), ({"skill": "x"}, "no skill")]
)
def test_what_the_data_lacks_is_refused(asked, message):
    with pytest.raises(UserError, match=message):
        split_for(DATA, 1, 0, ColdStart(**asked))


@pytest.mark.parametrize("budget", [0, 3])
def test_simulated_students_teach_what_three_learners_cannot(budget, tmp_path):
    data = dataset_of(learners(students=200, skills=40), test_share=0.5)
    prior = {"pretrain.prior": "students", "pretrain.epochs": 2, "pretrain.students.attempts": 20}
    few = {"model.type": "antm", "cold_start.learners": budget, "cold_start.epochs": 5}
    alone, taught = (run(data, few | extra, tmp_path).scores for extra in ({}, prior))
    assert taught.valid_auc is None
    assert taught.test_auc > max(alone.test_auc, 0.6) + 0.03


def test_knowledge_state_is_the_share_right_among_the_attempts_still_to_come():
    attempts = Attempts.from_codes(np.array([4, 1]), np.array([1, 2, 1, 1, 1]), np.array([0, 1, 1, 0, 1]), 2)
    assert knowledge_state(attempts) == pytest.approx([1 / 3, 1, 1 / 2, 0, 1])


def test_knowledge_state_is_scored_as_mastered_or_not(tmp_path):
    record = run(DATA, {"model.type": "logistic", "target": "knowledge_state"}, tmp_path)
    test = DATA.split(1).test
    mastered = (knowledge_state(test) >= 0.7 - 1e-9)[test.position > 0].mean()
    assert record.scores.test_majority_rate == pytest.approx(max(mastered, 1 - mastered))
    assert record.scores.test_auc > 0.65


@pytest.mark.parametrize("when", ["during", "after"])
def test_with_no_learners_pretraining_runs_whenever_it_was_meant_to(when, tmp_path):
    prior = {"pretrain.prior": "students", "pretrain.epochs": 2, "pretrain.when": when}
    assert (
        run(DATA, {"model.type": "logistic", "cold_start.learners": 0} | prior, tmp_path).scores.test_auc
        > 0.6
    )
