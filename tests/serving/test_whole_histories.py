"""With `sequence_length: all`, every way of asking gives the same, far past the model's window."""

import json

import numpy as np
import pytest

import ktray
from ktray.data.tables import attempts_table, with_features
from tests.runs import coin_flips, with_inputs

pytestmark = pytest.mark.filterwarnings("ignore:the model has no skill", "ignore:.*weighs heavily")


def table_of(attempts):
    table = with_features(attempts_table(attempts), attempts.features)
    return table.to_pandas().drop(columns=["position", "row"])


LOG = table_of(with_inputs(coin_flips(students=15, longest=300)))
OWN = LOG[LOG.student == LOG.student.mode()[0]].reset_index(drop=True)
OWN.loc[::17, "item"] = "new item"
OWN["skills"] = [["new", *own] if at % 13 == 0 else list(own) for at, own in enumerate(OWN.skills)]
ATTEMPTS = [
    (row.skills, row.correct, row.item, row.time, {"seconds": row.seconds, "mode": row.mode})
    for row in OWN.itertuples()
]


FEATURES = {"data.features": {"seconds": "after", "mode": "before"}}


def trained(space, log, folder):
    return ktray.load_model(
        ktray.train({"train.max_epochs": 1, "probe.length": 1} | space, data=log, out=folder)
    )


@pytest.fixture(scope="module", params=["answer", "start"])
def model(request, tmp_path_factory):
    space = FEATURES | {"data.times": request.param, "model.item_size": 2}
    return trained(space, LOG, tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def timeless(tmp_path_factory):
    """It also knows the skill `old`."""
    log = LOG.drop(columns="time").assign(skills=[[*own, "old"] for own in LOG.skills])
    return trained({}, log, tmp_path_factory.mktemp("timeless"))


def asked(student, at):
    skills, _, item, time, features = ATTEMPTS[at]
    return student.probability(skills, item, time=time, features=features)


def test_a_live_student_is_predicted_as_their_log_is_and_survives_saving(model):
    expected, student = model.predict(OWN).probability, model.student()
    assert len(OWN) > 260
    for at, (skills, correct, item, time, features) in enumerate(ATTEMPTS):
        if at % 19 == 0 or at in (100, 101, 102, 176, 177):  # Windows end there.
            before = asked(student, at)
            student = model.student(state=json.dumps(student.state(), allow_nan=False))
            assert asked(student, at) == before == pytest.approx(expected[at], abs=2e-6)
        student.answer(skills, correct, item, time=time, features=features)
    mastery = model.mastery(OWN).set_index("skill").mastery.to_dict()
    assert student.mastery() == pytest.approx(mastery, abs=2e-6)
    assert asked(model.student(OWN[:-1]), -1) == pytest.approx(expected.iloc[-1], abs=2e-6)


def test_a_candidate_gets_what_it_would_as_the_next_attempt(model):
    last = LOG.groupby("student").tail(1)
    got = model.predict(LOG.drop(last.index), candidates=last.drop(columns=["correct", "seconds"]))
    expected = model.predict(LOG).groupby("student").probability.last()
    np.testing.assert_allclose(got.probability, expected[got.student], atol=2e-6)


def test_the_first_answer_still_counts(model):
    first = [(ATTEMPTS[0][0], correct, *ATTEMPTS[0][2:]) for correct in (False, True)]
    low, high = (asked(model.student([own, *ATTEMPTS[1:-1]]), -1) for own in first)
    assert low < high


def test_a_state_does_not_grow_with_the_history(model):
    attempts = [own[:3] for own in ATTEMPTS]
    short, long = (len(json.dumps(model.student(times * attempts).state())) for times in (2, 40))
    assert long < 1.1 * short


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("running"), "Start from the history"),
        (lambda state: state["running"].update(attempts=10**6), "more attempts"),
        (lambda state: state["running"]["skills"]["k1"].update(marks=[5, 1]), "don't add up"),
        (lambda state: state["running"]["skills"]["k1"].update(right=10**6), "don't add up"),
        (lambda state: state["running"]["skills"]["k1"].update(attempts=10**6), "don't add up"),
        (lambda state: state["running"]["skills"]["k1"].update(share=1e6), "don't add up"),
        (lambda state: state["recent"][-1].update(skills=["k1", "k1"]), "one skill twice"),
        (lambda state: state["running"].update(seconds="late"), "seconds"),
    ],
)
def test_sums_that_are_missing_or_damaged_are_refused(model, change, message):
    change(state := model.student(ATTEMPTS).state())
    with pytest.raises(ktray.UserError, match=message):
        model.student(state=state)


def test_a_state_without_times_takes_the_typical_gap_of_the_model_that_it_moves_to(model, timeless):
    history = [("k1", True, "i1"), *200 * [("k2", False, "i2")]]
    moved = model.student(state=timeless.student(history).state())
    expected = model.student(history).probability("k1", "i1")
    assert moved.probability("k1", "i1") == pytest.approx(expected, abs=1e-6)


def test_a_moved_state_keeps_a_skill_that_the_new_model_lacks_however_long_ago_it_was_met(model, timeless):
    state = timeless.student([("old", True), *200 * [("k2", False)]]).state()
    with pytest.warns(UserWarning, match="skills that this model lacks, such as .*old"):
        assert "old" in model.student(state=state).mastery()


def test_a_model_that_has_met_no_learner_can_be_asked(tmp_path):
    blank = trained(FEATURES | {"cold_start.learners": 0}, LOG, tmp_path)
    assert blank.student().mastery() == {}
    mastery = blank.mastery(OWN).set_index("skill").mastery.to_dict()
    assert blank.student(OWN).mastery() == pytest.approx(mastery, abs=2e-6)


@pytest.mark.parametrize(
    "off",
    [
        {"model.items": False},
        {
            "model.item_ease": False,
            "model.item_record": False,
            "model.recency": False,
            "model.item_size": 0,
            "train.max_epochs": 0,
        },
    ],
)
def test_items_reach_a_model_through_no_part_that_is_off(tmp_path, off):
    """Untrained, the items' own difficulties are all 0."""
    blind = trained(FEATURES | off, LOG, tmp_path)
    assert blind.predict(OWN).probability.equals(blind.predict(OWN.assign(item="i1")).probability)


def test_a_log_is_predicted_the_same_a_few_students_at_a_time(model, monkeypatch):
    candidates = LOG[["student", "skills", "time"]].sample(40, random_state=0)

    def answers():
        tables = model.predict(LOG), model.predict(LOG, candidates), model.mastery(LOG)
        return np.concatenate([table.get("probability", table.get("mastery")) for table in tables])

    at_once = answers()
    monkeypatch.setattr("ktray.serving.predictor.ATTEMPTS_AT_ONCE", 250)
    np.testing.assert_allclose(answers(), at_once, atol=2e-6)
