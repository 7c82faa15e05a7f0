"""`report.html`: the answer first, then the evidence. One file, which loads nothing."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import ktray
from ktray.analysis import answer
from ktray.analysis.comparison import Comparer, Comparison, Difference
from ktray.analysis.contrasts import grid_contrasts, leader_contrasts, variant_contrasts
from ktray.analysis.findings import METRICS, Findings, Group, metric_title
from ktray.analysis.formats import cells, difference_text
from ktray.analysis.plots import models, search
from ktray.analysis.plots.figure import Figure
from ktray.analysis.questions import uncompared_variants
from ktray.results.folder import REPORT

MOST_DRAWN = 6  # groups; a sweep over a hundred skills would otherwise draw a thousand figures


@dataclass
class Block:
    """A section's part for one group."""

    group: Group
    figures: Sequence[Figure] = ()
    table: answer.Table | None = None
    table_title: str = ""  # A table with a title starts folded away.


@dataclass
class Section:
    title: str
    introduction: str
    blocks: list[Block] = field(default_factory=list)


class Report:
    def __init__(self, findings: Findings, with_figures: bool = True) -> None:
        self.findings, self.groups, self.with_figures = findings, findings.groups, with_figures
        comparer, scores = Comparer(), [dict(run.scores) for run in findings.records.values()]
        metrics = [name for name in METRICS if any(own[name] is not None for own in scores)]
        variants = [contrast for group in self.groups for contrast in variant_contrasts(group)]
        self.ablations = Comparison(comparer.compare(variants, metrics))
        axes = [contrast for group in self.groups for contrast in grid_contrasts(group)]
        self.axes = Comparison(comparer.compare(axes, metrics))
        leaders = [] if axes else [c for group in self.groups for c in leader_contrasts(group)]
        self.leaders = Comparison(comparer.compare(leaders, metrics))
        self.warnings = findings.warnings + uncompared_variants(findings, variants)
        self.sections = [section for section in self._sections() if section.blocks]

    def figures(self) -> dict[str, Figure]:
        """By file name, without the extension."""
        blocks = [block for section in self.sections for block in section.blocks]
        return {self.file_name(block.group, figure): figure for block in blocks for figure in block.figures}

    def file_name(self, group: Group, figure: Figure) -> str:
        if len(self.groups) == 1:
            return figure.name
        words = re.sub(r"\W+", "_", group.title)[:40]
        return f"{self.groups.index(group) + 1}-{words}-{figure.name}"

    def html(self) -> str:
        pages = Environment(
            loader=PackageLoader("ktray.analysis"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters |= {
            "svg": _inline_svg,
            "metric_title": metric_title,
            "difference": difference_text,
            "breakable": _breakable,
        }
        return pages.get_template(REPORT).render(
            report=self,
            study=self.findings.study,
            answer=answer,
            version=ktray.__version__,
            most_drawn=MOST_DRAWN,
        )

    def mattered(self, group: Group) -> list[answer.Change]:
        return answer.what_mattered([*_about(group, self.ablations), *_about(group, self.axes)])

    def importance(self, group: Group) -> dict[str, list[tuple[str, float]]]:
        """By metric. It stands in for paired differences where the search sampled its settings."""
        if not self.leaders.rows:
            return {}
        metrics = dict.fromkeys([*self.findings.study.objectives, "r2"])
        return {metric: shares for metric in metrics if (shares := answer.importance(group, metric))}

    def _sections(self) -> Iterator[Section]:
        if any(len(group.entries) > 1 for group in self.groups):
            blocks = [Block(group, table=answer.ranking(group)) for group in self.groups]
            yield Section(
                "Ranking",
                "On validation scores alone. ± is one standard deviation over folds and seeds.",
                blocks,
            )
        yield self._verdicts("The next best against the best", self.leaders, "leaders", lambda group: ())
        yield self._verdicts("Ablations", self.ablations, "ablations", lambda group: ())
        yield self._verdicts("Effect of each axis", self.axes, "axes", search.axis_effects)
        yield self._drawn("Cold start", search.cold_start)
        yield self._drawn("AUC against r2", search.auc_against_r2)
        yield self._probes()
        yield self._drawn("Each skill with and without pre-training", models.with_and_without_pretraining)
        yield self._drawn("NDCG of the skills", lambda g: [models.ndcg_distribution(g, models.featured(g))])
        yield self._drawn("r1 and r2 against T", search.against_length)
        yield self._drawn("Learning curves", lambda g: models.learning_curves(g, models.featured(g)))
        yield self._drawn("Calibration", lambda g: models.calibration(g, models.featured(g)))

    def _drawn(self, title: str, plot: Callable[[Group], Iterable[Figure]]) -> Section:
        blocks = [Block(group, self._plotted(group, plot)) for group in self.groups]
        return Section(title, "", [block for block in blocks if block.figures])

    def _plotted(self, group: Group, plot: Callable[[Group], Iterable[Figure]]) -> list[Figure]:
        return (
            list(plot(group))
            if self.with_figures and group.finished and group in self.groups[:MOST_DRAWN]
            else []
        )

    def _verdicts(
        self, title: str, comparison: Comparison, name: str, more: Callable[[Group], Iterable[Figure]]
    ) -> Section:
        section = Section(title, " ".join([comparison.method, *comparison.notes]) if comparison.rows else "")
        for group in self.groups:
            rows = _about(group, comparison)
            figures = self._plotted(group, lambda g: [*search.forest(name, _about(g, comparison)), *more(g)])
            header, *body = cells(rows)
            if rows or figures:
                table = answer.Table(header, body, len(header)) if rows else None
                section.blocks.append(Block(group, figures, table, "Every metric, with its interval"))
        return section

    def _probes(self) -> Section:
        def plot(group: Group) -> list[Figure]:
            return [models.probe_curves(group, models.pretraining_pair(group) or models.featured(group)[:2])]

        introduction = (
            "More right answers should never lower a prediction. r1 is the share of skills where all right "
            "beats all wrong, and r2 scores the order of the whole curve: about 0.8 is chance."
        )
        section = Section("Probe curves", introduction)
        for group in self.groups[:MOST_DRAWN]:
            for entry in group.finished[:1]:
                title = f"The worst skills of {group.full_name(entry)}" * self.with_figures
                section.blocks.append(
                    Block(group, self._plotted(group, plot), answer.worst_skills(entry), title)
                )
        return section


def _about(group: Group, comparison: Comparison) -> list[Difference]:
    return [row for row in comparison.rows if row.data == group.title]


def _breakable(name: str) -> Markup:
    """A setting's name may wrap after its dots and underscores."""
    return Markup("<wbr>").join(re.split(r"(?<=[._])", name))


def _inline_svg(figure: Figure) -> Markup:
    from ktray.analysis.drawing import draw  # A page without figures shouldn't wait for matplotlib.

    document = draw(figure, "svg").decode()
    return Markup(document[document.index("<svg") :])
