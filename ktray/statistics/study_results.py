"""A result folder as analysis sees it: configurations and their runs, grouped by the answers they scored."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from ktray.errors import UserError, suggest
from ktray.results.folder import ResultFolder
from ktray.results.names import label_parts, value_text, variant_name
from ktray.results.schema import Configuration, RunRecord, Study, Value
from ktray.results.scores import BUDGET, scored_answers
from ktray.results.tables import read_records
from ktray.search.ranking import summary_rows

T = TypeVar("T")
K = TypeVar("K")


METRICS = {
    "test_auc": "test AUC",
    "test_acc": "test ACC",
    "test_rmse": "test RMSE",
    "test_log_loss": "test log loss",
    "r1": "r1",
    "r2": "r2",
    "inversion_rate": "inversion rate",
}


def check_metrics(metrics: Iterable[str]) -> None:
    for metric in metrics:
        if metric not in METRICS:
            raise UserError(f"--metric: can't compare {metric!r}; {suggest(metric, METRICS)}")


def metric_title(name: str) -> str:
    if name in METRICS:
        return METRICS[name]
    return name.replace("valid", "validation").replace("auc", "AUC").replace("acc", "ACC").replace("_", " ")


@dataclass(frozen=True, eq=False)
class Entry:
    """A configuration of which at least one run has ended."""

    folder: ResultFolder
    configuration: Configuration
    ended: list[RunRecord]
    summary: Mapping[str, Any]  # its row of summary.parquet

    @cached_property
    def done(self) -> list[RunRecord]:
        return [run for run in self.ended if run.status == "done"]

    @property
    def confirmed(self) -> bool:
        return self.summary["confirmed"]

    @cached_property
    def reported(self) -> list[RunRecord]:
        """The finished runs behind its summary: its reruns, if it was confirmed."""
        run_ids = self.configuration.confirm_run_ids if self.confirmed else self.configuration.run_ids
        return [run for run in self.done if run.run_id in run_ids]

    @property
    def label(self) -> Mapping[str, Value]:
        return self.configuration.label

    @property
    def settings(self) -> Mapping[str, Value]:
        return self.ended[0].settings

    @property
    def rank(self) -> int | None:
        return self.summary["rank"]

    def mean(self, metric: str) -> float | None:
        return self.summary.get(f"{metric}_mean")

    def curve(self, name: str) -> list[list[float]]:
        """[epochs, runs] a learning curve. A run that stopped keeps its last value, so none drops out."""
        runs = [[getattr(epoch, name) for epoch in run.curve] for run in self.done or self.ended]
        runs = [values for values in runs if values and None not in values]
        epochs = max(map(len, runs), default=0)
        return [[values[min(epoch, len(values) - 1)] for values in runs] for epoch in range(epochs)]

    def mean_curve(self, name: str) -> list[float]:
        return [statistics.fmean(values) for values in self.curve(name)]


@dataclass(frozen=True, eq=False)
class Group:
    """Configurations that were scored on the same answers. Nothing is ever compared across groups."""

    entries: list[Entry]  # in the study's order
    study: Study

    @cached_property
    def title(self) -> str:
        run = self.entries[0].ended[0]
        parts = [run.data]
        if "mastery_threshold" in run.settings:
            parts.append(f"knowledge state of {value_text(run.settings['mastery_threshold'])} or more")
        if run.settings.get("cold_start.skill") is not None:
            parts.append(f"skill {run.settings['cold_start.skill']}")
        return ", ".join(parts)

    @cached_property
    def ranking(self) -> list[Entry]:
        """Best first; those with no rank come last."""
        return sorted(self.entries, key=lambda entry: (entry.rank is None, entry.rank or 0))

    @property
    def best(self) -> Entry | None:
        return self.ranking[0] if self.ranking[0].rank else None

    @cached_property
    def finished(self) -> list[Entry]:
        """Those with test scores, best first."""
        return [entry for entry in self.ranking if entry.done]

    @cached_property
    def searched(self) -> list[Entry]:
        """The configurations of the search itself, without the variants."""
        return [entry for entry in self.entries if entry.configuration.variant is None]

    @cached_property
    def grid(self) -> list[Entry]:
        return [entry for entry in self.searched if entry.done]

    @property
    def sampled(self) -> bool:
        """Then configurations that differ in one axis alone met by chance, and both survived pruning."""
        return self.study.sampled

    @cached_property
    def axes(self) -> list[str]:
        """The searched settings that vary here."""
        return varying(self.entries)

    def levels(self, axis: str) -> list[Value]:
        """An axis's values, in the file's order."""
        return list(dict.fromkeys(entry.label[axis] for entry in self.grid if axis in entry.label))

    def names(self, entries: Sequence[Entry]) -> list[str]:
        """Each entry by what sets it apart from the others."""
        axes = varying(entries)
        return [self.name(entry, axes) or self.full_name(entry) for entry in entries]

    def full_name(self, entry: Entry) -> str:
        """If nothing sets it apart: its model, and how little data a cold start gave it."""
        known = {key: entry.settings.get(key) for key in ("model.type", *BUDGET)}
        told = {key: value for key, value in known.items() if value not in (None, BUDGET.get(key))}
        return self.name(entry, self.axes) or ", ".join(label_parts(told))

    def name(self, entry: Entry, axes: Sequence[str]) -> str:
        """An entry by its variant and its values on these axes."""
        variant = variant_name(entry.configuration, self.study)
        label = {axis: value for axis, value in entry.label.items() if axis in axes}
        return ", ".join(filter(None, [variant, *label_parts(label)]))


@dataclass(frozen=True, eq=False)
class StudyResults:
    """Read from the run records, since a sweep that was killed has stale tables or none."""

    folder: ResultFolder
    study: Study
    records: Mapping[str, RunRecord]
    groups: list[Group]

    @classmethod
    def read(cls, folder: ResultFolder) -> Self:
        study = folder.study()
        records = read_records(folder, study)
        summary = {row["config_id"]: row for row in summary_rows(study, records)}
        groups: dict[tuple, list[Entry]] = {}
        for configuration in study.configurations:
            run_ids = (*configuration.run_ids, *configuration.confirm_run_ids)
            ended = [records[run_id] for run_id in run_ids if run_id in records]
            if ended and (row := summary.get(configuration.config_id)):
                key = (ended[0].data_checksum, scored_answers(row))
                groups.setdefault(key, []).append(Entry(folder, configuration, ended, row))
        return cls(folder, study, records, [Group(entries, study) for entries in groups.values()])

    @property
    def location(self) -> str:
        return self.folder.storage.location

    def champion(self, group: Group) -> Entry:
        """The configuration that stands for the folder on these answers."""
        if group.best is None and len(group.finished) > 1:
            raise UserError(
                f"{self.location} has several configurations and none is ranked, so it has no best one "
                "to compare; put both sides in one sweep"
            )
        return group.finished[0]

    def name_of(self, group: Group, entry: Entry) -> str:
        return self.location + (f" ({group.full_name(entry)})" if len(group.entries) > 1 else "")

    @property
    def warnings(self) -> list[str]:
        on_data = [
            f"{data.name}: {warning.removeprefix(f'{data.name}: ')}"
            for data in self.study.data
            for warning in data.warnings
        ]
        return [*self.folder.damage.values(), *on_data]

    @property
    def planned(self) -> int:
        return len(self.study.run_ids)

    @property
    def unfinished(self) -> list[str]:
        """A warning, if some runs have not ended."""
        left = self.planned - len(self.records)
        warning = (
            f"{self.location} is unfinished: {left:,} of its {self.planned:,} runs have not "
            "ended, so these results may change. If it has stopped, the same sweep command finishes it"
        )
        return [warning] if left else []


def folder_warnings(folders: Sequence[StudyResults]) -> list[str]:
    return list(dict.fromkeys(warning for own in folders for warning in (*own.unfinished, *own.warnings)))


def varying(entries: Sequence[Entry]) -> list[str]:
    """The axes on which two of these have different values."""
    values: dict[str, set[Value]] = {}
    for entry in entries:
        for axis, value in entry.label.items():
            values.setdefault(axis, set()).add(value)
    return [axis for axis, seen in values.items() if len(seen) > 1]


def split_by(things: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In the order of first appearance."""
    parts: dict[K, list[T]] = {}
    for thing in things:
        parts.setdefault(key(thing), []).append(thing)
    return parts


def split_by_axes(entries: Iterable[Entry], axes: Sequence[str]) -> dict[tuple, list[Entry]]:
    """By the (axis, value) pairs of those axes that apply to each."""
    return split_by(entries, lambda e: tuple((axis, e.label[axis]) for axis in axes if axis in e.label))
