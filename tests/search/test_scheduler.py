"""The scheduler against made-up learning curves, so that nothing is trained."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ktray.api.sweeps import prepare
from ktray.results.schema import Epoch, Scores
from ktray.search.ranking import summary_table
from ktray.search.scheduler import Scheduler

BASE = {"data": "simulated-course1", "model.type": "dkt"}
RANGES = {"train.learning_rate": {"loguniform": [1e-4, 1.0]}, "model.hidden_size": {"int": [2, 60]}}
SEARCH = BASE | {"search": RANGES, "samples": 20, "seeds": [0, 1], "confirm": 2}


def made_up(spec, until):
    """Rates near 0.01 are best for AUC and small models for r2. Rates over 0.3 diverge in the third epoch."""
    rate, size = spec.config.flat["train.learning_rate"], spec.config.flat["model.hidden_size"]
    epochs, top = 5 + size % 7, 0.8 - 0.03 * abs(math.log10(rate) + 2) + size / 5000 + spec.seed / 1000
    reached = min(epochs, until or epochs)
    if rate > 0.3 and reached >= 3:
        return spec.record("failed", reason="diverged")
    fixed = {"seconds": 1, "train_loss": 1, "valid_acc": 0.5, "valid_log_loss": 1, "r1": 1, "r2": 1 / size}
    curve = [Epoch(epoch=n, valid_auc=top - 0.1 / n, **fixed) for n in range(1, reached + 1)]
    scores = Scores(valid_auc=curve[-1].valid_auc, r2=1 / size)
    return spec.record("done" if reached == epochs else "pruned", curve=curve, scores=scores)


def drive(space, store=None, workers=1, seed=0, stop_after=math.inf, train=made_up, **options):
    """Tasks end in a random order. Returns the scheduler, and the tasks that were carried out."""
    store, rng = {} if store is None else store, random.Random(seed)
    scheduler = Scheduler(prepare(space), lambda spec: store.get(spec.run_id), **options)
    running, ended = [], []
    while not scheduler.is_finished and len(ended) < stop_after:
        while len(running) < workers and (task := scheduler.next_task()):
            running.append(task)
        if running:
            ended.append(task := running.pop(rng.randrange(len(running))))
            store[task.spec.run_id] = train(task.spec, task.until_epoch)
            scheduler.finish(store[task.spec.run_id])
    return scheduler, ended


def summary(scheduler):
    return summary_table(scheduler.study(), scheduler.queue.records).to_pylist()


@pytest.fixture(scope="module")
def undisturbed():
    return drive(SEARCH)[0]


@settings(max_examples=10)
@given(workers=st.integers(2, 30), seed=st.integers(), stop_after=st.integers(0, 70))
def test_timing_workers_and_stops_change_nothing(undisturbed, workers, seed, stop_after):
    store = {}
    _, before = drive(SEARCH, store, workers, seed, stop_after)
    failed = {run_id for run_id, record in store.items() if record.status == "failed"}
    scheduler, after = drive(SEARCH, store, workers, seed)
    assert scheduler.study() == undisturbed.study()
    assert summary(scheduler) == summary(undisturbed)
    repeated = {(t.spec.run_id, t.until_epoch) for t in before} & {
        (t.spec.run_id, t.until_epoch) for t in after
    }
    assert {run_id for run_id, _ in repeated} <= failed


def test_poor_configurations_are_pruned_whole_and_never_ranked(undisturbed):
    rows = summary(undisturbed)
    pruned = [row for row in rows if row["status"] == "pruned"]
    assert len(rows) == 20 and len(pruned) >= 8
    assert all(row["rank"] is None and row["runs"] == 2 for row in pruned)
    assert 0.003 < rows[0]["train.learning_rate"] < 0.03


def test_the_best_are_confirmed_on_fresh_seeds_and_all_folds(undisturbed):
    confirmed = [c for c in undisturbed.candidates.values() if c.reruns]
    merits = sorted(filter(None, map(undisturbed.values_of, undisturbed.candidates.values())))
    assert sorted(map(undisturbed.values_of, confirmed)) == merits[-2:]
    assert {(s.fold, s.seed) for s in confirmed[0].reruns} == {(f, s) for f in range(1, 6) for s in (2, 3)}
    assert [(row["confirmed"], row["runs"]) for row in summary(undisturbed)[:2]] == [(True, 10)] * 2


def test_the_sampler_learns():
    scheduler, _ = drive(BASE | {"search": RANGES, "samples": 50})
    misses = [abs(math.log10(c.label["train.learning_rate"]) + 2) for c in scheduler.study().configurations]
    assert sum(misses[-20:]) / 20 < 0.6  # At random it would be 1.


def test_a_lucky_fold_cannot_win():
    def train(spec, until):
        lucky = spec.config.flat["model.hidden_size"] == 3
        auc = (0.9 if spec.fold == 1 else 0.5) if lucky else 0.75
        return spec.record("done", scores=Scores(valid_auc=auc, test_auc=0.99 if lucky else 0.5))

    space = BASE | {"search": {"model.hidden_size": {"choice": [3, 4]}}, "folds": [1, 2], "confirm": 1}
    rows = summary(drive(space, train=train)[0])
    assert [(row["model.hidden_size"], row["confirmed"]) for row in rows] == [(4, True), (3, False)]


def test_reruns_on_harder_folds_do_not_put_the_losers_on_the_front():
    def train(spec, until):
        return spec.record(
            "done", scores=Scores(valid_auc=spec.config.flat["model.hidden_size"] / 10 / spec.fold)
        )

    rows = summary(drive(BASE | {"search": {"model.hidden_size": [7, 8, 9]}, "confirm": 2}, train=train)[0])
    assert [(row["model.hidden_size"], row["pareto"]) for row in rows] == [(9, True), (8, False), (7, False)]


SAFE = {"train.learning_rate": {"loguniform": [1e-4, 0.1]}}


@pytest.mark.parametrize(
    ("wider", "added"),
    [
        ({"samples": 15}, 3),
        ({"search": SAFE | {"model.hidden_size": [8, 4]}}, 12),
        ({}, 0),
    ],
)
def test_a_larger_search_adds_only_the_new_runs(wider, added):
    space, store = BASE | {"search": SAFE | {"model.hidden_size": [4]}, "samples": 12}, {}
    drive(space, store)
    before = set(store)
    _, tasks = drive(space | wider, store)
    assert not before & {task.spec.run_id for task in tasks}
    assert len(store) == len(before) + added


GRID = BASE | {"search": {"train.learning_rate": [0.01, 0.003, 0.001, 0.0001]}, "model.hidden_size": 4}


def test_a_grid_is_pruned_only_on_request_and_finishes_what_was_pruned():
    store = {}
    scheduler, _ = drive(GRID | {"prune": True}, store)
    assert [row["status"] for row in summary(scheduler)] == ["done", "pruned", "pruned", "pruned"]
    scheduler, tasks = drive(GRID, store)
    assert [task.until_epoch for task in tasks] == [None] * 3
    assert {row["status"] for row in summary(scheduler)} == {"done"}
    assert len(drive(GRID | {"seeds": [0, 1]}, store)[1]) == 4


def test_a_failed_run_is_tried_again_by_the_next_sweep():
    store = {}
    drive(GRID, store, train=lambda spec, _: spec.record("failed", reason="out of memory"))
    assert {row["status"] for row in summary(drive(GRID, store)[0])} == {"done"}


def test_ranges_apply_to_their_own_model_and_clashing_values_are_drawn_again():
    search = {
        "model.type": {"choice": ["dkt", "antm"]},
        "model.memory_size": {"logint": [2, 64]},
        "model.hidden_size": {"dkt": {"int": [1, 3]}, "antm": {"int": [10, 30]}},
    }
    scheduler, _ = drive({"data": BASE["data"], "search": search, "samples": 15})
    labels = [c.label for c in scheduler.study().configurations]
    dkt, antm = ([label for label in labels if label["model.type"] == name] for name in ("dkt", "antm"))
    assert len(labels) == 15 and dkt and antm
    assert all(label["model.hidden_size"] <= 3 and "model.memory_size" not in label for label in dkt)
    assert all(label["model.hidden_size"] in (12, 16, 20, 24, 28) for label in antm)


def test_two_objectives_give_a_pareto_front():
    space = BASE | {
        "search": {"model.hidden_size": {"choice": [2, 9, 16]}, "train.learning_rate": [0.01, 0.001]}
    }
    rows = summary(drive(space | {"objective": ["valid_auc", "r2"], "prune": False})[0])
    front = {(row["train.learning_rate"], row["model.hidden_size"]) for row in rows if row["pareto"]}
    assert len(rows) == 6 and front == {(0.01, 2), (0.01, 9), (0.01, 16)}


@pytest.mark.parametrize("space", [BASE | {"search": SAFE}, GRID])
def test_the_time_budget_starts_nothing_new_but_ends_what_has_begun(space):
    now = [0.0]

    def train(spec, until):
        now[0] += 25
        return made_up(spec, until)

    scheduler, _ = drive(space | {"time_budget": "1m", "seeds": [0, 1]}, train=train, clock=lambda: now[0])
    rows = summary(scheduler)
    assert scheduler.out_of_time and 1 <= len(rows) <= 2
    assert all(row["runs"] == 2 for row in rows) and rows[0]["status"] == "done"


BOARD = {"data": ["simulated-course1", "simulated-course2a"], "model.type": ["dkt", "antm"]}


def by_model(spec, until):
    """Every DKT beats every ANTM."""
    flat = spec.config.flat
    auc = 0.6 + 0.2 * (flat["model.type"] == "dkt") + flat["train.learning_rate"]
    return spec.record("done", scores=Scores(valid_auc=auc))


@pytest.mark.parametrize("rates", [[0.01, 0.02, 0.03], {"choice": [0.01, 0.02, 0.03]}])
def test_each_model_is_confirmed_on_each_data_set(rates):
    space = {"search": BOARD | {"train.learning_rate": rates}, "confirm": 1}
    scheduler, ended = drive(space, train=by_model)
    rows = [row for row in summary(scheduler) if row["confirmed"]]
    assert [(row["data"], row["model.type"], row["rank"], row["train.learning_rate"]) for row in rows] == [
        (data, model, rank, 0.03)
        for data in BOARD["data"]
        for rank, model in enumerate(BOARD["model.type"], 1)
    ]
    assert len(ended) == 4 * (3 + 5) <= drive(space, stop_after=0)[0].expected_runs


@pytest.mark.parametrize("fate", ["lost", "failed"])
def test_a_model_whose_rerun_is_lost_does_not_fall_behind_those_that_were_confirmed(fate):
    scheduler, _ = drive({"search": BOARD | {"data": BOARD["data"][:1]}, "confirm": 1}, train=by_model)
    winner, records = summary(scheduler)[0]["config_id"], scheduler.queue.records
    rerun = scheduler.candidates[winner].reruns[0]
    records[rerun.run_id] = rerun.record("failed")
    if fate == "lost":
        del records[rerun.run_id]
    assert summary(scheduler)[0]["config_id"] == winner
    assert not any(row["confirmed"] for row in summary(scheduler))


def test_runs_that_pretrain_alike_follow_each_other_and_do_not_start_together():
    space = BASE | {"pretrain.epochs": 2, "search": {"sequence_length": [5, 9]}, "seeds": [0, 1, 2]}
    assert [task.spec.seed for task in drive(space)[1]] == [0, 0, 1, 1, 2, 2]
    scheduler = Scheduler(prepare(space), lambda _: None)
    assert [scheduler.next_task().spec.seed for _ in range(3)] == [0, 1, 2]
