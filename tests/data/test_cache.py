import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ktray
from ktray.data import digests, load, prepared
from ktray.data.cache import Cache
from ktray.data.load import load_dataset, load_log
from ktray.data.logs.files.query import is_repeatable
from ktray.data.source import DataSource
from ktray.errors import UserError
from tests.data.helpers import true_log


@pytest.fixture(autouse=True)
def reads(tmp_path, monkeypatch):
    """Every log counts as large. The list gains an entry whenever one is read from its files."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(prepared, "LARGE", 0)
    monkeypatch.chdir(tmp_path)
    reads, read = [], load.read_log
    monkeypatch.setattr(load, "read_log", lambda source, frame: reads.append(source) or read(source, frame))
    true_log().assign(school=lambda log: log.student.str[-1], hints=np.arange(192) % 3).to_csv(
        "log.csv", index=False
    )
    return reads


def loaded(path="log.csv", **options):
    return load_dataset(DataSource.of({"path": path, **options}))


def uncached(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KTRAY_CACHE_GB", "0")
        return loaded(*arguments, **options)


def content(value):
    if is_dataclass(value):
        return type(value), {own.name: content(getattr(value, own.name)) for own in fields(value)}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return [(key, content(own)) for key, own in value.items()]
    return type(value)(map(content, value)) if isinstance(value, list | tuple) else value


def files():
    return [entry.path for entry in Cache().entries()]


def edit_unseen(path, old, new):
    """In place, with the same size and modification time."""
    before, text = Path(path).stat(), Path(path).read_bytes()
    assert old in text and len(old) == len(new)
    with Path(path).open("r+b") as file:
        file.write(new.join(text.rsplit(old, 1)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"split": "time", "test_share": 0.0},
        {"features": {"hints": "after", "school": "before category"}, "groups": ["school"]},
        {"columns": {"fold": "school"}, "test": "test.csv"},
        {"query": "SELECT * FROM log WHERE year(timestamp) > 2000 AND hints > 0"},
    ],
)
def test_a_second_use_gives_the_same_without_reading(reads, options):
    true_log(1).assign(student=lambda log: "t" + log.student).to_csv("test.csv", index=False)
    first, second = loaded(**options), loaded(**options)
    load_log(DataSource.of({"path": "log.csv", **options}))
    assert len(reads) == 1
    assert {"checksum", "layout"} <= vars(second).keys() and "inputs_checksum" in vars(second.attempts)
    plain = uncached(**options)
    for own in (first, second):
        assert content(own) == content(plain)
        assert (own.key, own.layout, own.folds) == (plain.key, plain.layout, plain.folds)
        assert not (own.role.flags.writeable or own.attempts.item.flags.writeable)


def test_every_sample_comes_back_as_it_was_read():
    cases = sorted(Path(__file__).with_name("cases").glob("*/*.csv"))
    kept = 0
    for source in (DataSource(path=str(path)) for path in cases):
        try:
            plain = load.Loader(source)._read()
        except UserError:
            continue
        load_log(source)
        assert content(load_log(source)) == content(plain)
        kept += 1
    assert kept >= 5 and len(files()) == kept


def test_inspecting_and_other_splits_share_one_reading(reads):
    assert ktray.inspect_data("log.csv") == ktray.inspect_data("log.csv")
    assert len({loaded(split_seed=seed, folds=3).checksum for seed in range(3)}) == 3
    assert len(ktray.convert_data("log.csv")) == 192 and len(reads) == 1
    loaded(columns={"item": ""})
    assert len(reads) == 2


@pytest.mark.parametrize("edited", ["parts/2.csv", "skills.csv", "test.csv", "log.zip"])
def test_an_edit_is_seen_whatever_the_size_and_time_say(edited):
    log, test = true_log(), true_log(1).assign(student=lambda log: "t" + log.student)
    Path("parts").mkdir()
    pd.concat([log, test])[["item", "skill"]].drop_duplicates().to_csv("skills.csv", index=False)
    for name, part in {"parts/1.csv": log[:96], "parts/2.csv": log[96:], "test.csv": test}.items():
        part.drop(columns="skill").to_csv(name, index=False)
    with zipfile.ZipFile("log.zip", "w") as packed:
        packed.writestr("a.csv", log.to_csv(index=False))
    if edited == "log.zip":
        before = loaded(path := "log.zip/a.csv", **(options := {}))
        with zipfile.ZipFile("log.zip", "w") as packed:
            packed.writestr("a.csv", log.to_csv(index=False).replace("s7", "s9"))
    else:
        before = loaded(path := "parts/*.csv", **(options := {"join": ["skills.csv"], "test": "test.csv"}))
        edit_unseen(edited, *((b"k1", b"k9") if edited == "skills.csv" else (b"s7", b"s9")))
    assert before.key != loaded(path, **options).key == uncached(path, **options).key


def test_a_folders_files_count_by_name_too():
    Path("log").mkdir()
    for student, own in true_log().groupby("student"):
        own.drop(columns="student").to_csv(f"log/{student}.csv", index=False)
    assert loaded("log").attempts.students[-1] == "s7"
    Path("log/s7.csv").rename("log/s8.csv")
    assert loaded("log").attempts.students[-1] == "s8"
    shutil.copy("log/s8.csv", "log/s9.csv")
    assert loaded("log").attempts.students[-1] == "s9"


def test_every_byte_of_a_long_file_counts(monkeypatch):
    monkeypatch.setattr(digests, "_JOB", 16)
    monkeypatch.setattr(digests, "_STEP", 5)
    contents = [bytes(size) for size in range(50)] + [bytes(n) + b"1" + bytes(47 - n) for n in range(48)]
    seen = set()
    Path("first").write_bytes(b"short")
    for number, own in enumerate(contents):
        Path(str(number)).write_bytes(own)
        seen.add(digests.digest_of_files(["first", str(number)]))
    assert len(seen) == len(contents)


def test_a_log_that_changes_while_it_is_read_is_not_kept(monkeypatch):
    whole, read = Path("log.csv").read_bytes(), load.read_log

    def while_it_is_exported_again(source, frame):
        Path("log.csv").write_bytes(b"".join(whole.splitlines(keepends=True)[:145]))
        log = read(source, frame)
        Path("log.csv").write_bytes(whole)
        return log

    with monkeypatch.context() as patch:
        patch.setattr(load, "read_log", while_it_is_exported_again)
        assert len(loaded().attempts) == 144
    assert not files() and len(loaded().attempts) == 192


def test_other_code_reads_again(reads, monkeypatch):
    loaded()
    monkeypatch.setattr(prepared, "_CODE", "another")
    loaded()
    assert len(reads) == 2


def test_a_query_of_the_clock_or_of_chance_is_run_each_time():
    loaded(query="SELECT * FROM log WHERE timestamp < now()")
    assert not files()
    for query in ("RANDOM() < 1", "t > ago(INTERVAL 1 DAY)", "t < current_timestamp", "1 USING SAMPLE 5"):
        assert not is_repeatable(f"SELECT * FROM log WHERE {query}")


@pytest.mark.parametrize("entry", [0, 1])
@pytest.mark.parametrize("damage", ["cut", "empty", "bit"])
def test_a_damaged_entry_is_made_again(reads, entry, damage):
    key, path = loaded().key, files()[entry]
    whole = path.read_bytes()
    middle = len(whole) * 3 // 4
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    path.write_bytes({"cut": whole[:middle], "empty": b"", "bit": flipped}[damage])
    assert all(own.title for own in Cache().entries())
    assert content(loaded()) == content(uncached()) and loaded().key == key
    assert path.read_bytes() == whole


def test_entries_are_private_and_hold_no_pickle():
    loaded()
    assert {path.stat().st_mode & 0o777 for path in files()} == {0o600}
    assert Cache().folder.stat().st_mode & 0o777 == 0o700
    assert all(json.loads(pd.read_feather(path)["0"][0].tobytes()) for path in files())


def test_a_cache_that_cannot_be_written_is_no_error(monkeypatch):
    resource, plain = pytest.importorskip("resource"), content(uncached())
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))  # as when the disk fills up
    try:
        found = loaded()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert content(found) == plain and not list(Cache().folder.iterdir())
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("log.csv").absolute()))
    assert content(loaded()) == plain


def test_several_may_prepare_one_log_at_once():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: content(loaded()), range(4)))
    assert found == [content(uncached())] * 4 and len(files()) == 2


def test_the_entry_unused_for_longest_makes_room(reads, monkeypatch):
    for name in "abc":
        shutil.copy("log.csv", f"{name}.csv")
    held = load_log(DataSource(path="b.csv"))[0]
    os.utime(files()[0], (1, 1))
    size, abandoned = Cache().entries()[0].size, Cache().folder / "killed.partial"
    abandoned.touch()
    os.utime(abandoned, (1, 1))
    monkeypatch.setenv("KTRAY_CACHE_GB", str(2.9 * size / 1e9))
    for name in "acac":
        load_log(DataSource(path=f"{name}.csv"))
    assert len(reads) == 3 and sorted(own.title[-6] for own in Cache().entries()) == ["a", "c"]
    assert held.attempts.correct.sum() == true_log().correct.sum()
    monkeypatch.setenv("KTRAY_CACHE_GB", str(size / 2e9))
    load_log(DataSource(path="b.csv"))
    assert len(files()) == 2  # What can never fit pushes nothing out.


def test_small_logs_frames_and_pipes_leave_nothing(monkeypatch):
    ktray.inspect_data(true_log())
    out, into = os.pipe()
    os.write(into, Path("log.csv").read_bytes())
    os.close(into)
    assert len(loaded(f"/dev/fd/{out}").attempts) == 192
    os.close(out)
    monkeypatch.setattr(prepared, "LARGE", 2**20)
    loaded()
    assert not Path("cache").exists()


def test_the_command_shows_and_clears_it(ktray_cli, monkeypatch):
    loaded()
    assert f"log of '{Path('log.csv').absolute()}'" in ktray_cli("data", "cache").stdout
    assert ktray_cli("data", "cache", "--clear").returncode == 0 and not files()
    monkeypatch.setenv("KTRAY_CACHE_GB", "lots")
    with pytest.raises(UserError, match="KTRAY_CACHE_GB should be a number of gigabytes"):
        loaded()


@pytest.mark.filterwarnings("error:.*not writable")
def test_a_run_on_mapped_arrays_gives_the_same_numbers(monkeypatch):
    data = {"path": "log.csv", "features": {"hints": "after"}, "groups": ["school"]}
    space = {"data": data, "train": {"max_epochs": 1}}
    mapped = ktray.train(space, out="mapped").runs
    monkeypatch.setenv("KTRAY_CACHE_GB", "0")
    plain = ktray.train(space, out="plain").runs
    assert files() and mapped.status[0] == "done"
    assert mapped[["run_id", "test_auc"]].equals(plain[["run_id", "test_auc"]])
