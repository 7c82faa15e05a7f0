"""Figures about a few trained configurations: probes, learning curves and calibration."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ktray import metrics
from ktray.data.logs.cells import to_numpy
from ktray.reporting.plots.figure import FAINT, GREY, Figure, Panel, Scale, Series, banded
from ktray.reporting.plots.key import Key, model_of, names
from ktray.results.folder import SKILLS, run_path
from ktray.statistics.influence import read_predictions
from ktray.statistics.study_results import Entry, Group, metric_title, split_by

LEADERS = 4
MOST_FEATURED = 9
MOST_MODELS = 3  # that get figures of their own
WORST_SKILLS = 5
CROWD = 80  # skills drawn behind the named ones
SMALL_MULTIPLES = 12
CALIBRATION_BINS = 10
RIGHT_ANSWERS = Scale("right answers k", whole=True)
PREDICTION = Scale("predicted chance", limits=(-0.02, 1.02))


@dataclass(frozen=True)
class Probes:
    """Of one trained model: a mean over runs would smooth the inversions away."""

    labels: list[str]
    ndcg: np.ndarray
    curves: np.ndarray  # [skills, T + 1]

    @classmethod
    def of(cls, entry: Entry) -> "Probes":
        table = entry.folder.table(run_path(entry.done[0].run_id, SKILLS), ["label", "ndcg", "probe"])
        table = table.filter(table["ndcg"].is_valid())
        curves = to_numpy(table["probe"].combine_chunks().flatten()).reshape(len(table), -1)
        labels = [f"skill {label}" if label.isdecimal() else label for label in table["label"].to_pylist()]
        return cls(labels, to_numpy(table["ndcg"]), curves)

    def worst(self, count: int) -> np.ndarray:
        return np.argsort(self.ndcg, kind="stable")[:count]


def by_model(group: Group) -> list[list[Entry]]:
    """Each model's finished configurations, best first. A variant goes with its baseline."""
    searched = [entry for entry in group.finished if entry.configuration.variant is None]
    return list(split_by(searched or group.finished, model_of).values())


def featured(group: Group) -> list[Entry]:
    """Each model's best with its kin, as many as a figure can hold. With no kin, the next best."""
    families = [_family(group, own[0]) for own in by_model(group)]
    if len(families) == 1 and len(families[0]) == 1:
        return by_model(group)[0][:LEADERS]
    if len(families) > 1 and sum(map(len, families)) > MOST_FEATURED:
        return [own[0] for own in by_model(group)][:MOST_FEATURED]
    return [entry for family in families for entry in family][:MOST_FEATURED]


def pretraining_pair(entries: Sequence[Entry]) -> list[Entry]:
    """The first pre-trained configuration that has a twin without pre-training: the twin first."""
    plain = {_apart_from_pretraining(e): e for e in entries if not e.settings.get("pretrain.epochs")}
    for entry in entries:
        if entry.settings.get("pretrain.epochs") and (twin := plain.get(_apart_from_pretraining(entry))):
            return [twin, entry]
    return []


def each_model(group: Group, plot: Callable[[Group, list[Entry]], Iterable[Figure]]) -> Iterator[Figure]:
    """`plot` is given a model's configurations, best first. Later models' files are numbered."""
    models = list(split_by(group.finished, model_of).values())
    for number, entries in enumerate(models[:MOST_MODELS], 1):
        for figure in plot(group, entries):
            yield replace(figure, name=figure.name + f"-{number}" * (number > 1))


def leading_probe_curves(group: Group, entries: Sequence[Entry]) -> list[Figure]:
    shown = [entry for entry in featured(group) if entry in entries] or entries
    return [probe_curves(group, pretraining_pair(entries) or shown[:2])]


def probe_curves(group: Group, entries: Sequence[Entry]) -> Figure:
    panels = []
    for entry, name, color in _keyed(group, entries):
        probes = Probes.of(entry)
        k = np.arange(probes.curves.shape[1])
        series = [Series("crowd", k, probes.curves[:: -(-len(probes.curves) // CROWD)], FAINT)]
        for skill in probes.worst(WORST_SKILLS):
            label = f"{probes.labels[skill]} (NDCG {probes.ndcg[skill]:.2f})"
            series.append(Series("line", k, probes.curves[skill], color, label))
        panels.append(Panel(series, RIGHT_ANSWERS, PREDICTION, name))
    caption = (
        "The prediction after T attempts on one skill, the last k of them right, should rise with k. "
        f"The worst skills of one run are named; up to {CROWD} others are in grey."
    )
    return Figure("probe-curves", caption, panels, height=3.0, share_y=True, legend="each")


def with_and_without_pretraining(group: Group, entries: Sequence[Entry]) -> Iterator[Figure]:
    if not (pair := pretraining_pair(entries)):
        return
    probes, styles = [Probes.of(entry) for entry in pair], [(c, n) for _, n, c in _keyed(group, pair)]
    gains = [own.curves[:, -1] - own.curves[:, 0] for own in probes]
    order, k = np.argsort(gains[0], kind="stable"), np.arange(probes[0].curves.shape[1])
    panels = [
        Panel(
            [Series("line", k, own.curves[skill], *styles[n]) for n, own in enumerate(probes)],
            RIGHT_ANSWERS,
            PREDICTION,
            probes[0].labels[skill],
        )
        for skill in order[:SMALL_MULTIPLES]
    ]
    caption = (
        f"The {len(panels)} skills whose prediction gains least from right answers without pre-training."
    )
    yield Figure("pretraining-skills", caption, panels, height=1.6, share_y=True)

    places = np.unique(np.linspace(0, len(order) - 1, 600).astype(int))
    series = [Series("guide", [1, len(order)], [0, 0], GREY)]
    series += [Series("points", places + 1, own[order[places]], *styles[n]) for n, own in enumerate(gains)]
    x, y = (
        Scale("skills, sorted by their gain without pre-training", whole=True),
        Scale("gain"),
    )
    caption = "What T right answers gain over T wrong ones. Below zero, the prediction is inverted."
    yield Figure("pretraining-gains", caption, [Panel(series, x, y)])


def ndcg_distribution(group: Group, entries: Sequence[Entry]) -> Figure:
    tables = ([e.folder.table(run_path(r.run_id, SKILLS), ["ndcg"]) for r in e.done] for e in entries)
    scores = [np.concatenate([to_numpy(table[0].drop_null()) for table in own]) for own in tables]
    edges = np.linspace(min(0.6, *(own.min() for own in scores)), 1, 21)
    panels = []
    for own, (entry, name, color) in zip(scores, _keyed(group, entries), strict=True):
        shares = np.histogram(own.clip(max=1), edges)[0] / len(own)
        flat = float(metrics.ndcg(np.zeros((1, int(entry.settings.get("probe.length") or 20) + 1)))[0])
        series = [Series("steps", edges, shares, color), Series("upright", [flat], [], GREY)]
        panels.append(Panel(series, Scale("NDCG"), Scale("share of skills"), name))
    caption = (
        "The NDCG of each skill's probe curve, over all runs; r2 is the mean. A curve that only rises "
        "scores 1, and a flat one lies on the dashed line."
    )
    return Figure("ndcg", caption, panels, height=2.2, share_y=True)


def learning_curves(group: Group, entries: Sequence[Entry]) -> Iterator[Figure]:
    panels = []
    for metric in ("valid_auc", "train_loss", "r2"):
        series = [
            banded("line" if len(curve) > 1 else "trend", np.arange(1, len(curve) + 1), curve, color, name)
            for entry, name, color in _keyed(group, entries)
            if (curve := entry.curve(metric))
        ]
        if any(len(line.x) > 1 for line in series):
            panels.append(Panel(series, Scale("epoch", whole=True), Scale(metric_title(metric))))
    if panels:
        caption = (
            "Means over folds and seeds, within one standard deviation. A run that stopped early keeps its "
            "last value. Here r2 is of a few skills only."
        )
        yield Figure("learning-curves", caption, panels)


def calibration(group: Group, entries: Sequence[Entry]) -> Iterator[Figure]:
    series = []
    for entry, name, color in _keyed(group, entries):
        predictions = read_predictions(entry.folder, entry.done[0])
        if len(predictions.target):
            predicted, observed = reliability(predictions.probability, predictions.target)
            series.append(Series("trend", predicted, observed, color, name))
    if series:
        series.insert(0, Series("guide", [0, 1], [0, 1], GREY))
        x, y = Scale("predicted", limits=(0, 1)), Scale("observed", limits=(0, 1))
        caption = (
            "One run's test answers, in tenths by their prediction. On the diagonal, predictions come true."
        )
        yield Figure("calibration", caption, [Panel(series, x, y)], height=3.3)


def reliability(probability: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean prediction and the mean outcome in bins of about equal size. Equal predictions share a bin."""
    edges = np.quantile(probability, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1])
    sizes = np.bincount(bins := np.searchsorted(edges, probability))
    predicted, observed = (
        np.bincount(bins, own)[sizes > 0] / sizes[sizes > 0] for own in (probability, target)
    )
    return predicted, observed


def _keyed(group: Group, entries: Sequence[Entry]) -> Iterator[tuple[Entry, str, str]]:
    """Each with its name and colour."""
    return zip(entries, names(group, entries), map(Key(group).color, entries), strict=True)


def _family(group: Group, best: Entry) -> list[Entry]:
    """With its variants, or else its other amounts of pre-training."""
    variants = [
        e for e in group.entries if e.done and e.configuration.baseline == best.configuration.config_id
    ]
    kin = [entry for entry in group.grid if _apart_from_pretraining(entry) == _apart_from_pretraining(best)]
    return kin if not variants and 1 < len(kin) <= MOST_FEATURED else [best, *variants]


def _apart_from_pretraining(entry: Entry) -> frozenset:
    return frozenset(
        (name, value) for name, value in entry.settings.items() if not name.startswith("pretrain.")
    )
