"""Downloads, from a server on loopback that holds made-up files under a benchmark's names."""

import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ktray import UserError, fetch_data, list_data
from ktray.data import download
from ktray.data.catalog import CATALOG, Benchmark
from ktray.data.load import load_dataset
from ktray.data.source import DataSource

NAME = "simulated5"
FILES = CATALOG[NAME].files
CONTENT = b"2\n1,2\n0,1\n3\n2,2,1\n1,1,0\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    folder = tmp_path / "mirror" / CATALOG[NAME].origin
    folder.mkdir(parents=True)
    for file in FILES:
        (folder / file).write_bytes(CONTENT)
    checksums = tmp_path / "checksums.txt"
    checksums.write_text("".join(f"{hashlib.sha256(CONTENT).hexdigest()}  {NAME}/{file}\n" for file in FILES))
    monkeypatch.setattr(download, "CHECKSUMS", checksums)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("KTRAY_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("KTRAY_DATA_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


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
