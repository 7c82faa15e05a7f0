from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import ktray
from ktray.config.checking import parse_settings
from ktray.config.settings import Probe
from ktray.data.attempts import Attempts
from ktray.data.simulators import simulate_exercises
from ktray.data.summary import DataSummary
from ktray.data.windows import Windowing
from ktray.evaluation import probes
from ktray.evaluation.inference import predict
from ktray.evaluation.probes import after_a_miss, inversion_rate, probe_batch
from ktray.models.contract import shaken
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from ktray.training.priors import step_sequences
from tests.runs import coin_flips, dataset_of, learners, run

CPU = torch.device("cpu")
EXERCISES = dataset_of(simulate_exercises(students=200, exercises=20))
DKT = {"model.type": "dkt", "model.hidden_size": 32, "train.max_epochs": 3}


def test_s_k_is_wrong_answers_and_then_k_right_ones():
    batch = probe_batch(torch.tensor([7, 7, 2]), torch.tensor([0, 1, 3]), 3, DataSummary())
    assert batch.correct.tolist() == [[0, 0, 0], [0, 0, 1], [1, 1, 1]]
    assert batch.asked_skills.flatten().tolist() == [7, 7, 2] and batch.seen.flatten().tolist() == [3, 3, 3]
    assert step_sequences(1, np.arange(3), 2).correct.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 1]


def test_the_inversion_rate_matches_flipping_each_answer_by_hand(monkeypatch):
    monkeypatch.setattr(probes, "STRETCH", 20)
    torch.manual_seed(0)
    model = shaken(build_model(parse_settings(DKT).model, 6, 0))
    attempts, windowing, falls = coin_flips(students=4, longest=25), Windowing(8, 2), {}
    before = predict(model, attempts, windowing, ProcessGroup.alone())
    skills = [set(row) - {0} for row in attempts.skill_sets[attempts.skill_set].tolist()]
    for attempt, position in enumerate(attempts.position):
        seen = range(attempt - position + windowing.first_seen(position), attempt)
        if misses := [
            other for other in seen if not attempts.correct[other] and skills[other] & skills[attempt]
        ]:
            better = replace(attempts, correct=attempts.correct | (np.arange(len(attempts)) == misses[-1]))
            falls[attempt] = (
                predict(model, better, windowing, ProcessGroup.alone())[attempt] < before[attempt]
            )
    assert after_a_miss(attempts, windowing).tolist() == list(falls)
    assert (
        0
        < inversion_rate(model, attempts, windowing, 10**6, CPU)
        == pytest.approx(np.mean(list(falls.values())))
    )


def test_pretraining_on_endpoints_raises_r1_and_r2(tmp_path):
    plain, pretrained = (run(EXERCISES, DKT | {"pretrain.epochs": n}, tmp_path).scores for n in (0, 40))
    assert plain.r1 < 0.9 < pretrained.r1
    assert pretrained.r2 > plain.r2 + 0.05


def test_the_monotonic_loss_removes_most_inversions(tmp_path):
    data, settings = dataset_of(learners(skills=30)), DKT | {"train.max_epochs": 8, "train.patience": 8}
    plain, held = (run(data, settings | {"loss.monotonic": weight}, tmp_path).scores for weight in (0, 1))
    assert held.inversion_rate < plain.inversion_rate / 2
    assert held.r2 > plain.r2


def test_runs_probe_the_same_sample_of_many_skills_and_are_renamed_only_if_it_leaves_any_out(tmp_path):
    rng, space = np.random.default_rng(0), DKT | {"train.max_epochs": 1, "probe.length": 2}
    columns = {"student": 30, "skill": 300, "correct": 2}
    log = pd.DataFrame({name: rng.integers(count, size=900) for name, count in columns.items()})
    some, other, every, plenty = (
        ktray.train(space | own, data=log, out=tmp_path / str(n))
        for n, own in enumerate([{}, {"folds": 2, "seeds": 1}, {"probe.effort": None}, {"probe.effort": 2.0}])
    )
    assert every.runs.run_id[0] == plenty.runs.run_id[0] != some.runs.run_id[0]
    assert len(some.skills) == every.runs.n_skills[0] == log.skill.nunique() > some.runs.n_skills[0] == 200
    probed = some.skills.ndcg.notna()
    assert set(some.skills.skill[probed]) == set(other.skills.dropna(subset="ndcg").skill)
    assert some.skills.ndcg[probed].tolist() == pytest.approx(every.skills.ndcg[probed].tolist())
    assert some.runs.r2[0] == pytest.approx(some.skills.ndcg.mean())
    assert 0 < some.runs.n_inversions[0] < some.runs.n_test[0]
    ktray.report(tmp_path / "0")


def test_only_long_windows_on_long_histories_thin_the_inversions():
    def sample(lengths, window, **settings):
        ones = np.ones(sum(lengths), int)
        return Probe(**settings).inversions_in(Attempts.from_codes(np.array(lengths), ones, ones, 1), window)

    assert sample([900] * 9, 200) == sample([150] * 9, 800) == sample([900] * 900, 800) == 1000
    assert (sample([900] * 9, 800), sample([900] * 9, 800, effort=2.0)) == (250, 500)
    assert sample([900] * 9, 800, effort=None) == 1000
