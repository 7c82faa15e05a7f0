"""Contrasts become differences with intervals and verdicts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ktray.errors import UserError
from ktray.results.schema import RunRecord
from ktray.results.scores import oriented
from ktray.statistics.contrasts import Contrast, run_pairs
from ktray.statistics.influence import read_predictions
from ktray.statistics.intervals import Estimate
from ktray.statistics.pairs import Pair, Scored, paired_estimate
from ktray.statistics.study_results import METRICS, Entry, metric_title, split_by

Verdict = Literal["better", "worse", "no detectable difference", "too few runs"]

ONE_RUN = "One seed on one fold can't show training noise, so there is no verdict. Run three seeds or more."
ONE_SEED_EACH = (
    "One seed: training noise is judged from the folds alone, and can't be told apart from theirs."
)
ONE_STUDENT = "One test student is too few for an interval on the scores of test answers."
STRETCHES = (
    "A few students hold most of the test answers, so the interval is from stretches of their histories, "
    "and is about those students alone."
)
OTHER_SEEDS = "Some runs are paired with a run on another seed."
OTHER_PROBES = "r1 and r2 are left out where probe.length differs, or the skills that were probed."
TWO_RUNS = "Two runs say little about training noise, so intervals are wide. A third seed narrows them a lot."


@dataclass(frozen=True)
class Difference:
    """The variant's mean less the baseline's."""

    variant: str
    baseline: str
    within: str | None  # the model that it is restricted to
    data: str
    metric: str
    difference: float
    low: float | None
    high: float | None
    verdict: Verdict
    detectable: float | None  # the smallest true difference that would get a verdict four times in five
    variant_mean: float
    baseline_mean: float
    pairs: int
    comparisons: int  # that the interval is corrected for
    notes: tuple[str, ...]

    @property
    def change(self) -> str:
        return f"{self.variant} within {self.within}" if self.within else self.variant


@dataclass(frozen=True)
class Comparison:
    rows: Sequence[Difference]
    warnings: Sequence[str] = ()  # about the data, and runs that are missing
    leads: Mapping[str, str] = field(default_factory=dict)  # by data: whether the winner's lead is real

    @property
    def method(self) -> str:
        counts = {
            f"within {model}" if model else "": max(row.comparisons for row in rows)
            for model, rows in split_by(self.rows, lambda row: row.within).items()
        }
        sets = [f"{count} comparisons {where}".strip() for where, count in counts.items() if count > 1]
        corrected = f", corrected on each metric for {', '.join(sets)}" if sets else ""
        return f"Differences are variant minus baseline, on paired runs, with 95% intervals{corrected}."

    @property
    def notes(self) -> list[str]:
        """Each note once, with the data and the variants it is about unless it is about all."""
        notes = dict.fromkeys(note for row in self.rows for note in row.notes)
        return [f"{about}: {note}" if (about := self._about(note)) else note for note in notes]

    def _about(self, note: str) -> str:
        noted = [row for row in self.rows if note in row.notes]
        data = dict.fromkeys(row.data for row in noted)
        variants = dict.fromkeys(row.change for row in noted)
        all_variants = all(row.change in variants for row in self.rows if row.data in data)
        all_data = all(row.data in data for row in self.rows)
        return " on ".join(
            "; ".join(names) for names, every in ((variants, all_variants), (data, all_data)) if not every
        )


class Measured(NamedTuple):
    """A difference before its verdict, which depends on how many others there are."""

    contrast: Contrast
    metric: str
    estimate: Estimate
    means: Sequence[float]  # the variant's and the baseline's
    pairs: int
    notes: tuple[str, ...]


class Comparer:
    """Reads each run's predictions once, however many contrasts it is in."""

    def __init__(self) -> None:
        self._scored: dict[tuple[str, str], Scored] = {}

    def compare(
        self, contrasts: Sequence[Contrast], metrics: Sequence[str] = tuple(METRICS)
    ) -> list[Difference]:
        return judged([found for contrast in contrasts for found in self.measure(contrast, metrics)])

    def measure(self, contrast: Contrast, metrics: Sequence[str]) -> Iterator[Measured]:
        pairs = list(self._pairs(contrast))
        notes = tuple(_notes(contrast, pairs, metrics))
        for metric in metrics:
            if usable := [pair for pair in pairs if pair.has(metric)]:
                guess, means = paired_estimate(usable, metric)
                yield Measured(contrast, metric, guess, means, len(usable), notes)

    def scored(self, entry: Entry, run: RunRecord) -> Scored:
        key = (entry.folder.storage.location, run.run_id)
        if key not in self._scored:
            self._scored[key] = Scored.of(read_predictions(entry.folder, run))
        return self._scored[key]

    def _pairs(self, contrast: Contrast) -> Iterator[Pair]:
        answers = set()
        for match in contrast.matches:
            for runs in run_pairs(match):
                new, old = map(self.scored, match.sides, runs)
                answers |= {new.fingerprint, old.fingerprint}
                if len(answers) > 1:
                    raise UserError(
                        f"{contrast.variant} and {contrast.baseline} did not score the same answers "
                        f"(runs {runs[0].run_id} and {runs[1].run_id}), so they can't be compared"
                    )
                yield Pair(*runs, (new, old))


def judged(found: Sequence[Measured]) -> list[Difference]:
    """A metric's intervals are widened to hold together. Those within one model are a set of their own."""
    tests = Counter[tuple]()
    for own in found:
        tests[own.metric, own.contrast.within] += own.contrast.comparisons * bool(own.estimate.parts)
    return [_difference(own, max(tests[own.metric, own.contrast.within], 1)) for own in found]


def _difference(found: Measured, comparisons: int) -> Difference:
    contrast, guess = found.contrast, found.estimate
    low = high = detectable = None
    verdict: Verdict = "no detectable difference" if guess.repeated else "too few runs"
    if interval := guess.interval(comparisons):
        low, high, detectable = map(float, (*interval, guess.detectable(comparisons)))
        if low > 0 or high < 0:
            verdict = "better" if oriented(found.metric, guess.difference) > 0 else "worse"
    return Difference(
        variant=contrast.variant,
        baseline=contrast.baseline,
        within=contrast.within,
        data=contrast.scored_on,
        metric=found.metric,
        difference=float(guess.difference),
        low=low,
        high=high,
        verdict=verdict,
        detectable=detectable,
        variant_mean=found.means[0],
        baseline_mean=found.means[1],
        pairs=found.pairs,
        comparisons=comparisons,
        notes=found.notes,
    )


def notes_on_test_set(scored: Scored) -> Iterator[str]:
    if len(scored.sizes) == 1:
        yield ONE_STUDENT
    elif scored.in_stretches:
        yield STRETCHES


def _notes(contrast: Contrast, pairs: Sequence[Pair], metrics: Sequence[str]) -> Iterator[str]:
    cells = {(pair.baseline.fold, pair.baseline.seed) for pair in pairs}
    if len(cells) == 1:
        yield ONE_RUN
    elif len(cells) == 2:
        yield TWO_RUNS
    if 1 < len(cells) == len({fold for fold, _ in cells}):
        yield ONE_SEED_EACH
    yield from notes_on_test_set(pairs[0].scored[0])
    if any(pair.changed.seed != pair.baseline.seed for pair in pairs):
        yield OTHER_SEEDS
    if not all(pair.same_probes for pair in pairs):
        yield OTHER_PROBES
    if undefined := [name for name in metrics if any(None in pair.values(name) for pair in pairs)]:
        yield f"Runs with no {' or '.join(map(metric_title, undefined))} are left out of that metric."
    planned = {run_id for match in contrast.matches for run_id in match.planned}
    paired = {run.run_id for pair in pairs for run in (pair.changed, pair.baseline)}
    if lost := len(planned - paired):
        yield (
            f"{lost} of {len(planned)} runs are left out: they or their partners failed, were pruned or "
            "haven't run. The verdict is about those that finished."
        )
