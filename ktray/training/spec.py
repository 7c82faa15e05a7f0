"""What to run, and the hashes that name it. No torch here."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from ktray.data.attempts import Attempts
from ktray.errors import UserError, suggest
from ktray.models.table import DEFAULT_MODEL, settings_class
from ktray.models.user_code import Code, is_reference
from ktray.results.schema import RunRecord, Status, Value
from ktray.settings import Settings, nest
from ktray.training.own_prior import read_prior
from ktray.training.settings import RunSettings

# Part of every run's name. Raise it when the same settings would give other numbers.
RESULTS_VERSION = 1


class SettingError(UserError):
    """A bad setting. It keeps the dotted `key`, so that the caller can add the file and the line."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


@dataclass(frozen=True, eq=False)
class Recipe:
    """Checked settings, with the content of the user's files that they name."""

    flat: dict[str, Any]  # by dotted name; not a `RunSettings`, since a user's class can't be sent to workers
    model_code: Code | None = None
    prior: Code | Attempts | None = None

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

    def config_id(self, data_checksum: str) -> str:
        files = [part.checksum for part in (self.model_code, self.prior) if part is not None]
        return _hash([RESULTS_VERSION, data_checksum, self.flat, files])


@dataclass(frozen=True, eq=False)
class RunSpec:
    recipe: Recipe
    data: str  # the data set's name
    data_checksum: str
    fold: int
    seed: int

    @cached_property
    def config_id(self) -> str:
        return self.recipe.config_id(self.data_checksum)

    @cached_property
    def run_id(self) -> str:
        return _hash([self.config_id, self.fold, self.seed])

    def record(self, status: Status, **fields: Any) -> RunRecord:
        return RunRecord(
            run_id=self.run_id,
            config_id=self.config_id,
            status=status,
            data=self.data,
            data_checksum=self.data_checksum,
            fold=self.fold,
            seed=self.seed,
            settings=self.recipe.flat,
            **fields,
        )


def parse_settings(dotted: Mapping[str, Any], code: Code | None = None) -> RunSettings:
    name = dotted.get("model.type", DEFAULT_MODEL)
    try:
        model_class = settings_class(str(name), code)
    except UserError as error:
        raise SettingError("model.type", str(error)) from error
    known = [*(f"model.{key}" for key in setting_names(model_class)), *setting_names(RunSettings)]
    for key in dotted:
        if key not in known:
            problem = f"{name} has no such setting" if key.startswith("model.") else "unknown setting"
            group = [other for other in known if other.split(".")[0] == key.split(".")[0]]
            raise SettingError(key, f"{problem}; {suggest(key, group or known)}")
    # A user's code was checked in float32, and may not be written for anything else.
    defaults = ({"train.precision": "float32"} if code else {}) | model_class.defaults
    nested = nest({**defaults, **dotted, "model.type": name})
    model = checked(model_class, nested.pop("model"), "model.")
    for key, value in model.flat().items():
        if not isinstance(value, Value):  # Each is a column of the tables.
            raise SettingError(f"model.{key}", f"must be a number, text, true, false or null, not {value!r}")
    return checked(RunSettings, nested | {"model": model})


def setting_names(group: type[BaseModel]) -> list[str]:
    """The dotted names of a group's settings, leaving out those that depend on the model."""
    names = []
    for name, field in group.model_fields.items():
        if isinstance(field.default, Settings):
            names += [f"{name}.{inner}" for inner in setting_names(type(field.default))]
        elif name != "model":
            names.append(name)
    return names


def checked(group: type[Any], values: Mapping[str, Any], prefix: str = "") -> Any:
    """`group` filled with `values`, or a `SettingError` for the first bad one."""
    try:
        return group.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        path, level = [], values
        for part in first["loc"]:  # After the key, pydantic names the branch of a union.
            if isinstance(level, Mapping):
                path.append(str(part))
                level = level.get(str(part), None)
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if first["type"] not in ("value_error", "missing"):
            problem += f", not {first['input']!r}"
        raise SettingError((prefix + ".".join(path)).rstrip("."), problem) from None


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
