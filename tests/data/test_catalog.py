"""Downloads, from a server on loopback that holds made-up files under a benchmark's names."""

import hashlib
import io
import socket
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy import sparse

from ktray import UserError, convert_data, fetch_data, list_data
from ktray.data import download
from ktray.data.catalog import CATALOG, Benchmark
from ktray.data.load import load_dataset
from ktray.data.source import DataSource

NAME = "simulated5"
FILES = CATALOG[NAME].files
CONTENT = b"2\n1,2\n0,1\n3\n2,2,1\n1,1,0\n"


def blob_id(content):
    found = subprocess.run(["git", "hash-object", "--stdin"], input=content, capture_output=True, check=True)
    return "git:" + found.stdout.decode().strip()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Puts a benchmark's files on the mirror, with their checksums in place of the real ones."""

    def put(name, contents, checksum=lambda content: hashlib.sha256(content).hexdigest()):
        folder, files = tmp_path / "mirror" / CATALOG[name].origin, CATALOG[name].files
        folder.mkdir(parents=True)
        with download.CHECKSUMS.open("a") as checksums:
            for file, content in zip(files, contents, strict=True):
                (folder / file).write_bytes(content)
                print(checksum(content), f"{name}/{file}", file=checksums)
        return folder

    monkeypatch.setattr(download, "CHECKSUMS", tmp_path / "checksums.txt")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("KTRAY_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KTRAY_DATA_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield put
        server.shutdown()


@pytest.fixture(params=[(), (blob_id,)], ids=["sha256", "git"])
def served(serve, request):
    return serve(NAME, [CONTENT] * len(FILES), *request.param)


def gervet_files(seconds):
    """Students 0 to 9 train and 10 and 11 are tested. Each answers items 10, 2 and 0, in that order."""

    def log(students):
        rows = (
            f"{student}\t{item}\t{step * seconds}\t{(student + step) % 2}\t{item + 50}\n"
            for student in students
            for step, item in enumerate((10, 2, 0))
        )
        return ("user_id\titem_id\ttimestamp\tcorrect\tskill_id\n" + "".join(rows)).encode()

    matrix, saved = np.zeros((11, 12)), io.BytesIO()
    matrix[[0, 1, 2, 2, 10], [3, 5, 11, 0, 3]] = 1
    sparse.save_npz(saved, sparse.csr_matrix(matrix))
    return log(range(10)), log([10, 11]), saved.getvalue()


def status():
    return next(entry["status"] for entry in list_data() if entry["name"] == NAME)


def test_first_use_downloads_and_later_use_does_not(served):
    assert status() == "not downloaded"
    dataset = load_dataset(DataSource(path=NAME))
    assert dataset.split(1).test.students == ["test-1", "test-2"]
    for file in FILES:
        (served / file).unlink()
    assert (status(), load_dataset(DataSource(path=NAME)).checksum) == ("downloaded", dataset.checksum)


def test_a_damaged_download_is_not_kept(served):
    (served / FILES[0]).write_bytes(CONTENT[:-3])
    with pytest.raises(UserError, match=f"download of {FILES[0]} is damaged"):
        fetch_data(NAME)
    assert not list(download.cache_folder(NAME).iterdir())


def test_a_damaged_cached_file(served):
    (fetch_data(NAME) / FILES[1]).write_bytes(b"")
    with pytest.raises(UserError, match=f"{FILES[1]} is damaged"):
        load_dataset(DataSource(path=NAME))


def test_a_file_that_the_server_lacks(served):
    (served / FILES[2]).unlink()
    with pytest.raises(UserError, match=rf"HTTP 404.*put {FILES[2]} from"):
        fetch_data(NAME)


def test_with_no_network_it_says_which_files_go_where(served, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("KTRAY_DATA_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UserError, match="no connection") as error:
            fetch_data(NAME)
    assert all(part in str(error.value) for part in [*FILES, str(download.cache_folder(NAME))])


@pytest.mark.parametrize(
    ("name", "seconds", "at_start"),
    [("algebra2005-gervet", 90, False), ("assist2012-gervet", 90, True), ("spanish-gervet", 0, None)],
)
def test_gervets_sets_have_the_matrixs_skills_their_own_test_students_and_drawn_folds(
    serve, name, seconds, at_start
):
    serve(name, gervet_files(seconds), blob_id)
    dataset = load_dataset(DataSource(path=name))
    train, valid, test = dataset.split(1)
    assert (dataset.folds, len(train.students), len(valid.students), test.students) == (5, 8, 2, ["10", "11"])
    skills = [[test.skills[code - 1] for code in row if code] for row in test.skill_sets[test.skill_set]]
    assert (test.skills, skills) == (["0", "3", "11"], [["3"], ["0", "11"], ["3"]] * 2)
    if at_start is None:
        assert test.clock is None
    else:
        assert (test.time.values.tolist(), test.time.before) == ([0, 90, 180] * 2, at_start)
        assert set(convert_data(name).time_of) == {"start" if at_start else "answer"}


def test_pykts_sets_keep_their_fold_column(serve):
    def log(folds):
        rows = (f'{fold},{student},"1,2","0,1"\n' for student, fold in folds.items())
        return ("fold,uid,concepts,responses\n" + "".join(rows)).encode()

    serve("assist2015-pykt", [log({7: 1, 8: 0, 9: 2, 10: 0}), log({3: -1})])
    parts = load_dataset(DataSource(path="assist2015-pykt")).split(1)
    assert [part.students for part in parts] == [["7", "9"], ["8", "10"], ["3"]]


def test_no_two_sets_share_a_title():
    assert len({entry.title for entry in CATALOG.values()}) == len(CATALOG)


def test_every_benchmark_file_has_a_checksum():
    files = {
        f"{n}/{file}" for n, entry in CATALOG.items() if isinstance(entry, Benchmark) for file in entry.files
    }
    assert files == set(download.CHECKSUMS.read_text().split()[1::2])


def test_an_unknown_name_and_a_key_that_does_not_apply():
    with pytest.raises(UserError, match="did you mean 'assist2015'"):
        load_dataset(DataSource(path="asist2015"))
    with pytest.raises(UserError, match=r"data\.folds doesn't apply to assist2015"):
        load_dataset(DataSource(path="assist2015", folds=3))
