import pytest

from ktray.data.load import open_log


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: open_log(save(content), **options)
