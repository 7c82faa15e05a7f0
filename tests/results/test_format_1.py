"""`format_1/` was written by ktray 0.1.0, with a tiny model of each type. Never write it again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import ktray
from ktray.models.antm.settings import ANTMSettings

STORED = Path(__file__).with_name("format_1")
SET_THERE = ("model.type", "sequence_length", "model.hidden_size", "model.embedding_size")
FIRST_ANTM = {"model.dropout": 0.1, "model.decay": 1.0, "model.skill_spread": 0.0, "model.output_pace": 1.0}
FIRST_ANTM |= {"train.min_gain": 2e-4, "train.clip": 0.0, "train.average": 1.0, "train.fewest_batches": 16}
FIRST_ANTM |= {"model.streak": 0, "train.beta1": 0.9}


def test_its_tables_open_and_its_report_is_written(tmp_path):
    shutil.copytree(STORED, tmp_path / "copy")
    results = ktray.open_results(tmp_path / "copy")
    assert (len(results.runs), len(results.summary), len(results.epochs), len(results.skills)) == (
        6,
        6,
        6,
        18,
    )
    assert len(ktray.compare(tmp_path / "copy", metrics=["test_auc"])) == 5
    ktray.report(tmp_path / "copy")
    assert "ratchet" in (tmp_path / "copy" / "report.html").read_text()


@pytest.mark.parametrize("run", sorted(STORED.glob("runs/*")), ids=lambda run: run.name)
def test_its_models_predict_what_they_did(run):
    stored = pd.read_parquet(run / "predictions.parquet")
    both = stored.merge(ktray.predict(run, STORED / "log.csv"), on=["student", "position"])
    assert len(both) == len(stored) > 0
    np.testing.assert_allclose(both.probability_x, both.probability_y, atol=1e-5)


def test_its_sweep_finds_its_runs_on_the_same_students_and_trains_nothing(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "copy")
    monkeypatch.chdir(STORED)
    before = ktray.open_results(STORED)
    first = yaml.safe_load((Path(__file__).parents[2] / "search_spaces/first_ratchet.yaml").read_text())
    as_it_was = {key: {"ratchet": value} for key, value in first.items() if key not in SET_THERE}
    for key, value in FIRST_ANTM.items():
        as_it_was.setdefault(key, {})["antm"] = value
    monkeypatch.setattr(ANTMSettings, "results_version", 1)  # Raising it renames runs on purpose.
    space = before.study.space | as_it_was | {"train.weight_decay": {"dkt": 0.2}}
    after = ktray.sweep(space, out=tmp_path / "copy")
    assert after.study.data == before.study.data
    pd.testing.assert_frame_equal(after.runs[list(before.runs)], before.runs)
    assert after.runs["evaluate.ahead"].tolist() == [1] * 6
