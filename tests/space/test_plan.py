import pickle

import pytest

from ktray.api.sweeps import prepare
from ktray.data.export import write_table
from ktray.data.tables import attempts_table
from ktray.errors import UserError
from ktray.models.table import MODELS
from ktray.search.scheduler import Scheduler
from ktray.space.document import shipped_spaces
from ktray.space.resolver import ConfigResolver
from ktray.space.space import load_space
from tests.runs import coin_flips, with_inputs

DATA = "simulated-course1"


@pytest.fixture
def plan_of(tmp_path):
    def plan(text, data=DATA, **overrides):
        (tmp_path / "space.yaml").write_text(text)
        return prepare(tmp_path / "space.yaml", data=data, overrides=overrides)

    return plan


def settings(plan, *keys):
    return [tuple(c.config.flat.get(key) for key in keys) for c in plan.grid]


def test_a_setting_of_one_model_does_not_repeat_the_other():
    plan = prepare("pretrain", data=DATA)
    assert [c.label["model.type"] for c in plan.grid] == ["dkt"] * 6 + ["antm"] * 12
    assert plan.grid[0].label == {"model.type": "dkt", "pretrain.epochs": 0, "sequence_length": 20}


@pytest.mark.parametrize("name", shipped_spaces())
def test_every_shipped_space_names_real_settings(name):
    assert ConfigResolver(load_space(name)).space.name == name.rpartition("/")[2]


def test_nested_and_dotted_keys_are_the_same_run(plan_of):
    nested = plan_of("train: {learning_rate: 1}\nsearch: {model: {type: [dkt]}}")
    dotted = plan_of("train.learning_rate: 1.0\nmodel.type: dkt")
    assert nested.grid[0].specs[0].run_id == dotted.grid[0].specs[0].run_id


def test_settings_without_effect_collapse(plan_of):
    plan = plan_of("model.type: dkt\nsearch: {pretrain.epochs: [0, 1], pretrain.prior: [endpoints, steps]}")
    assert settings(plan, "pretrain.epochs", "pretrain.prior") == [(0, None), (1, "endpoints"), (1, "steps")]


def test_a_prior_may_be_switched_off_on_purpose(plan_of):
    assert settings(plan_of("pretrain: {prior: steps, epochs: 0}"), "pretrain.prior") == [(None,)]


def test_values_can_be_given_for_each_model(plan_of):
    plan = plan_of(
        "train.learning_rate: {dkt: 0.5, antm: 0.25}\n"
        "search: {model.type: [dkt, antm], model.hidden_size: {dkt: [3, 5], antm: [8]}}"
    )
    assert settings(plan, "train.learning_rate", "model.hidden_size") == [(0.5, 3), (0.5, 5), (0.25, 8)]


def test_settings_can_vary_together(plan_of):
    plan = plan_of("search: {model: [{type: dkt, cell: gru}, {type: antm, memory: false}]}")
    assert settings(plan, "model.cell", "model.memory") == [("gru", None), (None, False)]


def test_set_pins_a_searched_key_and_takes_any_other():
    plan = prepare(
        "pretrain", data=DATA, overrides={"model.type": "dkt", "pretrain.epochs": 3, "seeds": [4, 5]}
    )
    assert settings(plan, "model.type", "pretrain.epochs", "sequence_length") == [
        ("dkt", 3, 20),
        ("dkt", 3, 50),
    ]
    assert [spec.seed for spec in plan.grid[0].specs] == [4, 5]


def test_set_can_replace_an_axis_or_clear_a_key(plan_of):
    text = "model.type: dkt\nmodel.layers: 3\nsearch: {model.hidden_size: [1, 2]}"
    plan = plan_of(text, **{"search.model.hidden_size": [7], "model.layers": None})
    assert settings(plan, "model.hidden_size", "model.layers") == [(7, 1)]


def test_data_can_be_searched_and_all_folds_are_each_sets_own(plan_of):
    text = f"folds: all\nsearch: {{data: [{DATA}, {{path: {DATA}, folds: 3}}, simulated-course2a]}}"
    plan = plan_of(text, data=None)
    assert [(c.label["data"], len(c.specs)) for c in plan.grid] == [
        (f"{DATA}#1", 5),
        (f"{DATA}#2", 3),
        ("simulated-course2a", 5),
    ]
    assert len(plan_of(text).grid) == 1


def test_paths_are_relative_to_the_file_and_are_read_once(plan_of, tmp_path):
    rows = "".join(f"{student},a,{(student + n) % 2}\n" for student in range(20) for n in range(4))
    (tmp_path / "log.csv").write_text("student,skill,correct\n" + rows)
    plan = plan_of("data: log.csv\nsearch: {train.learning_rate: {uniform: [0.1, 1]}}", data=None)
    (tmp_path / "log.csv").unlink()
    scheduler = Scheduler(pickle.loads(pickle.dumps(plan)), lambda _: None)
    assert len(plan.datasets[scheduler.next_task().spec.data_key].attempts) == 80


def test_variants_are_paired_with_each_grid_point(plan_of):
    plan = plan_of(
        "seeds: [0, 1]\npretrain.epochs: 2\nsearch: {model.type: [dkt, antm]}\n"
        "ablate:\n  no-memory: {model.memory: false}\n  no-pretraining: {pretrain: null}\n"
    )
    dkt, antm, *variants = plan.grid
    assert [(v.variant, v.baseline) for v in variants] == [
        ("no-pretraining", dkt.config_id),
        ("no-memory", antm.config_id),
        ("no-pretraining", antm.config_id),
    ]
    assert variants[0].config.flat["pretrain.epochs"] == 0
    assert {tuple((s.fold, s.seed) for s in c.specs) for c in plan.grid} == {((1, 0), (1, 1))}


def test_a_variant_can_be_another_model(plan_of):
    plan = plan_of("model: {type: antm, memory_size: 4, hidden_size: 8}\nablate: {lstm: {model.type: dkt}}")
    assert settings(plan, "model.type", "model.hidden_size") == [("antm", 8), ("dkt", 8)]


def test_a_variant_can_be_written_with_dots(plan_of):
    plan = plan_of("model.type: dkt", **{"ablate.big.model.layers": 2, "ablate.big.model.hidden_size": 9})
    assert plan.grid[1].variant == "big"
    assert settings(plan, "model.layers", "model.hidden_size")[1] == (2, 9)


def test_train_takes_the_first_of_everything_unless_the_file_fixes_it():
    search = {"sequence_length": [7, 9], "model.layers": [2, 3], "model.dropout": {"uniform": [0, 0.5]}}
    space = {"model": {"type": "dkt", "layers": 3}, "search": search, "seeds": [4, 5], "folds": "all"}
    plan = prepare(space, data=DATA, single_run=True)
    assert settings(plan, "sequence_length", "model.layers") == [(7, 3)]
    assert [(spec.fold, spec.seed) for spec in plan.grid[0].specs] == [(1, 4)]


RATE = "search:\n  train.learning_rate: "
MISTAKES = {
    "serch: {}": "line 2: serch: unknown key; did you mean 'search'",
    "train:\n  max_epoch: 3": "line 3: train.max_epoch: unknown setting; did you mean 'train.max_epochs'",
    "train:\n  max_epochs: many": "line 3: train.max_epochs: should be a valid integer, not 'many'",
    "train:\n  max_epochs:": "line 3: train.max_epochs: should be a valid integer, not None",
    "train: 5": "line 2: train: is a group of settings; write one of train.max_epochs",
    "train.max_epochs: [1, 2]": "line 2: .* list them under `search:`",
    "train.patience: 1\ntrain: {patience: 2}": "line 3: train.patience is repeated from line 2",
    "model.memory_size: 4": "line 2: model.memory_size: not a setting of dkt",
    "search:\n  model.type: [dkt, dtk2]": "line 3: model.type: unknown model 'dtk2'",
    "search:\n  model.type: [[dkt]]": "line 3: model.type: should be a model's name",
    "search:\n  sequence_length: [5, 0]": "line 3: sequence_length: should be greater",
    "search:\n  sequence_length: []": "line 3: sequence_length: should list at least one",
    "search:\n  seeds: [1, 2]": "line 3: seeds can't be searched",
    "search:\n  model.layers: [1]\n  model: {layers: [2]}": "line 4: model.layers is repeated from line 3",
    "search:\n  model.dropout: {antm: [0.1]}": "line 3: .*antm is not among",
    "search:\n  target: {choice: [next_answer]}": "line 3: target changes what is scored",
    "search:\n  model.layers: {uniform: [1, 3]}": "line 3: model.layers: should be a valid integer",
    "search:\n  model.dropout: {uniform: [0, 2]}": "line 3: model.dropout: should be less than 1",
    "search: [model.type]": "line 2: search: should hold",
    RATE + "{loguniform: [0, 1]}": "line 3: .*needs 0 < low < high",
    RATE + "{uniform: 3}": "line 3: .*takes two numbers",
    RATE + "{log_uniform: [0.1, 1]}": "line 3: .*did you mean 'loguniform'",
    "train.learning_rate: {uniform: [0.1, 1]}": "line 2: .*under `search:`",
    "pretrain.prior: students": "line 2: pretrain.prior: nothing would be pre-trained; add pretrain.epochs",
    "samples: 5": "line 2: samples: nothing is sampled",
    "objective: test_auc": "line 2: objective: should be 'valid_auc'",
    "seeds: [1, 1]": "line 2: seeds: lists a value twice",
    "folds: [9]": "has no fold 9",
    "folds: every": "line 2: folds: should be `all`",
    "time_budget: soon": "line 2: time_budget: should be seconds",
    "resources: {gpu: 1}": "line 2: resources.gpu: unknown key; did you mean 'resources.gpus'",
    "resources: 2": "line 2: resources: ",
    "data: simulatd": "line 2: .*did you mean 'simulated'",
    "data: {path: simulated, fold: 3}": "line 2: data.fold: unknown setting",
    "data: 7": "line 2: data.path: should be a valid string",
    "ablate:\n  same: {model.cell: lstm}": "line 3: ablate: same changes nothing",
    "ablate:\n  idle: {pretrain.prior: steps}": "line 3: ablate: idle changes nothing",
    "ablate:\n  typo: {model.cel: gru}": "line 3: model.cel: .*did you mean 'model.cell'",
    "ablate:\n  odd: {model.type: [a]}": "line 3: model.type: should be a model's name",
    "ablate:\n  bare: gru": "line 3: ablate: bare should hold",
    "prune: true\nablate: {a: {model.cell: gru}}": "line 3: ablate: .*can't have `prune`",
    "search:\n  cold_start.learners: {int: [9, 99]}": "line 3: cold_start.learners changes what is scored",
}


@pytest.mark.parametrize(("text", "cause"), MISTAKES.items())
def test_a_mistake_gets_one_line_with_its_place(plan_of, text, cause):
    with pytest.raises(UserError, match=cause) as error:
        plan_of(f"model.type: dkt\n{text}\n", data=None if "data" in text else DATA)
    assert "space.yaml" in str(error.value)
    assert "\n" not in str(error.value)


def test_a_mistake_in_set_is_blamed_on_it():
    with pytest.raises(UserError, match=r"^--set: model.memory_size: not a setting of dkt"):
        prepare("pretrain", data=DATA, overrides={"model.type": "dkt", "model.memory_size": 3})


def test_a_huge_grid_is_refused_before_it_is_made():
    axes = dict.fromkeys(
        ["sequence_length", "train.patience", "train.max_epochs", "probe.length"], range(1, 1001)
    )
    with pytest.raises(UserError, match="1,000,000,000,000 runs"):
        prepare({"search": axes})


def test_a_variant_is_labelled_with_its_own_value_of_a_searched_key():
    space = {"search": {"sequence_length": [5, 9]}, "ablate": {"long": {"sequence_length": 30}}}
    plan = prepare(space, data="simulated-course1")
    assert {c.label["sequence_length"] for c in plan.grid if c.variant} == {30}


def test_each_model_brings_its_ranges_for_the_keys_that_are_open():
    space = {"search": {"model.type": ["dkt", "bkt"]}, "ranges": "model", "train.learning_rate": {"dkt": 0.1}}
    plan = prepare(space, data="simulated-course1")
    expected = {(model, key) for model in ("dkt", "bkt") for key in MODELS[model].search_ranges}
    assert {(axis.scope.model, axis.key) for axis in plan.sampled} == expected - {
        ("dkt", "train.learning_rate")
    }
    assert len(plan.arms) == 2
    assert not prepare(space, data="simulated-course1", overrides={"ranges": None}).sampled


@pytest.mark.parametrize("model", MODELS)
def test_every_models_ranges_are_valid(model):
    log = attempts_table(with_inputs(coin_flips())).to_pandas()
    plan = prepare({"model.type": model, "ranges": "model"}, data=log)
    assert [axis.key for axis in plan.sampled] == list(MODELS[model].search_ranges)


def test_a_model_refuses_a_log_that_lacks_its_input_and_a_grid_skips_the_pair(tmp_path, monkeypatch):
    monkeypatch.setattr(MODELS["bkt"], "needs_inputs", ("times",))
    write_table(attempts_table(with_inputs(coin_flips())), timed := tmp_path / "timed.parquet")
    models = {"model.type": ["dkt", "bkt"]}
    with pytest.raises(UserError, match="bkt needs times, and simulated-course1 has none"):
        prepare({"search": models}, data="simulated-course1")
    plan = prepare({"search": {"data": ["simulated-course1", timed], **models}})
    assert [tuple(c.label.values()) for c in plan.grid] == [
        ("simulated-course1", "dkt"),
        (timed.name, "dkt"),
        (timed.name, "bkt"),
    ]
    assert plan.study(plan.grid).data[0].warnings == [
        "Skipped: bkt needs times, and simulated-course1 has none"
    ]


def test_a_setting_varies_by_data_set_as_it_does_by_model(tmp_path):
    write_table(attempts_table(coin_flips()), log := tmp_path / "own.csv")
    space = {
        "train.learning_rate": {"dkt": {str(log): 0.4}, str(log): 0.3, "bkt": 0.2},
        "names": {"dkt": "DKT"},
        "search": {
            "data": ["simulated-course1", log],
            "model.type": ["dkt", "bkt"],
            "sequence_length": {str(log): [5, 6]},
        },
    }
    plan = prepare(space)
    rates = [(0.005, 200), (0.2, 200), (0.4, 5), (0.4, 6), (0.3, 5), (0.3, 6)]
    assert [
        (c.config.flat["train.learning_rate"], c.config.flat["sequence_length"]) for c in plan.grid
    ] == rates
    assert plan.space.options.names == {"dkt": "DKT"}
    with pytest.raises(UserError, match="assist2009 is not among the values of data"):
        prepare(space | {"overlap": {"assist2009": 0}})


def test_a_value_for_one_data_set_is_kept_out_of_its_ranges():
    data = ["simulated-course1", "simulated-course2a"]
    plan = prepare({"search": {"data": data}, "ranges": "model", "train.learning_rate": {data[0]: 0.0123}})
    assert [axis.scope.data for axis in plan.sampled if axis.key == "train.learning_rate"] == data[1:]
    assert plan.arms[0].example.config.flat["train.learning_rate"] == 0.0123


def test_every_model_that_a_log_cannot_train_is_named_at_once():
    with pytest.raises(UserError, match=r"lpkt needs items.*qikt needs items.*irt needs items"):
        prepare("leaderboard", data=DATA)


@pytest.mark.parametrize("feature", ["second", "mode"])
def test_a_setting_that_names_a_feature_needs_one_that_holds_numbers(feature):
    log = attempts_table(coin_flips()).to_pandas().assign(seconds=lambda log: log.index % 50, mode="home")
    space = {"model.type": "lpkt", "data.features": {"seconds": "after", "mode": "before"}}
    assert prepare(space | {"model.response_time": "seconds"}, data=log).grid
    with pytest.raises(UserError, match=rf"lpkt needs numbers in the feature '{feature}'.*seconds"):
        prepare(space | {"model.response_time": feature}, data=log)


def test_a_value_for_a_file_that_is_not_there_says_so(plan_of):
    with pytest.raises(UserError, match=r"sequence_length: 'own.csv' is neither a range nor a model or data"):
        plan_of("sequence_length: {own.csv: 7}")


def test_a_variants_null_is_a_value_where_the_setting_takes_it_and_otherwise_the_default(plan_of):
    plan = plan_of(
        "model: {type: ratchet, skill_spread: 0.3, hidden_size: 8}\ntrain.batch_size: 4\n"
        "ablate: {off: {model.skill_spread: null}, usual: {model.hidden_size: null, train.batch_size: null}}"
    )
    assert settings(plan, "model.skill_spread", "model.hidden_size", "train.batch_size") == [
        (0.3, 8, 4),
        (None, 8, 4),
        (0.3, MODELS["ratchet"].model_fields["hidden_size"].default, None),
    ]


def test_a_feature_may_not_take_the_name_of_anothers_gap_flag(plan_of):
    with pytest.raises(UserError, match=r"space.yaml.*x\.missing: that is the name of the flag"):
        plan_of("data: {path: log.csv, features: {x: after, x.missing: after}}", data=None)
