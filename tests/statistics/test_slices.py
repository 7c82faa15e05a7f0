"""Slices of real runs, against scikit-learn on the user's own log."""

import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.signal import lfilter
from sklearn.metrics import log_loss, roc_auc_score

import ktray
from ktray import metrics
from ktray.api.sweeps import prepare, train_plan
from ktray.errors import UserError
from ktray.results.folder import ResultFolder
from ktray.statistics.influence import Predictions
from ktray.statistics.slices_scores import in_stretches, measure, pooled
from tests.made_up import MadeUp, grid, sigmoid

FORMAT_1 = Path(__file__).parents[1] / "results/format_1"
SCHOOLS = ["9", "10", "<b>[red]east", None]
SCORES = ["auc", "low", "high", "log_loss", "log_loss_low", "log_loss_high", "calibration"]


def log_of(students, length):
    """Item ids drift with time, and half of them are a student's own, so that some are always new."""
    rng = np.random.default_rng(0)
    student, step = np.repeat(np.arange(students), length), np.tile(np.arange(length), students)
    skill, other = rng.integers(12, size=(2, len(step)))
    is_rare = rng.random(len(step)) < 0.3
    return pd.DataFrame(
        {
            "student": [f"s{n}" for n in student],
            "skill": [f"k{a}~~k{b}" if a < b < 4 else f"k{a}" for a, b in zip(skill, other, strict=True)],
            "item": np.where(is_rare, rng.integers(100, 100 + len(step), size=len(step)), skill),
            "correct": (rng.random(len(step)) < sigmoid(rng.normal(size=students)[student] + skill / 6 - 1))
            * 1,
            "timestamp": pd.Timestamp("2025-01-01") + pd.to_timedelta(step * 3600 + student, "s"),
            "school": np.array(SCHOOLS)[student % 4],
            "class": student // 2,
            "position": np.where(step % 2, "front", "back"),
        }
    )


def trained(path, log, settings=(), **data):
    log.to_csv(path / "log.csv", index=False)
    data |= {"path": str(path / "log.csv"), "test_share": 0.4, "groups": ["school", "class", "position"]}
    data["skill_separator"] = "~~"
    space = {"data": data, "model.type": "logistic", "train.max_epochs": 1} | dict(settings)
    train_plan(prepare(space), path / "out")
    return path / "out"


def expected(folder, log, by):
    """Each run's predictions, led back to the log by `row`."""
    skills = log.skill.str.split("~~").explode()
    is_first = ~pd.DataFrame({"skill": skills, "student": log.student}).duplicated()
    log = log.assign(first_meeting=is_first.groupby(level=0).any(), school=log.school.fillna("none"))
    rows = []
    for run in folder.glob("runs/*"):
        scored = pd.read_parquet(run / "predictions.parquet")
        items = json.loads((run / "model.json").read_text())["items"]
        values = log.assign(new_item=~log.item.astype(str).isin(items))[by].to_numpy()[scored.row]
        for value, own in scored.groupby(values):
            target, p = own.get("knowledge_state", own.correct), own.probability.astype(float)
            both = np.concatenate([target, 1 - target])
            loss = log_loss(np.repeat([1, 0], len(p)), np.tile(p, 2), sample_weight=both)
            auc = roc_auc_score(own.get("mastered", own.correct), p)
            rows.append((str(value).lower(), len(own), auc, loss, p.mean() - target.mean()))
    names = ["value", "attempts", "auc", "log_loss", "calibration"]
    return pd.DataFrame(rows, columns=names).groupby("value").mean().round({"attempts": 0})


def check(folder, log, by):
    found, wanted = ktray.slices(folder, by).fillna({"value": "none"}), expected(folder, log, by)
    judged = found[found.note.isna()].set_index("value")
    assert set(found.value) == set(wanted.index) and len(judged)
    np.testing.assert_allclose(judged[wanted.columns], wanted.loc[judged.index], atol=1e-6)
    assert ((judged.low < judged.auc) & (judged.auc < judged.high)).all()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    log = log_of(100, 30)
    return trained(tmp_path_factory.mktemp("study"), log, {"folds": [1, 2]}), log


@pytest.mark.parametrize("by", ["new_item", "first_meeting", "school"])
def test_scores_are_the_means_of_each_runs(study, by):
    check(*study, by)


@pytest.mark.parametrize(
    ("settings", "data"),
    [({}, {"split": "time"}), ({"cold_start.skill": "k1"}, {}), ({"target": "knowledge_state"}, {})],
    ids=["later attempts", "one skill", "knowledge state"],
)
def test_scored_attempts_are_found_in_their_histories(tmp_path, settings, data):
    log = log_of(100, 60).assign(school=lambda log: np.array(SCHOOLS)[log.index % 7 % 4])
    folder = trained(tmp_path, log, settings, **data)
    for by in ("school", "first_meeting", "new_item"):
        check(folder, log, by)


def test_every_name_divides_the_test_set_in_its_natural_order(study):
    found = ktray.slices(study[0])
    names = ["all", "position", "new_item", "first_meeting", "school", "class", "group:position"]
    assert list(found.by.unique()) == names
    assert found.groupby("by").attempts.sum().between(40 * 29 - 1, 40 * 29 + 1).all()
    assert list(found[found.by == "position"].value) == ["1-4", "5-9", "10-19", "20-49"]
    assert list(found[found.by == "school"].value[:3]) == SCHOOLS[:3]
    assert found.auc[0] == pytest.approx(ktray.open_results(study[0]).summary.test_auc_mean[0])


def test_the_command_prints_tables_and_json_with_nulls(study, ktray_cli):
    text = ktray_cli("slices", study[0]).stdout
    assert "logistic on" in text and SCHOOLS[2] in text and "(blank)" in text
    assert re.search(r"class has (\d+) values, of which \1 are too small", text)
    rows = json.loads(ktray_cli("slices", study[0], "--by", "class", "--json").stdout)
    assert {row["note"] for row in rows} == {"too few attempts", "too few students"}
    assert all(row["attempts"] and row[name] is None for row in rows for name in SCORES)


def test_the_report_shows_them(study):
    page = Path(ktray.report(study[0])).read_text("utf-8")
    assert "first_meeting: true" in page and "school: &lt;b&gt;[red]east" in page and SCHOOLS[2] not in page


def test_one_learner_is_judged_on_stretches_of_their_history(tmp_path):
    log = log_of(1, 1500)
    check(folder := trained(tmp_path, log, split="time"), log, "new_item")
    assert "about them alone" in ktray.slices(folder).attrs["notes"][-1]


def test_each_data_set_gives_its_best_configuration(tmp_path):
    sweep = MadeUp(tmp_path).add_all(grid(data=["a", "b"], noise=[2.0, 0.2]))
    calm = [c.config_id for c in sweep.configurations if c.label["noise"] == 0.2]
    found = ktray.slices(sweep.save(), "all")
    assert (list(found.data), list(found.config_id), list(found.runs)) == (["a", "b"], calm, [3, 3])


def test_a_format_1_folder_gives_positions_and_says_how_to_get_the_rest():
    found = ktray.slices(FORMAT_1)
    assert set(found.by) == {"all", "position"} and "run again" in found.attrs["notes"][0]
    with pytest.raises(UserError, match="The same sweep, run again, writes it"):
        ktray.slices(FORMAT_1, "new_item")


def test_mistakes_are_explained(study, tmp_path):
    with pytest.raises(UserError, match="did you mean 'school'"):
        ktray.slices(study[0], "schol")
    with pytest.raises(UserError, match="no finished run"):
        ktray.slices(MadeUp(tmp_path / "failed").add_all([{}], seeds=[0], status={0: "failed"}).save())
    with pytest.raises(UserError, match="the log has no items"):
        ktray.slices(trained(tmp_path, log_of(20, 10).drop(columns="item")), "new_item")


@pytest.mark.parametrize("lost", ["data/*", "runs/*/model.json"])
@pytest.mark.filterwarnings("ignore::ktray.errors.DamageWarning")
def test_a_damaged_file_costs_only_the_slices_that_need_it(study, tmp_path, lost):
    folder = shutil.copytree(study[0], tmp_path / "copy")
    (file := next(folder.glob(lost))).write_bytes(b"{")
    found = ktray.slices(folder)
    assert "position" in set(found.by) and "new_item" not in set(found.by)
    assert file.name in " ".join(found.attrs["notes"])


def drawn(rng, lengths, runs=1, base=0.7):
    """Each student has an ability that the model sees, and one that it doesn't."""
    student = np.repeat(np.arange(len(lengths)), lengths)
    seen, hidden = rng.normal(size=(2, len(lengths)))[:, student]
    logit = base + 0.7 * seen + rng.normal(size=len(student))
    target = (rng.random(len(student)) < sigmoid(logit + 0.6 * hidden)).astype(np.float32)
    guesses = sigmoid(logit + rng.normal(0, 0.3, (runs, len(student)))).astype(np.float32)
    return [
        Predictions([""] * len(lengths), student, student * 0, target, p, np.float32(0.5)) for p in guesses
    ]


def scores_of(runs):
    return pooled([measure(run, np.arange(len(run.student)), 1, in_stretches(run)) for run in runs])


def one_learner(rng, attempts):
    """The later attempts of someone whose form drifts, unseen, over some 20 attempts."""
    form = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=attempts + 100))[100:]
    logit = 0.7 + rng.normal(size=attempts)
    target, p = (rng.random(attempts) < sigmoid(logit + 0.6 * form)).astype(np.float32), sigmoid(logit)
    position = 100 + np.arange(attempts)
    return [Predictions([""], position * 0, position, target, p.astype(np.float32), np.float32(0.5))]


def held(world, samples):
    """How often the intervals of AUC, log loss and calibration hold the world's, where there are any."""
    p, target, found = world.probability, world.target, []
    truth = metrics.auc(target, p), metrics.log_loss(target, p), (p - target).mean()
    for s in map(scores_of, samples):
        if not s.note:
            ends = (s.low, s.high), (s.log_loss_low, s.log_loss_high), (s.calibration_low, s.calibration_high)
            found.append([low <= true <= high for true, (low, high) in zip(truth, ends, strict=True)])
    return np.mean(found, axis=0)


def coverage(trials, students, length, unevenness, runs=1, base=0.7):
    rng = np.random.default_rng(0)
    (world,) = drawn(rng, np.full(200_000, 2), base=base)
    lengths = np.ceil(length * rng.lognormal(-(unevenness**2) / 2, unevenness, (trials, students))).astype(
        int
    )
    return held(world, (drawn(rng, own, runs, base) for own in lengths))


@pytest.mark.parametrize(
    "design",
    [(5, 20, 0), (8, 40, 1), (30, 40, 1.5), (100, 10, 1), (10, 40, 1, 3), (40, 1, 0), (20, 10, 1, 1, 3.0)],
    ids=str,
)
def test_intervals_hold_the_truth(design):
    assert coverage(600, *design).min() >= 0.94


def test_intervals_on_many_students_are_no_wider_than_they_must_be():
    assert coverage(1000, 400, 5, 0.5) == pytest.approx(0.955, abs=0.02)


def test_one_learners_intervals_hold_the_truth():
    rng = np.random.default_rng(0)
    assert held(*one_learner(rng, 1_000_000), (one_learner(rng, 600) for _ in range(600))).min() >= 0.94


def test_one_outcome_class_is_not_judged_and_a_perfect_auc_is_not_certain():
    rng = np.random.default_rng(0)
    assert scores_of(drawn(rng, np.full(20, 5), base=30)).note == "one outcome class"
    (run,) = drawn(rng, np.full(20, 5))
    run.probability[:] = 0.1 + 0.8 * run.target
    assert (perfect := scores_of([run])).auc == perfect.high == 1 and 0.5 < perfect.low < 0.99


def test_pieces_row_groups_and_the_order_of_stored_rows_change_nothing(study, tmp_path, monkeypatch):
    expected, folder = ktray.slices(study[0]), shutil.copytree(study[0], tmp_path / "copy")
    for path in folder.glob("runs/*/predictions.parquet"):
        table, stored = pq.read_table(path), ResultFolder.at(folder)
        shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
        pq.write_table(shuffled, content := io.BytesIO(), row_group_size=100)
        stored.amend_run(stored.run(path.parent.name), {path.name: content.getvalue()})
    for path in folder.glob("data/*.parquet"):
        pq.write_table(pq.read_table(path), path, row_group_size=77)
    monkeypatch.setattr("ktray.statistics.influence.PIECE", 50)
    monkeypatch.setattr("ktray.statistics.slices_by.PIECE", 100)
    pd.testing.assert_frame_equal(ktray.slices(folder), expected, rtol=1e-9)


@pytest.mark.parametrize("levels", [1, 4, 1000])
def test_ties_count_half_across_pieces(levels, monkeypatch):
    monkeypatch.setattr("ktray.statistics.influence.PIECE", 16)
    (run,) = drawn(np.random.default_rng(levels), np.full(30, 10))
    p = np.round(run.probability * levels) / levels
    p[::2][p[::2] == 0] = -0.0
    assert scores_of([replace(run, probability=p)]).auc == pytest.approx(
        roc_auc_score(run.target, p), abs=1e-12
    )
