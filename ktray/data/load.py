"""A `DataSource` becomes a `Dataset`."""

from ktray.data.catalog import CATALOG, Benchmark
from ktray.data.dataset import Dataset, assign_roles
from ktray.data.source import DataSource
from ktray.errors import UserError, suggest


def load_dataset(source: DataSource) -> Dataset:
    entry = CATALOG.get(source.path)
    if entry is None:
        raise UserError(f"no file or data set is called {source.path!r}; {suggest(source.path, CATALOG)}")
    if isinstance(entry, Benchmark):
        return entry.load(source.path)
    attempts = entry.generate()
    role = assign_roles(attempts.students, source.test_share, source.folds, source.split_seed)
    return Dataset(source.path, attempts, role)
