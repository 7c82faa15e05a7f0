"""A `DataSource` becomes a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ktray.data.audit import Finding, checked
from ktray.data.catalog import CATALOG, Benchmark
from ktray.data.dataset import Dataset
from ktray.data.logs import Log, read_log
from ktray.data.logs.files.paths import is_pattern
from ktray.data.logs.later import Earlier, read_later_log, reading_of
from ktray.data.prepared import Prepared
from ktray.data.source import SPLIT_KEYS, DataSource
from ktray.data.splits import split_log
from ktray.errors import UserError, suggest

FRAME_NAME = "data frame"


def load_dataset(source: DataSource, frame: Any = None) -> Dataset:
    """A pandas data frame stands in for the file, and `source.path` is then only its name."""
    if frame is None and source.path in CATALOG:
        return _from_catalog(source)
    return Loader(source, frame).dataset()


def load_log(source: DataSource, frame: Any = None) -> tuple[Log, list[Finding]]:
    """All the attempts, with no regard to a split, and the audit's findings on a user's."""
    if frame is None and source.path in CATALOG:
        return Log(source.path, _from_catalog(source).attempts, "catalog"), []
    return Loader(source, frame).log


class Loader:
    """A user's log. A large one comes from the cache, or goes into it."""

    def __init__(self, source: DataSource, frame: Any = None) -> None:
        _check_exists(source, frame)
        self._source, self._frame, self._prepared = source, frame, Prepared(source, frame is not None)

    @cached_property
    def log(self) -> tuple[Log, list[Finding]]:
        return self._prepared.log(self._read)

    def dataset(self) -> Dataset:
        return self._prepared.dataset(
            lambda: dataset_of(*self.log, self._source), lambda: self.log[0].attempts
        )

    def _read(self) -> tuple[Log, list[Finding]]:
        log = read_log(self._source, self._frame)
        return log, checked(log, self._source)


def open_log(data: Any, **options: Any) -> Log:
    """`data` is a catalog name, a file or a data frame, and `options` are fields of `DataSource`."""
    return load_log(*source_of(data, options))[0]


def open_log_like(
    data: Any,
    reading: dict[str, Any],
    options: dict[str, Any],
    item_skills: Mapping[str, Sequence[str]] | None = None,
    skills: Sequence[str] = (),
) -> Log:
    """Read as a model's training log was, with `options` on top. The skills are the model's."""
    source, frame = source_of(data, options)
    if frame is None and source.path in CATALOG:
        return load_log(source)[0]
    _check_exists(source, frame)
    return read_later_log(source, frame, Earlier.of(reading, item_skills or {}, skills))


def _check_exists(source: DataSource, frame: Any) -> None:
    name = source.path
    if frame is None and Path(name).name == name and not os.path.lexists(name) and not is_pattern(name):
        raise UserError(f"no file or data set is called {name!r}; {suggest(name, CATALOG)}")


def source_of(data: Any, options: dict[str, Any]) -> tuple[DataSource, Any]:
    """The source, and the data frame if `data` is one."""
    options = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in options.items()}
    if isinstance(data, str | os.PathLike):
        return DataSource.of({**options, "path": os.fspath(data)}), None
    return DataSource.of({**options, "path": FRAME_NAME}), data


def dataset_of(log: Log, findings: list[Finding], source: DataSource) -> Dataset:
    """A user's log, split, with the serious findings on it and on its test file as warnings."""
    name = Path(source.path).name
    warnings = [f"{name}: {finding.message}" for finding in findings if finding.serious]
    reading, test = reading_of(log, source), None
    if source.test is not None:
        told = source.model_dump(include={"join", "groups", "split"}) | {"columns": {"fold": ""}}
        own = DataSource.of(told | {"path": source.test, "times": reading.get("times")})
        earlier = Earlier.of(reading, dict.fromkeys(log.attempts.items, ()), log.attempts.skills)
        test = read_later_log(own, None, earlier)
        warnings += [f"{Path(test.name).name}: {own.message}" for own in checked(test, source) if own.serious]
    if log.format == "ktray" and log.fold_conflict:  # `convert` wrote a split by time.
        source = source.model_copy(update={"split": "time"})
    dataset = split_log(name, log, test, source)
    return replace(dataset, warnings=(*warnings, *dataset.warnings), reading=reading)


def _from_catalog(source: DataSource) -> Dataset:
    name, entry = source.path, CATALOG[source.path]
    if isinstance(entry, Benchmark) and not source.test_share:
        return _from_catalog(source.with_test()).without_test()
    allowed = {"path"} if isinstance(entry, Benchmark) else {"path", *SPLIT_KEYS}
    if keys := list(source.model_dump(exclude_defaults=True, exclude=allowed)):
        raise UserError(
            f"data.{keys[0]} doesn't apply to {name}, which comes ready from the catalog. Remove it"
        )
    if isinstance(entry, Benchmark):
        return entry.load(name)
    return split_log(name, Log(name, entry.generate(), "catalog"), None, source)
