import json
from pathlib import Path

import pytest

from ktray.config.checking import SettingError, earlier_values
from ktray.config.spec import RunConfig, RunSpec
from ktray.models.table import MODELS


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.max_epoch": 3}, "train.max_epoch: unknown setting; did you mean 'train.max_epochs'"),
        ({"train.max_epochs": "ten"}, "train.max_epochs: should be a valid integer, not 'ten'"),
        ({"train.max_epochs": True}, "train.max_epochs: should be a valid integer"),
        ({"model.type": "dtk"}, "model.type: unknown model 'dtk'"),
        ({"model.type": "dkt", "model.memory_size": 4}, "model.memory_size: dkt has no such setting"),
        ({"model.type": "dkt", "model.embedding_size": 0}, "model.embedding_size: should be greater"),
        ({"model.type": "antm", "model.hidden_size": 30}, "multiple of heads"),
        ({"pretrain.prior": "custom"}, "needs pretrain.sequences"),
        ({"sequence_length": "All"}, "sequence_length: should be a valid integer, or 'all', not 'All'"),
        ({"train.learning_rate": "x"}, "train.learning_rate: should be a valid number, or 'auto', not 'x'"),
        (
            {"model.embedding_size": 0},
            "model.embedding_size: should be greater than or equal to 1, or 'auto', not 0",
        ),
        ({"sequence_length": 10**6}, "sequence_length: should be less than or equal to 10000"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(SettingError) as error:
        RunConfig.of(settings)
    assert message in str(error.value)


def test_a_configuration_is_named_by_what_takes_effect():
    def name(settings, data="a"):
        return RunConfig.of(settings).config_id(data)

    assert (
        name({}) == name({"pretrain.prior": "steps"}) == name({"loss.monotonic": 0, "sequence_length": "all"})
    )
    assert name({"train.clip": 1}) == name({"train.clip": 1.0})
    assert len({name({}), name({}, "b"), name({"pretrain.epochs": 1}), name({"model.type": "dkt"})}) == 4


def test_flat_settings_give_the_same_config_again():
    config = RunConfig.of({"model.type": "antm", "pretrain.epochs": 2, "pretrain.prior": "students"})
    assert RunConfig.of(config.flat).flat == config.flat


def test_a_stored_run_keeps_its_name_though_settings_and_models_were_added(monkeypatch):
    """If this fails for a new setting, mark it `Added`."""
    monkeypatch.setattr(MODELS["antm"], "results_version", 1)  # Raising it renames runs on purpose.
    for file in (Path(__file__).parents[1] / "results/format_1").glob("runs/*/run.json"):
        run = json.loads(file.read_text())
        run["settings"] = earlier_values(MODELS[run["settings"]["model.type"]]) | run["settings"]
        spec = RunSpec(
            RunConfig.of(run["settings"]), run["data"], run["data_checksum"], run["fold"], run["seed"]
        )
        assert spec.run_id == run["run_id"]
        assert (
            RunConfig.of(run["settings"] | {"evaluate.ahead": 2}).config_id(spec.data_key) != spec.config_id
        )


def test_a_change_to_one_models_numbers_renames_only_its_runs(monkeypatch):
    def names():
        return {model: RunConfig.of({"model.type": model}).config_id("a") for model in MODELS}

    before = names()
    monkeypatch.setattr(MODELS["antm"], "results_version", MODELS["antm"].results_version + 1)
    assert [model for model, name in names().items() if name != before[model]] == ["antm"]
