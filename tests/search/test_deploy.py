import json
import statistics
from pathlib import Path

import numpy as np
import pytest

import ktray
from ktray.api.sweeps import prepare, train_plan
from ktray.data.catalog import CATALOG, Benchmark
from ktray.data.dataset import TEST
from ktray.data.load import load_dataset
from ktray.data.source import DataSource
from ktray.space.overrides import parse_overrides
from tests.runs import dataset_of, learners, trainer_of
from tests.serving.logs import LOG

SPACE = {"model.type": "logistic", "train.max_epochs": 3, "train.decay": "cosine", "probe.length": 1}


@pytest.mark.parametrize("split", ["students", "time"])
def test_the_winner_is_trained_on_every_attempt_for_the_epochs_that_validation_chose(split, tmp_path):
    swept = train_plan(prepare(SPACE | {"data.split": split, "seeds": [0, 1]}, data=LOG), tmp_path / "swept")
    with pytest.warns(UserWarning, match="no test scores"):
        results = ktray.train(tmp_path / "swept/best/deploy.yaml", data=LOG, out=tmp_path / "deployed")
    (run,) = results.runs.to_dict("records")
    assert run["status"] == "done" and run["train.max_epochs"] == 3
    assert run["epochs"] == run["best_epoch"] == statistics.median_high(swept.runs.best_epoch)
    assert np.isnan([run["valid_auc"], run["test_auc"]]).all() and "test_share is 0" in run["reason"]
    assert "there are no test scores" in (tmp_path / "deployed/report.html").read_text()
    model = ktray.load_model(results)
    assert json.loads(Path(model.location, "model.json").read_text())["data"]["attempts"] == len(LOG)
    assert len(model.predict(LOG)) == len(LOG) and not (tmp_path / "deployed/best/deploy.yaml").exists()


def test_final_epochs_give_the_weights_that_a_validated_run_had_then():
    """If both train on the same students, so that only the schedule and the averaging could differ."""
    dataset, settings = dataset_of(learners(students=40)), SPACE | {"train.max_epochs": 6}
    validated = trainer_of(dataset, settings)
    final = trainer_of(dataset.where(dataset.role != 1), settings | {"train.final_epochs": 2})
    while final.next_phase:
        for trainer in (validated, final):
            trainer.step()
    assert final.epochs == 2 and len(final.data.valid) == 0
    for name, weights in final.best.state_dict().items():
        np.testing.assert_array_equal(weights, validated.tensors[f"averaged/{name}"])


def test_with_no_test_share_a_given_test_set_is_trained_on_and_the_folds_stay(monkeypatch):
    log = LOG.assign(fold=np.where(LOG.student < "s15", "test", "train"))
    tested, untested = (load_dataset(DataSource(path="log", test_share=own), log) for own in (0.2, 0.0))
    np.testing.assert_array_equal(untested.role, np.where(tested.role == TEST, 0, tested.role))
    name = next(name for name, entry in CATALOG.items() if isinstance(entry, Benchmark))
    monkeypatch.setattr(type(CATALOG[name]), "load", lambda *_: tested)
    assert (
        load_dataset(DataSource(path=name, test_share=0.0)).checksum == untested.checksum != tested.checksum
    )


def test_the_share_is_a_number_on_the_command_line():
    given = parse_overrides(["data.test_share=0", "data.test=2019"])
    assert given == {"data.test_share": 0, "data.test": "2019"}
