"""What to run, and the hashes that name it. No torch here."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from ktray.config.checking import SettingError, earlier_values, parse_settings
from ktray.config.own_prior import read_prior
from ktray.config.settings import Probe, RunSettings
from ktray.data.attempts import Attempts
from ktray.data.source import DataSource
from ktray.data.windows import MAX_SEQUENCE_LENGTH
from ktray.errors import UserError
from ktray.models.settings import ModelSettings
from ktray.models.table import DEFAULT_MODEL, settings_class
from ktray.models.user_code import Code, is_reference
from ktray.results.schema import RunRecord, Status

# Part of every run's name. Raise it when the same settings would give every model other numbers.
RESULTS_VERSION = 1
DEFAULT_DATA = DataSource(path="simulated")


class UserModelSettings(ModelSettings):
    results_version = 2  # Earlier runs had no check on their real batches.


@dataclass(frozen=True, eq=False)
class RunConfig:
    """Checked settings, with the content of the user's files that they name."""

    flat: dict[str, Any]  # by dotted name; not a `RunSettings`, since a user's class can't be sent to workers
    model_code: Code | None = None
    prior: Code | Attempts | None = None
    # Where its data and files came from. Only their content names a run.
    source: DataSource = DEFAULT_DATA
    source_where: str = ""  # the place in the search space that names the data
    paths: dict[str, str] = field(
        default_factory=dict
    )  # of the files that `flat` names without their folders
    idle: frozenset[str] = frozenset()  # settings that have no effect on its data, and so don't name it

    @classmethod
    def of(cls, dotted: Mapping[str, Any]) -> Self:
        """Check settings, fill in the defaults, and read the files they name. Raises `SettingError`."""
        name = dotted.get("model.type", DEFAULT_MODEL)
        try:
            code = Code.read(name) if isinstance(name, str) and is_reference(name) else None
        except UserError as error:
            raise SettingError("model.type", str(error)) from error
        flat = parse_settings({**dotted, "model.type": code.reference if code else name}, code).flat()
        if "pretrain.sequences" not in flat:
            return cls(flat, code)
        try:
            flat["pretrain.sequences"], prior = read_prior(flat["pretrain.sequences"])
        except UserError as error:
            raise SettingError("pretrain.sequences", str(error)) from error
        return cls(flat, code, prior)

    def settings(self) -> RunSettings:
        return parse_settings(self.flat, self.model_code)

    def on(self, log: Attempts) -> Self:
        """With a bound that leaves nothing of this log out, a run has the name that it has with none."""
        # A user's code needn't be run for a name. Without its window, the longest there is stands in.
        window = self.flat["sequence_length"]
        if window == "all":
            own = None if self.model_code else settings_class(self.flat["model.type"]).window
            window = own or MAX_SEQUENCE_LENGTH
        probe = Probe(inversions=self.flat["probe.inversions"], effort=self.flat["probe.effort"])
        return self if probe.is_bounded(log, window) else replace(self, idle=frozenset({"probe.effort"}))

    def config_id(self, data_key: str) -> str:
        files = [part.checksum for part in (self.model_code, self.prior) if part is not None]
        if isinstance(self.prior, Attempts) and self.prior.inputs_checksum:
            files.append(self.prior.inputs_checksum)
        # A user's model is named by its source, which needn't be run for that.
        model = UserModelSettings if self.model_code else settings_class(self.flat["model.type"])
        earlier = earlier_values(model).items()
        named = {
            key: value
            for key, value in self.flat.items()
            if (key, value) not in earlier and key not in self.idle
        }
        own_version = [model.results_version] * (model.results_version > 1)
        return _hash([RESULTS_VERSION, data_key, named, files, *own_version])


@dataclass(frozen=True, eq=False)
class RunSpec:
    config: RunConfig
    data: str  # the data set's name
    data_key: str  # `Dataset.key`
    fold: int
    seed: int
    data_layout: str = ""  # `Dataset.layout`

    @cached_property
    def config_id(self) -> str:
        return self.config.config_id(self.data_key)

    @cached_property
    def run_id(self) -> str:
        return _hash([self.config_id, self.fold, self.seed])

    def record(self, status: Status, **fields: Any) -> RunRecord:
        return RunRecord(
            run_id=self.run_id,
            config_id=self.config_id,
            status=status,
            data=self.data,
            data_checksum=self.data_key.partition("+")[0],
            data_layout=self.data_layout,
            fold=self.fold,
            seed=self.seed,
            settings=self.config.flat,
            **fields,
        )


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
