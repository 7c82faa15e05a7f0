"""Another tool's predictions, lined up with the answers that ktray scored."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ktray.data.logs.cells import Cells, clean, shown
from ktray.data.logs.files.opening import open_table
from ktray.data.logs.files.paths import is_pattern, paths_of
from ktray.data.logs.files.titles import CERTAIN, Wanted
from ktray.data.logs.formats import TABLE
from ktray.data.logs.spelling import unescape_formula
from ktray.data.logs.typed import as_text
from ktray.errors import FEW, UserError

PLACE = ["student", "position"]
RUN_COLUMNS = ["fold", "seed", "run"]
NUMBERS = ["probability", "correct", "row", "position"]
COLUMNS = [*NUMBERS, "student", *RUN_COLUMNS]
Source: TypeAlias = str | Path | pd.DataFrame


class Mismatch(UserError):
    """A file is not about these answers."""

    def __init__(self, message: str, covered: float) -> None:
        super().__init__(message)
        self.covered = covered  # the share of them that it fits


class OutsideRun(NamedTuple):
    fold: str
    probability: np.ndarray  # [N] in the order of the answers


class OutsideFile(NamedTuple):
    name: str
    rows: pd.DataFrame

    def runs(self, answers: pd.DataFrame, by_row: bool = False) -> Iterator[OutsideRun]:
        """`answers` are a run's stored predictions. With `by_row`, their positions aren't the log's."""
        has_place = set(PLACE) <= set(self.rows)
        keys = ["row"] if "row" in self.rows and (by_row or not has_place) else PLACE
        if not set(keys) <= set(answers) or (known := pd.Index(_keys(answers, keys, answers))).has_duplicates:
            raise Mismatch(
                f"{self.name}: `row` can't find these runs' attempts; give `student` and `position`", 0
            )
        rows = self._with_keys(keys, answers)
        rows = rows.assign(answer=known.get_indexer(_keys(rows, keys, answers)))
        del known
        found = rows.drop(columns=keys)[rows["answer"] >= 0]
        runs = [name for name in RUN_COLUMNS if name in found]
        varying = [name for name in runs if found[name].nunique() > 1]
        for values, own in found.groupby(runs, dropna=False) if runs and len(found) else [((), found)]:
            run = dict(zip(runs, values, strict=False))
            name = ", ".join([self.name, *(f"{key} {run[key]}" for key in varying)])
            probability = _Lined(name, keys, answers).probability(own)
            yield OutsideRun(str(run.get("fold")), probability)
        if keys == PLACE:
            self._check_ends(rows, answers)
        elif "correct" not in rows:
            self._check_start(rows["row"])

    def _with_keys(self, keys: list[str], answers: pd.DataFrame) -> pd.DataFrame:
        rows = self.rows
        if "fold" in rows and (tested := rows["fold"].astype(str) == "test").any():
            rows = rows[tested]  # It is the column of `data convert`, and doesn't number runs.
        rows = rows.assign(**{keys[-1]: _numbers(rows[keys[-1]])})
        known = answers["student"].cat.categories
        return rows.assign(student=_students(rows["student"], known)) if keys == PLACE else rows

    def _check_start(self, row: pd.Series) -> None:
        """So do a whole log's rows, if they count from 1 or are the file's lines."""
        first = row.min()
        if first < 0 or (first in (1, 2) and row.nunique() == row.max() - first + 1):
            raise Mismatch(
                f"{self.name} counts `row` from {first:g}, not 0. Correct that, or add `correct`", 1
            )

    def _check_ends(self, rows: pd.DataFrame, answers: pd.DataFrame) -> None:
        """Positions that count from 1 cover every scored attempt too, but with the wrong prediction."""
        last = np.append(answers.groupby("student", observed=True)["position"].max(), np.inf)
        late = rows[rows["position"] > last[rows["student"].cat.codes]]
        if len(late):
            raise Mismatch(
                f"{self.name} has attempts past the end of a history, such as {_examples(late, PLACE)}. "
                "Take `position` from `ktray data convert`: it counts from 0",
                1,
            )


class _Lined(NamedTuple):
    """One run's rows beside the answers."""

    name: str
    keys: list[str]
    answers: pd.DataFrame

    def probability(self, rows: pd.DataFrame) -> np.ndarray:
        given = _numbers(rows["probability"]).to_numpy()
        is_given, count = ~np.isnan(given), len(self.answers)
        given, answer = given[is_given], rows["answer"].to_numpy()[is_given]
        lined = np.full(count, np.nan)
        lined[answer] = given
        if len(missing := np.flatnonzero(np.isnan(lined))):
            raise Mismatch(
                f"{self.name} doesn't cover the same attempts: it has no probability for {len(missing):,} of "
                f"the {count:,} that ktray scored, such as {self._examples(missing)}. Predict every "
                "test attempt of the split that `ktray data convert` writes",
                1 - len(missing) / count,
            )
        self._refuse(
            answer[lined[answer] != given], "has several probabilities", "Tell runs apart by a `seed` column"
        )
        self._refuse(answer[(given < 0) | (given > 1)], "has a probability outside 0 to 1", "Give no logits")
        if "correct" in rows:
            differs = (
                _numbers(rows["correct"]).to_numpy()[is_given] != self.answers["correct"].to_numpy()[answer]
            )
            self._refuse(answer[differs], "disagrees with ktray on `correct`", "It is about other attempts")
        return lined.astype(np.float32)

    def _refuse(self, answer: np.ndarray, fault: str, fix: str) -> None:
        if len(answer := np.unique(answer)):
            where = f"{len(answer):,} of {len(self.answers):,} attempts, such as {self._examples(answer)}"
            raise Mismatch(f"{self.name} {fault} for {where}. {fix}", 1 - len(answer) / len(self.answers))

    def _examples(self, answer: np.ndarray) -> str:
        return _examples(self.answers.iloc[answer[:FEW]], self.keys)


def _keys(rows: pd.DataFrame, keys: list[str], answers: pd.DataFrame) -> np.ndarray:
    """One number for each row's `keys`. It is negative, a fraction or NaN if no answer can have them."""
    if keys != PLACE:
        return rows["row"].to_numpy(float)
    position, span = rows["position"].to_numpy(float), answers["position"].to_numpy().max(initial=0) + 1.0
    student = rows["student"].cat.codes.to_numpy(float)
    return np.where((position >= 0) & (position < span), student * span + position, np.nan)


def read_files(name: str, sources: list[Source]) -> list[OutsideFile]:
    """A source is a data frame, a file or a pattern. A file that is named twice counts once."""
    if not sources or not all(isinstance(own, str | Path | pd.DataFrame) for own in sources):
        raise UserError(f"the predictions of {name} should be files or data frames")
    frames = [_checked(name, source) for source in sources if isinstance(source, pd.DataFrame)]
    paths = (path for source in sources if not isinstance(source, pd.DataFrame) for path in _matching(source))
    files = {Path(path).expanduser().resolve(): path for path in paths}
    return frames + [_read(path) for path in files.values()]


def _matching(source: str | Path) -> list[str]:
    """Each of a pattern's files is a run, where those of a folder are parts of one table."""
    return [path for path, _ in paths_of(str(source))] if is_pattern(str(source)) else [str(source)]


def _read(path: str) -> OutsideFile:
    """Any kind of file that a log may be."""

    def score(header: list[str]) -> int:
        return CERTAIN * ("probability" in map(_plain, header))

    table = open_table(path, Wanted(score, lambda _: TABLE))
    used = [place for place, name in enumerate(table.header) if _plain(name) in COLUMNS]
    _checked(path, pd.DataFrame(columns=table.header))
    cells = zip((_plain(table.header[place]) for place in used), table.read(used, None), strict=True)
    return OutsideFile(path, pd.DataFrame({name: _series(name, own) for name, own in cells}, copy=False))


def _series(name: str, cells: Cells) -> pd.Series:
    if name in NUMBERS:
        with suppress(pa.ArrowException):  # `_numbers` takes any other spelling, far more slowly.
            return cells.cast(pa.float64()).to_pandas()
    return (as_text(cells).dictionary_encode() if name == "student" else as_text(cells)).to_pandas()


def _plain(column: object) -> str:
    return str(column).strip().lower()


def _checked(name: str, frame: pd.DataFrame) -> OutsideFile:
    frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame})
    frame = frame.rename(columns=_plain)
    if "probability" not in frame or not ("row" in frame or set(PLACE) <= set(frame)):
        raise UserError(
            f"{name} needs the column `probability`, with `student` and `position` or with `row`; "
            f"it has {shown(', '.join(frame))}"
        )
    used = frame.loc[:, frame.columns.isin(COLUMNS)]
    if used.columns.has_duplicates:
        raise UserError(f"{name} has two columns called `{used.columns[used.columns.duplicated()][0]}`")
    return OutsideFile(name, used)


def _numbers(cells: pd.Series) -> pd.Series:
    """NaN for whatever isn't one."""
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(str).str.strip().str.lower().replace({"true": "1", "false": "0"})
        cells = cells.str.replace(",", ".")  # In a probability, a comma can only be a decimal one.
    return pd.to_numeric(cells, errors="coerce").astype(float)


def _students(cells: pd.Series, known: pd.Index) -> pd.Categorical:
    """Under ktray's ids, even if a round through pandas has made `007` into `7` or `7.0`."""

    def as_number(name: str) -> str:
        digits = name.removesuffix(".0")
        return digits.lstrip("0") if digits.isdecimal() else name

    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    names = [clean(str(cell)) for cell in distinct]
    spellings: dict[str, str | None] = {}
    for student in set(known) - set(names):
        spellings[as_number(student)] = None if as_number(student) in spellings else student
    ids = [spellings.get(as_number(unescape_formula(name))) or name for name in names]
    return pd.Categorical.from_codes(known.get_indexer(ids).astype(np.int32)[codes], known)


def _examples(rows: pd.DataFrame, keys: list[str]) -> str:
    if keys == PLACE:
        return "; ".join(f"student {shown(s)} at position {int(p)}" for s, p in rows[keys][:FEW].to_numpy())
    return "; ".join(f"row {int(row)}" for row in rows["row"][:FEW])
