"""The report's words and tables: the best configuration, the settings that mattered, and the ranking."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from ktray.results.folder import SKILLS, TRACEBACK, run_path
from ktray.results.names import level_text, variant_name
from ktray.results.schema import RunRecord
from ktray.results.scores import LOWER_IS_BETTER
from ktray.search.ensemble import ensemble_scores, members
from ktray.statistics.sheets import Sheet
from ktray.statistics.study_results import Entry, Group, StudyResults, metric_title, split_by

HEADLINE = ("test_auc", "test_acc", "r1", "r2", "inversion_rate")
WORST_SKILLS = 10
FEWEST_SAMPLES, BINS, LEAST_SHARE = 12, 4, 0.1  # for the importance of an axis
MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int  # The rest hold numbers.


@dataclass(frozen=True)
class Tile:
    title: str
    value: str
    remark: str


def tiles(entry: Entry, objectives: Sequence[str]) -> list[Tile]:
    own = [
        Tile(metric_title(metric), _number(mean), _remark(entry, metric))
        for metric in dict.fromkeys([*objectives, *HEADLINE])
        if (mean := entry.mean(metric)) is not None
    ]
    runs = members(entry.folder, entry.configuration, entry.confirmed)
    if len(entry.reported) > 1 and (auc := ensemble_scores(entry.folder, runs).get("ensemble_test_auc")):
        own.append(Tile("ensemble's test AUC", _number(auc), f"predicting with {counted(len(runs), 'run')}"))
    return own


def importance(group: Group, metric: str) -> list[tuple[str, float]]:
    """For a sampled search: the share of the metric's variance that goes with each axis, largest first."""
    entries = [entry for entry in group.searched if entry.mean(metric) is not None]
    shares = []
    for axis in group.axes:
        own = [entry for entry in entries if axis in entry.label]
        share = _explained([entry.label[axis] for entry in own], np.array([e.mean(metric) for e in own]))
        if share >= LEAST_SHARE:
            shares.append((axis, share))
    return sorted(shares, key=lambda item: -item[1])


def ranking(group: Group) -> Table:
    entries = list({entry.configuration.config_id: entry for entry in group.ranking}.values())
    columns = {"rank": [_standing(entry) for entry in entries]}
    if any(entry.configuration.variant is not None for entry in group.entries):
        columns["variant"] = [variant_name(e.configuration, group.study) or MISSING for e in entries]
    for axis in group.axes:
        columns[axis] = [level_text(axis, e.label[axis]) if axis in e.label else MISSING for e in entries]
    text_columns = len(columns)
    columns["runs"] = [str(entry.summary["runs"]) for entry in entries]
    shown = [*group.study.objectives, *HEADLINE]
    if "mastery_threshold" in entries[0].settings:
        shown.insert(shown.index("test_acc") + 1, "test_majority_rate")
    for metric in shown:
        if any(entry.mean(metric) is not None for entry in entries):
            columns[metric_title(metric)] = [_with_spread(entry, metric) for entry in entries]
    columns["seconds"] = [f"{entry.mean('seconds'):.1f}" for entry in entries]
    return Table(list(columns), list(zip(*columns.values(), strict=True)), text_columns)


def worst_skills(entry: Entry) -> Table:
    names = ["label", "n_test", "test_auc", "ndcg", "probe"]
    skills = entry.folder.table(run_path(entry.done[0].run_id, SKILLS), names)
    skills = skills.filter(skills["ndcg"].is_valid())
    ndcg = skills["ndcg"].to_pylist()
    rows = []
    for index in sorted(range(len(ndcg)), key=ndcg.__getitem__)[:WORST_SKILLS]:
        label, answers, auc, score, probe = (skills[name][index].as_py() for name in names)
        rows.append([label, f"{answers:,}", *map(_number, (auc, score, probe[0], probe[-1]))])
    return Table(["skill", "test answers", "test AUC", "NDCG", "after all wrong", "after all right"], rows, 1)


def of_sheet(sheet: Sheet) -> Table:
    header, *body = (
        [Markup("<b>%s</b>") % c.text if c.bold else c.text for c in line] for line in sheet.lines
    )
    return Table(header, body, sheet.alignment.count("l"))


def settings(entry: Entry) -> Table:
    return Table(["setting", "value"], [[name, str(value)] for name, value in entry.settings.items()], 2)


def remarks_on_runs(results: StudyResults) -> dict[str, Table]:
    """By heading: why runs failed, and why other runs lack a score."""
    remarked = [run for run in results.records.values() if run.reason]
    found = {}
    for failed, runs in split_by(remarked, lambda run: run.status == "failed").items():
        alike = sorted(split_by(runs, lambda run: str(run.reason)).items(), key=lambda item: -len(item[1]))
        rows = [[reason, *[_traceback(results, own[0])] * failed, str(len(own))] for reason, own in alike]
        header = ["reason", *["first traceback"] * failed, "runs"]
        found["Failed runs" if failed else "Missing scores"] = Table(header, rows, len(header) - 1)
    return dict(sorted(found.items()))


def progress(results: StudyResults) -> str:
    counts = Counter[str](run.status for run in results.records.values())
    counts["not finished"] = results.planned - len(results.records)
    configurations = len({configuration.config_id for configuration in results.study.configurations})
    states = ", ".join(f"{count:,} {status}" for status, count in counts.most_common() if count)
    return (
        f"{counted(configurations, 'configuration')}, {counted(results.planned, 'run')}: {states or 'none'}"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _traceback(results: StudyResults, run: RunRecord) -> str:
    path = run_path(run.run_id, TRACEBACK)
    return MISSING if results.folder.storage.read(path) is None else path


def _explained(levels: list[Any], scores: np.ndarray) -> float:
    """Adjusted R squared of the means in bins, so that an axis with no effect gets about 0."""
    if len(scores) < FEWEST_SAMPLES or not np.ptp(scores):
        return 0.0
    if len(set(levels)) > BINS and all(isinstance(level, int | float) for level in levels):
        levels = list(np.searchsorted(np.quantile(levels, np.linspace(0, 1, BINS + 1)[1:-1]), levels))
    _, bins, sizes = np.unique(list(map(str, levels)), return_inverse=True, return_counts=True)
    if len(sizes) > len(scores) / 2:
        return 0.0
    within = ((scores - (np.bincount(bins, scores) / sizes)[bins]) ** 2).sum() / (len(scores) - len(sizes))
    return float(1 - within / scores.var(ddof=1))


def _standing(entry: Entry) -> str:
    if entry.rank is None:
        return MISSING if entry.summary["status"] == "done" else entry.summary["status"]
    return f"{entry.rank}\N{NO-BREAK SPACE}confirmed" if entry.summary["confirmed"] else str(entry.rank)


def _remark(entry: Entry, metric: str) -> str:
    spread = entry.summary.get(f"{metric}_std")
    if metric == "test_acc" and (majority := entry.mean("test_majority_rate")) is not None:
        return f"majority {_number(majority)}"
    if metric == "r1" and (skills := entry.mean("n_skills")):
        return f"{round(entry.mean('r1_count') or 0, 1):g} of {counted(round(skills), 'skill')}"
    if spread is not None:
        return f"± {spread:.4f}, {entry.summary['runs']} runs"
    return "lower is better" if metric in LOWER_IS_BETTER else "one run"


def _with_spread(entry: Entry, metric: str) -> str:
    spread = entry.summary.get(f"{metric}_std") if metric == "test_auc" else None
    return _number(entry.mean(metric)) + ("" if spread is None else f" ± {spread:.4f}")


def _number(value: float | None) -> str:
    return MISSING if value is None else f"{value:.4f}"
