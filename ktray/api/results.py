"""A result folder's tables, as data frames."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ktray.results.folder import SKILLS, ResultFolder
from ktray.results.tables import EPOCHS, RUNS, SUMMARY

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """The folder as it was when it was opened. `docs/results.md` lists the columns."""

    def __init__(self, folder: ResultFolder) -> None:
        self.location = folder.storage.location
        self.study = folder.study()
        self.tables = {name: folder.table(name) for name in (RUNS, SUMMARY, EPOCHS, SKILLS)}

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each configuration, fold and seed."""
        return self.tables[RUNS].to_pandas()

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each configuration, the best on validation first."""
        return self.tables[SUMMARY].to_pandas()

    @cached_property
    def epochs(self) -> "pd.DataFrame":
        """The learning curves."""
        return self.tables[EPOCHS].to_pandas()

    @cached_property
    def skills(self) -> "pd.DataFrame":
        """Each skill's test AUC and probe results, for each finished run."""
        return self.tables[SKILLS].to_pandas()

    def __repr__(self) -> str:
        configurations, runs = len(self.tables[SUMMARY]), len(self.tables[RUNS])
        return f"<Results at {self.location}: {configurations} configurations, {runs} runs>"


def open_results(location: str | Path) -> Results:
    """Open what `sweep` or `train` wrote, on a local disk, S3 or GCS."""
    return Results(ResultFolder.at(location))
