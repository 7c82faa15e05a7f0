"""Damaged result folders: what a sweep redoes, and how readers go on."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ktray
from ktray.api.sweeps import prepare, train_plan
from ktray.errors import DamageWarning, UserError
from ktray.results.folder import ResultFolder
from ktray.results.lock import lock_folder
from ktray.results.tables import read_records

SPACE = {
    "data": "simulated-course1",
    "model.type": "logistic",
    "train.max_epochs": 1,
    "ablate": {"short": {"model.recent": 1}},
    "seeds": [0, 1],
}
FORMAT_1 = Path(__file__).with_name("format_1")
RUN_FILES = ["model.safetensors", "model.json", "predictions.parquet", "skills.parquet"]
HARMS = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "removed": Path.unlink,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train_plan(prepare(SPACE), tmp_path_factory.mktemp("whole"))


@pytest.fixture
def out(whole, tmp_path):
    return shutil.copytree(whole.location, tmp_path / "out")


def records(out):
    """Each holds its seconds, so training again shows."""
    return {path.parent.name: path.read_bytes() for path in out.glob("runs/*/run.json")}


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", [*RUN_FILES, "run.json"])
@pytest.mark.parametrize("has_sizes", [True, False])
def test_each_harm_to_each_file_is_seen(out, tmp_path, name, harm, has_sizes):
    out = out if has_sizes else shutil.copytree(FORMAT_1, tmp_path / "old")
    run, folder = min(out.glob("runs/*")), ResultFolder.at(out)
    assert folder.whole_run(run.name)
    HARMS[harm](run / name)
    assert folder.whole_run(run.name) is None


def test_a_sweep_redoes_just_what_is_damaged(whole, out):
    before = records(out)
    hurt = dict(zip(before, ["model.safetensors", "model.json", "run.json"], strict=False))
    for path in [*(f"runs/{run}/{name}" for run, name in hurt.items()), "ktray.json", "summary.parquet"]:
        HARMS["cut"](out / path)
    with pytest.warns(DamageWarning):
        again = train_plan(prepare(SPACE), out)
    assert {run for run, record in records(out).items() if record != before[run]} == hurt.keys()
    assert list(again.runs.test_auc) == list(whole.runs.test_auc) and again.damage == []
    assert not (out / "earlier").exists() and "is damaged" not in (out / "report.html").read_text()
    assert all(ktray.load_model(out / "runs" / run).skills for run in hurt)


@pytest.mark.parametrize("name", ["run.json", "predictions.parquet", "skills.parquet", "model.safetensors"])
def test_readers_name_a_damaged_run_and_go_on(whole, out, name):
    path = f"runs/{whole.runs.run_id[0]}/{name}"
    HARMS["emptied"](out / path)
    for read in (ktray.compare, ktray.report):
        with pytest.warns(DamageWarning, match=f"{path} is damaged"):
            assert len(read(out))
    assert f"{path} is damaged" in (out / "report.html").read_text()
    with pytest.warns(DamageWarning):
        kept = read_records(ResultFolder.at(out), whole.study)
    assert len(kept) == (4 if name == "model.safetensors" else 3)


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "model.json"])
def test_predicting_goes_on_with_the_winners_other_runs(out, name):
    hurt, other = ktray.load_model(out).runs
    HARMS["cut"](Path(hurt, name))
    (out / "ktray.json").unlink()
    with pytest.warns(DamageWarning) as heard:
        assert ktray.load_model(out).runs == [other]
    assert f"{name} is damaged" in str(heard[-1].message)


def test_the_command_names_much_damage_in_one_plain_line(out, ktray_cli):
    for weights in out.glob("runs/*/model.safetensors"):
        weights.unlink()
    done = ktray_cli("compare", out)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 0 and "short" in done.stdout
    assert line.startswith("ktray: ") and line.count("model.safetensors is missing") == 3 and "1 more" in line


@pytest.mark.parametrize("harm", ["cut", "removed"])
@pytest.mark.parametrize("name", ["summary", "runs", "epochs", "skills"])
def test_lost_tables_are_made_from_the_runs(whole, out, name, harm):
    HARMS[harm](out / f"{name}.parquet")
    with pytest.warns(DamageWarning, match=f"{name}.parquet is damaged or missing"):
        opened = getattr(ktray.open_results(out), name)
    keys = [key for key in ("config_id", "run_id", "epoch", "skill") if key in opened]
    both = (table.sort_values(keys, ignore_index=True) for table in (opened, getattr(whole, name)))
    pd.testing.assert_frame_equal(*both)


@pytest.mark.parametrize("harm", ["cut", "removed"])
def test_a_lost_index_is_read_from_its_copy(whole, out, harm):
    HARMS[harm](out / "ktray.json")
    with pytest.warns(DamageWarning, match="its copy is used"):
        pd.testing.assert_frame_equal(*(ktray.compare(one).drop(columns="warnings") for one in (out, whole)))


@pytest.mark.parametrize("lost", ["ktray*.json", "*.*"])
def test_without_any_index_readers_and_the_sweep_go_by_the_runs(whole, out, lost):
    before = records(out)
    for path in out.glob(lost):
        path.unlink()
    with pytest.warns(DamageWarning) as heard:
        assert "model.recent" in ktray.compare(out).variant[0]
        assert set(ktray.open_results(out).runs.run_id) == before.keys()
        ktray.report(out)
        assert train_plan(prepare(SPACE), out).study == whole.study
    assert "ktray.json is missing" in str(heard[0].message)
    assert records(out) == before and not (out / "earlier").exists()


def test_one_run_among_someones_files_does_not_make_the_folder_ktrays(out, tmp_path):
    shutil.copytree(out / "runs", tmp_path / "thesis/runs")
    (tmp_path / "thesis/thesis.tex").write_text("mine")
    with pytest.raises(UserError, match="not a ktray result folder"):
        ktray.report(tmp_path / "thesis")
    with pytest.raises(UserError, match="not a ktray result folder"), lock_folder(tmp_path / "thesis"):
        pass


@pytest.mark.parametrize(
    ("later", "lost"),
    [
        ("ktray.json", "none"),
        ("ktray.copy.json", "ktray.json"),
        ("runs/*/run.json", "none"),
        ("runs/*/run.json", "k*"),
    ],
)
def test_a_later_format_is_never_taken_for_damage(out, later, lost):
    min(out.glob(later)).write_text(json.dumps({"format_version": 99}))
    for path in out.glob(lost):
        path.write_text("{")
    before = contents(out)
    for use in (lambda: train_plan(prepare(SPACE), out), lambda: ktray.compare(out)):
        with pytest.raises(UserError, match="format version 99; upgrade"):
            use()
    assert contents(out) == before


def overwrite_middle(path, count):
    content = bytearray(path.read_bytes())
    middle = slice(len(content) // 2 - count // 2, len(content) // 2 + count - count // 2)
    content[middle] = bytes(255 - byte for byte in content[middle])
    path.write_bytes(content)


def test_a_sweep_redoes_runs_with_one_wrong_byte_inside_a_file(whole, out, monkeypatch):
    monkeypatch.setattr("ktray.results.damage.PIECE", 500)
    before = records(out)
    hurt = dict(zip(before, ["predictions.parquet", "skills.parquet", "model.safetensors"], strict=False))
    for run, name in hurt.items():
        overwrite_middle(out / "runs" / run / name, 1)
    with pytest.warns(DamageWarning, match="predictions.parquet is damaged"):
        again = train_plan(prepare(SPACE), out)
    assert {run for run, record in records(out).items() if record != before[run]} == hurt.keys()
    assert list(again.runs.test_auc) == list(whole.runs.test_auc) and again.damage == []


def test_a_table_without_a_checksum_is_damaged_if_it_cannot_be_decoded(tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "old")
    run, folder = min(out.glob("runs/*")), ResultFolder.at(out)
    assert folder.stored_run(run.name, thorough=True).whole
    overwrite_middle(path := run / "predictions.parquet", path.stat().st_size // 2)
    assert folder.stored_run(run.name, thorough=True).damage == {"predictions.parquet": "damaged"}
