"""What a result folder stores. `docs/results.md` describes it for readers."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ktray.results.migrations import migrated

# Raise it, with a step in `migrations`, when a stored file changes its meaning.
FORMAT_VERSION = 2

Status = Literal["done", "pruned", "failed"]
# Ids become paths, and a folder may come from someone else.
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Value = bool | int | float | str | None


class Record(BaseModel):
    # NaN marks an undefined score in memory and is stored as null.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="null")

    @model_validator(mode="before")
    @classmethod
    def _in_todays_format(cls, fields: Any) -> Any:
        return migrated(fields) if isinstance(fields, dict) and "format_version" in fields else fields


class Epoch(Record):
    """One pass over the real data. r1 and r2 are over a few skills here, to keep them cheap."""

    epoch: int
    seconds: float  # training and validation
    train_loss: float | None
    valid_auc: float | None
    valid_acc: float | None
    valid_log_loss: float | None
    r1: float | None
    r2: float | None


class Scores(Record):
    """A run's metrics, with the weights that were best on validation. Only a `done` run sees test data."""

    valid_auc: float | None = None
    valid_acc: float | None = None
    valid_log_loss: float | None = None
    test_auc: float | None = None
    test_acc: float | None = None
    test_rmse: float | None = None
    test_log_loss: float | None = None
    test_majority_rate: float | None = None  # the ACC of always naming the commoner class
    n_test: int | None = None
    r1: float | None = None
    r1_count: int | None = None
    r2: float | None = None
    inversion_rate: float | None = None
    n_skills: int | None = None  # probed: r1 is r1_count / n_skills
    n_inversions: int | None = None  # the attempts that the inversion rate sampled


class RunRecord(Record):
    """`runs/RUN_ID/run.json`. It is written last, so a run that has one is whole."""

    format_version: int = FORMAT_VERSION
    run_id: Id
    config_id: Id
    status: Status
    reason: str | None = None  # why it failed, or why a score is null
    data: str
    data_checksum: str
    data_layout: str = ""  # of the file that its predictions' `row` and its model's `reading` describe
    fold: int
    seed: int
    settings: dict[str, Value]  # by dotted name; those without effect are left out
    versions: dict[str, str] = {}
    device: str | None = None
    precision: str | None = None  # of training; what `auto` became
    parameters: int | None = None  # trainable weights
    hosts: list[str] = []  # one for each worker
    scores: Scores = Scores()
    curve: list[Epoch] = []
    best_epoch: int | None = None
    seconds: float = 0.0
    pretrain_seconds: float = 0.0
    scoring_seconds: float = 0.0  # probes and test scoring


class Configuration(Record):
    """Settings that a study runs on several folds and seeds."""

    config_id: Id
    label: dict[str, Value]  # its value on each of the study's axes that applies to it
    run_ids: list[Id]
    confirm_run_ids: list[Id] = []  # reruns on fresh seeds, for the best few of a search
    variant: str | None = None  # its name under `ablate:`
    baseline: Id | None = None  # the config_id that this variant is compared with


class DataNote(Record):
    name: str
    checksum: str
    warnings: list[str] = []


class Study(Record):
    """`ktray.json`: marks a folder as ktray's, and says which of its runs the tables describe."""

    format_version: int = FORMAT_VERSION
    name: str
    space: dict[str, Any] = {}  # the search space, as it was run
    axes: list[str] = []  # the searched settings, in the file's order
    sampled: bool = False  # some axis is a range
    objectives: list[str] = ["valid_auc"]
    data: list[DataNote] = []
    configurations: list[Configuration] = []

    @cached_property
    def baselines(self) -> set[str]:
        """The config_ids that variants are compared with."""
        return {c.baseline for c in self.configurations if c.baseline is not None}

    @property
    def is_ablation(self) -> bool:
        return bool(self.baselines)

    @property
    def run_ids(self) -> list[str]:
        """Each once, reruns included."""
        return list({run: None for c in self.configurations for run in (*c.run_ids, *c.confirm_run_ids)})
