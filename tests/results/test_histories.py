import pandas as pd

from ktray.data.load import load_dataset
from ktray.data.source import DataSource
from ktray.results import predictions
from ktray.results.predictions import histories_path, write_histories
from ktray.storage import Storage
from tests.data.helpers import true_log


def test_histories_are_written_again_only_if_they_would_differ(tmp_path, monkeypatch):
    def written(school):
        source = DataSource(path="log", groups=["school"], test_share=0.5)
        dataset = load_dataset(source, true_log().assign(school=school))
        write_histories(Storage(tmp_path), dataset)
        return tmp_path / histories_path(dataset.checksum)

    file = written("north")
    inode, whole, table = file.stat().st_ino, file.read_bytes(), pd.read_parquet(file)
    assert written("north").stat().st_ino == inode
    assert set(pd.read_parquet(written("south"))["group:school"]) == {"south"}
    file.write_bytes(whole[:40] + bytes(20) + whole[60:])
    assert written("north").read_bytes() == whole
    file.unlink()
    monkeypatch.setattr(predictions, "_PIECE", 30)
    assert len(table) == 96 and pd.read_parquet(written("north")).equals(table)
