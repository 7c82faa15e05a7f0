"""What a sweep leaves for people to look at: the report, and TensorBoard's overviews."""

from ktray.analysis.findings import Entry, Findings, Group
from ktray.analysis.plots.models import featured, probe_curves
from ktray.analysis.report import MOST_DRAWN, REPORT, Report
from ktray.results import tensorboard
from ktray.results.folder import ResultFolder


def publish(folder: ResultFolder) -> None:
    """A lone run gets no figures, so that `ktray train` needn't wait for them. `ktray report` draws them."""
    findings = Findings.read(folder)
    with_figures = findings.planned > 1
    overviews = []
    for place, group in enumerate(findings.groups):
        pictured = featured(group) if with_figures and place < MOST_DRAWN else []
        overviews += [
            _overview(group, entry, entry in pictured)
            for entry in group.entries
            if len(entry.done) > 1 or entry in pictured
        ]
    tensorboard.write_study(folder, findings.study, findings.records, overviews)
    folder.storage.write(REPORT, Report(findings, with_figures).html().encode())


def _overview(group: Group, entry: Entry, pictured: bool) -> tensorboard.Overview:
    picture = None
    if pictured:
        from ktray.analysis.drawing import draw

        picture = draw(probe_curves(group, [entry]), "png")
    curves = {name: entry.mean_curve(name) for name in tensorboard.CURVES}
    return tensorboard.Overview(entry.configuration, entry.done, curves, picture)
