"""How a public benchmark's files become a data set with its published split."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ktray.data.attempts import Attempts, concatenate
from ktray.data.dataset import Dataset
from ktray.data.download import fetch
from ktray.data.logs import Log, read_log
from ktray.data.source import DataSource, FormatName
from ktray.data.splits import renamed, split_log


@dataclass(frozen=True)
class FilePerFold:
    roles: dict[str, int]  # each file's part in the split

    @property
    def files(self) -> list[str]:
        return list(self.roles)

    def join(self, name: str, logs: list[Log]) -> Dataset:
        parts = [
            log.attempts if log.has_ids else renamed(log.attempts, f"{Path(file).stem.rpartition('_')[2]}-")
            for file, log in zip(self.roles, logs, strict=True)
        ]
        role = np.repeat(list(self.roles.values()), [len(part.students) for part in parts])
        return Dataset.by_student(name, concatenate(parts), role)


@dataclass(frozen=True)
class TrainAndTest:
    """The folds are those of the training file's fold column. Without one, five are drawn."""

    train: str
    test: str

    @property
    def files(self) -> list[str]:
        return [self.train, self.test]

    def join(self, name: str, logs: list[Log]) -> Dataset:
        train, test = logs
        return split_log(name, train, test, DataSource(path=name))


@dataclass(frozen=True)
class Benchmark:
    title: str  # for tables
    about: str
    origin: str  # REPO/COMMIT/FOLDER on GitHub
    format: FormatName
    split: FilePerFold | TrainAndTest
    skills: tuple[str, Callable[[Attempts, Path], Attempts]] | None = None  # a further file, and its reader
    times: Literal["answer", "start"] | None = None  # what its times tell, if it has real ones
    warnings: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        return [*self.split.files, *([self.skills[0]] if self.skills else [])]

    def fetch(self, name: str) -> dict[str, Path]:
        return fetch(name, self.origin, self.files)

    def load(self, name: str) -> Dataset:
        paths = self.fetch(name)
        dataset = self.split.join(name, [self._read(paths[file]) for file in self.split.files])
        attempts = replace(dataset.attempts, row=None)  # No one file holds all the rows.
        if self.times is None:
            attempts = replace(attempts, time=None, order=None)
        if self.skills is not None:
            file, read = self.skills
            attempts = read(attempts, paths[file])
        return replace(dataset, attempts=attempts, warnings=self.warnings)

    def _read(self, path: Path) -> Log:
        return read_log(DataSource(path=str(path), format=self.format, times=self.times))


def labels_from_json(attempts: Attempts, path: Path) -> Attempts:
    labels = {str(skill): label.strip() for label, skill in json.loads(path.read_bytes()).items()}
    return replace(attempts, skill_labels=labels)


def labels_from_tabs(attempts: Attempts, path: Path) -> Attempts:
    rows = csv.reader(path.read_text("utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    return replace(attempts, skill_labels={row[0]: row[1].strip() for row in rows if row[0].isdecimal()})


def skills_from_matrix(attempts: Attempts, path: Path) -> Attempts:
    """Each item's skills by a sparse matrix of items by skills, in place of the log's number for the set."""
    from scipy.sparse import load_npz  # It refuses pickles.

    item, column = load_npz(path).tocsr()[[int(item) for item in attempts.items]].sorted_indices().nonzero()
    columns, skill = np.unique(column, return_inverse=True)
    counts = np.bincount(item, minlength=len(attempts.items))
    table = np.zeros((len(counts), counts.max()), np.int32)  # [items, K]
    table[np.arange(counts.max()) < counts[:, None]] = skill + 1
    skill_sets, of_item = np.unique(table, axis=0, return_inverse=True)
    skill_set = of_item.ravel().astype(np.int32)[attempts.item - 1]
    return replace(attempts, skills=list(map(str, columns)), skill_sets=skill_sets, skill_set=skill_set)
