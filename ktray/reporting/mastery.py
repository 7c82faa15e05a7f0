"""A picture of one student's mastery over time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ktray.errors import UserError
from ktray.reporting.drawing import WIDTH, encode, fitted, styled
from ktray.reporting.plots.figure import INK
from ktray.storage import Storage

KINDS = ("png", "svg", "pdf")
MOST_SKILLS = 40
MOST_COLUMNS = 2000  # more than the picture has pixels
MOST_MARKS = 3000


def save_mastery_picture(
    path: str | Path,
    student: str,
    skill_labels: list[str],
    mastery: np.ndarray,
    attempted: list[list[int]],
    correct: np.ndarray,
) -> None:
    """`mastery` is [steps, skills], at the `shown_steps`. `attempted` lists columns."""
    path = Path(path)
    kind = path.suffix.lower().lstrip(".")
    if kind not in KINDS:
        raise UserError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    shown = shown_skills(attempted, len(skill_labels))
    labels = [skill_labels[skill] for skill in shown]
    title = f"Mastery of student {fitted(student, lines=1)}"
    if len(shown) < len(skill_labels):
        title += f": the {len(shown)} most practised of {len(skill_labels):,} skills"
    with styled(kind, [title, *labels]):
        canvas = Figure((WIDTH, 1.7 + 0.24 * len(shown)))
        axes = canvas.subplots()
        _draw_mastery(axes, mastery[:, shown], labels, len(attempted))
        _draw_answers(axes, shown, attempted, correct)
        axes.set_title(title)
        Storage(path.parent).write(path.name, encode(canvas, kind))


def shown_skills(attempted: Sequence[Sequence[int]], skills: int) -> list[int]:
    """The most practised, in the order the student met them. Others are shown only if all skills fit."""
    practised = [skill for attempt in attempted for skill in attempt]
    order = list(
        dict.fromkeys([*practised, *(range(skills) if skills <= MOST_SKILLS or not practised else ())])
    )
    counts = np.bincount(np.array(practised, int), minlength=skills)
    kept = set(sorted(order, key=lambda skill: -counts[skill])[:MOST_SKILLS])
    return [skill for skill in order if skill in kept]


def shown_steps(attempts: int) -> np.ndarray:
    """How many attempts have been made at each of the picture's columns."""
    return np.linspace(0, attempts, min(attempts + 1, MOST_COLUMNS)).round().astype(int)


def _draw_mastery(axes: Axes, mastery: np.ndarray, labels: Sequence[str], attempts: int) -> None:
    extent = (-0.5, attempts + 0.5, len(labels) - 0.5, -0.5)
    image = axes.imshow(
        mastery.T,
        cmap="RdYlBu",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=extent,
        interpolation="nearest",
    )
    axes.figure.colorbar(image, label="chance of a right answer", fraction=0.03, pad=0.015)
    axes.set_yticks(range(len(labels)), [fitted(label, 48, 1) for label in labels], color=INK)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("attempts made")
    axes.grid(False)


def _draw_answers(
    axes: Axes, shown: Sequence[int], attempted: Sequence[Sequence[int]], correct: np.ndarray
) -> None:
    """Each answer is marked on the mastery that follows it, unless the marks would hide the colours."""
    row = {skill: place for place, skill in enumerate(shown)}
    marks = [(n + 1, row[s], correct[n]) for n, skills in enumerate(attempted) for s in skills if s in row]
    if not 0 < len(marks) <= MOST_MARKS:
        return
    x, y, right = np.array(marks, float).T
    size = float(np.clip(500 / len(attempted), 2.5, 6))
    for answer, face, name in ((1, "white", "right"), (0, INK, "wrong")):
        (dots,) = axes.plot(
            x[right == answer], y[right == answer], "o", label=name, scalex=False, scaley=False
        )
        dots.set(markersize=size, markerfacecolor=face, markeredgecolor=INK, markeredgewidth=size / 8)
    axes.figure.legend(loc="outside lower center", ncols=2, markerscale=6 / size)
