import codecs
import csv
import gzip
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ktray import UserError, convert_data
from ktray.data.export import write_pieces
from ktray.data.load import load_dataset, open_log
from ktray.data.source import DataSource
from ktray.data.tables import attempts_table
from tests.data.helpers import SAMPLES
from tests.runs import coin_flips

NAMES = st.sampled_from(
    ["=SUM(A1)", "'=x", "-1", "+a", "@a", "a~", "a~~b", '["a"]', "[1]", "NA", "007", "分", "a\nb"]
)
ROWS = st.lists(
    st.tuples(NAMES, st.lists(NAMES, min_size=1, max_size=3), st.none() | NAMES, st.booleans()), min_size=1
)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
@settings(max_examples=25)
@given(ROWS)
def test_a_converted_log_reads_back_the_same(tmp_path, name, rows):
    frame = pd.DataFrame(rows, columns=["student", "skills", "item", "correct"])
    convert_data(frame, tmp_path / name, missing=[])
    attempts = open_log(tmp_path / name).attempts
    assert attempts.checksum == open_log(frame, missing=[]).attempts.checksum
    assert set(attempts.skills) == {skill for row in rows for skill in row[1]}


def test_no_cell_is_a_formula(tmp_path):
    convert_data(SAMPLES / "odd_skill_names.csv", tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["student", "skills", "item", "correct", "position", "time", "row"]
    assert rows[1][:4] == ["s1", "'=SUM(A1)", "", "0"]


def test_the_log_is_never_overwritten(save, tmp_path):
    log = save(text := "student,skill,correct\na,x,1\n")
    (tmp_path / "link.csv").symlink_to(log)
    for out in (log, tmp_path / "link.csv"):
        with pytest.raises(UserError, match="is the log being read"):
            convert_data(log, out)
    with pytest.raises(UserError, match=r"end its name in \.parquet"):
        convert_data(log, tmp_path / "out.xlsx")
    assert (tmp_path / "log.csv").read_text() == text


def test_a_fold_column_is_kept(save):
    frame = convert_data(save("student,skill,correct,fold\nb,x,1,test\na,x,0,train\n"))
    assert frame[["student", "fold"]].values.tolist() == [["a", "train"], ["b", "test"]]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_the_size_of_a_piece_changes_nothing(tmp_path, monkeypatch, name):
    """Only the last piece shows that the file needs a byte-order mark, and JSON for its skills."""
    skills, students = [["a", "b"]] * 59 + [["分~"]], [n // 3 for n in range(60)]
    frame = pd.DataFrame({"student": students, "skills": skills, "correct": [0, 1] * 30, "hints": range(60)})
    read = {"csv": Path.read_bytes, "gz": lambda path: gzip.decompress(path.read_bytes())}
    found = []
    for piece in (100, 7):
        monkeypatch.setattr("ktray.api.data.PIECE", piece)
        convert_data(frame, tmp_path / name, split="students", features={"hints": "after"}, repeats="keep")
        found.append(read.get(name.rpartition(".")[2], pyarrow.parquet.read_table)(tmp_path / name))
    assert found[0] == found[1]
    assert name == "out.parquet" or found[1].startswith(codecs.BOM_UTF8)


def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path):
    def pieces():
        yield pyarrow.table({"a": [1]})
        raise KeyboardInterrupt

    (out := tmp_path / "out.parquet").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_pieces(pieces, out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.fixture
def timed():
    """`time` is how long an attempt took."""
    log = attempts_table(coin_flips()).to_pandas().drop(columns=["position", "row"])
    shown, took = pd.to_datetime(1_700_000_000 + 60 * log.index, unit="s"), log.index % 7 + 1
    return log.assign(shown_at=shown, timestamp=shown + pd.to_timedelta(took, "s"), time=took)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_converted_log_gives_a_model_the_same_inputs(timed, tmp_path, name):
    features, out = {"features": {"time": "after"}}, str(tmp_path / name)
    convert_data(timed, out, times="start", **features)
    original = load_dataset(DataSource(path="", times="start", **features), timed)
    converted = load_dataset(DataSource(path=out, **features))
    assert converted.key == original.key and converted.reading["times"] == "start"
    assert not open_log(out, times="answer").attempts.time.before


def test_the_catalogs_start_times_stay_start_times():
    assert open_log(convert_data("simulated-forgetting")).attempts.time.before


def test_the_times_of_answers_never_become_start_times(timed):
    with pytest.raises(UserError, match="Convert the log again"):
        open_log(convert_data(timed), times="start")
    # With one clock, only the user knows what it tells.
    assert open_log(convert_data(timed.drop(columns="shown_at")), times="start").attempts.time.before


def test_what_a_converted_log_says_of_its_times_holds_for_no_other_clock(timed):
    starts = convert_data(timed, times="start").assign(answered_at=timed.timestamp)
    assert not open_log(starts, columns={"time": "answered_at"}).attempts.time.before
    assert open_log(starts, columns={"time": ""}).attempts.time is None
    answers = convert_data(timed).assign(shown_at=timed.shown_at)
    assert open_log(answers, columns={"time": "shown_at"}, times="start").attempts.time.before


def test_only_attempts_tell_what_the_times_are(timed, tmp_path):
    convert_data(timed, out := tmp_path / "out.csv", times="start")
    header, *lines = out.read_text().replace('"start"', "Start").splitlines()
    out.write_text("\n".join([header, *lines[:9], ",,,,,,,", header, *lines[9:]]))
    assert open_log(out).attempts.time.before
    out.write_text("\n".join([header, *lines[:-1], lines[-1].removesuffix("Start")]))
    assert not open_log(out).attempts.time.before


@pytest.mark.parametrize("names", [["time", "time_"], ["time_of"], ["Fold"]])
def test_features_named_like_a_converted_logs_columns_stay_themselves(timed, tmp_path, names):
    values = {"time": timed.time, "time_": timed.index % 5, "time_of": "start", "Fold": timed.index % 3}
    log = timed.drop(columns=["shown_at", "time"]).assign(**{name: values[name] for name in names})
    features = dict.fromkeys(names, "after")
    told = {"features": features, "columns": {"fold": "", "time": "timestamp"}}
    convert_data(log, out := tmp_path / "out.csv", **told)
    original = load_dataset(DataSource.of({"path": ""} | told), log)
    assert load_dataset(DataSource(path=str(out), features=features)).key == original.key
