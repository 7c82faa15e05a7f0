"""List, fetch, inspect and convert data.

`data` is a catalog name, a file or a pandas data frame. `options` are the keys of a search space's `data:`,
such as `columns={"student": "pupil"}` or `pass_mark=60`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.attempts import Attempts, whole_histories
from ktray.data.audit import Finding, audit
from ktray.data.cache import Cache
from ktray.data.catalog import CATALOG, Benchmark
from ktray.data.dataset import TEST, Dataset
from ktray.data.download import cache_folder
from ktray.data.export import PIECE, check_output, write_pieces
from ktray.data.load import dataset_of, load_dataset, load_log, source_of
from ktray.data.logs import Log
from ktray.data.logs.cells import Column
from ktray.data.logs.formats import TIME_OF, converted_name
from ktray.data.source import SPLIT_KEYS, DataSource
from ktray.data.tables import attempts_table, with_features
from ktray.errors import UserError, suggest

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 5  # attempts


def list_data() -> list[dict[str, str]]:
    """Each data set's `name`, `about` and `status`: simulated, downloaded or not downloaded."""

    def status(name: str) -> str:
        entry = CATALOG[name]
        if not isinstance(entry, Benchmark):
            return "simulated"
        is_there = all((cache_folder(name) / file).exists() for file in entry.files)
        return "downloaded" if is_there else "not downloaded"

    return [{"name": name, "status": status(name), "about": entry.about} for name, entry in CATALOG.items()]


def fetch_data(name: str) -> Path | None:
    """Download what the cache lacks and check every file. Returns their folder; None for simulated data."""
    if name not in CATALOG:
        raise UserError(f"no data set is called {name!r}; {suggest(name, CATALOG)}")
    entry = CATALOG[name]
    if not isinstance(entry, Benchmark):
        return None
    entry.fetch(name)
    return cache_folder(name)


def cached_data(clear: bool = False) -> dict[str, Any]:
    """The `folder` of prepared logs, its `limit` in bytes, and its `entries` before any clearing."""
    cache = Cache()
    entries = [{"title": own.title, "bytes": own.size, "used": own.used} for own in cache.entries()]
    if clear:
        cache.clear()
    return {"folder": cache.folder, "limit": cache.limit, "entries": entries}


def inspect_data(data: Any, **options: Any) -> dict[str, Any]:
    """How the data was read, what it holds, how it would be split, and the audit's findings."""
    source, frame = source_of(data, options)
    dataset: Dataset | None
    if frame is None and source.path in CATALOG:
        dataset = load_dataset(source)
        log = Log(source.path, dataset.attempts, "catalog")
        findings = [*audit(log), *(Finding("catalog", warning, True) for warning in dataset.warnings)]
    else:
        log, findings = load_log(source, frame)
        try:
            dataset = dataset_of(log, [], source)
            findings += [Finding("split", warning, True) for warning in dataset.warnings]
        except UserError as error:  # It stops training, but the log itself is worth seeing.
            dataset = None
            findings.append(Finding("split", f"Training would be refused: {error}", True))
    return _summary(log) | {"split": dataset and _split(dataset), "findings": list(map(asdict, findings))}


def convert_data(data: Any, out: str | Path | None = None, **options: Any) -> "pd.DataFrame | None":
    """The clean log, an attempt a row and in order: written to `out`, or else returned as a data frame."""
    source, frame = source_of(data, options)
    if out is not None:
        check_output(out, filter(None, [source.path, source.test, *source.join]))
    attempts, folds, reading = _clean_log(source, frame)
    known = "answer" if _is_from_catalog(source, frame) else source.times or reading.get("times")
    time_of = attempts.time and ("start" if attempts.time.before else known)

    def pieces() -> Iterator[pa.Table]:
        for some in whole_histories(attempts.lengths, PIECE):
            own = attempts.of_students(np.arange(some.start, some.stop))
            table, rows = attempts_table(own), slice(*attempts.offsets[[some.start, some.stop]])
            if folds is not None:
                table = table.append_column("fold", pa.array(folds.values).take(folds.codes[rows]))
            if time_of:
                table = table.append_column(TIME_OF, pa.repeat(time_of, len(own)))
            extras = {**own.groups, **own.features}
            yield with_features(table, {converted_name(name): extra for name, extra in extras.items()})

    if out is None:
        return pa.concat_tables(pieces()).to_pandas()
    write_pieces(pieces, out)
    return None


def _is_from_catalog(source: DataSource, frame: Any) -> bool:
    return frame is None and source.path in CATALOG


def _clean_log(source: DataSource, frame: Any) -> tuple[Attempts, Column | None, Mapping[str, Any]]:
    """With ktray's split of the catalog's data, and of a log for which any key of the split is given."""
    if _is_from_catalog(source, frame) or source.model_fields_set & {"test", *SPLIT_KEYS}:
        dataset = load_dataset(source, frame)
        names = ["test", "train", *map(str, range(1, dataset.folds + 1))]  # These read back the same.
        return dataset.attempts, Column(names, dataset.role + 1), dataset.reading
    log, _ = load_log(source, frame)
    folds = log.folds if log.folds is not None and len(log.folds.values) > 1 else None
    return log.attempts, folds, log.choices.options


def _summary(log: Log) -> dict[str, Any]:
    attempts, lengths = log.attempts, log.attempts.lengths
    repeats = (attempts.correct[1:] == attempts.correct[:-1]) & (attempts.position[1:] > 0)
    return {
        "format": log.format,
        "columns": log.columns,
        "reasons": log.choices.reasons,
        "first": _first_attempts(attempts),
        "students": len(attempts.students),
        "attempts": len(attempts),
        "skills": len(attempts.skills),
        "items": len(attempts.items),
        "correct": int(attempts.correct.sum()),
        "multi_skill": int((attempts.skill_counts[attempts.skill_set] > 1).sum()),
        "same_as_previous": int(repeats.sum()),
        "history": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "max": int(lengths.max()),
        },
        "dropped": log.counts.dropped,
        **asdict(log.counts),
    }


def _first_attempts(attempts: Attempts) -> list[dict[str, Any]]:
    students = np.flatnonzero(attempts.offsets[:-1] < _SHOWN)
    own = attempts.of_students(
        students, np.minimum(attempts.lengths[students], _SHOWN - attempts.offsets[students])
    )
    table = with_features(attempts_table(own), {**own.groups, **own.features}).drop_columns("position")
    return table.set_column(
        4, "time", pc.replace_substring(table["time"].cast(pa.string()), ".000000", "")
    ).to_pylist()


def _split(dataset: Dataset) -> dict[str, Any]:
    tested, attempts = dataset.role == TEST, dataset.attempts
    return {
        "by": "time" if dataset.by_time else "students",
        "test_students": int(tested[attempts.offsets[1:] - 1].sum()),
        "other_students": int((~tested[attempts.offsets[:-1]]).sum()),
        "test_attempts": int(tested.sum()),
        "other_attempts": int((~tested).sum()),
        "folds": dataset.folds,
    }
