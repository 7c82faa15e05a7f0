"""A point of a search space becomes checked settings and a data source."""

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ktray.config.checking import SettingError, checked, parse_settings, setting_names
from ktray.config.settings import RunSettings
from ktray.config.spec import DEFAULT_DATA, RunConfig
from ktray.data.source import DataSource
from ktray.data.summary import MISSING
from ktray.errors import UserError, suggest
from ktray.models.table import DEFAULT_MODEL, settings_class
from ktray.models.user_code import Code, is_reference
from ktray.settings import nest
from ktray.space.space import COMMAND_LINE, Space, Variant
from ktray.space.values import Axis, Given, Scope, Values, is_under, located, misplaced

FILE_KEYS = ("model.type", "pretrain.sequences")

Point = list[tuple[Axis, Values]]  # the option taken on each axis


class ConfigResolver:
    """Reads each of the user's files once, so that editing one can't change a sweep that is under way."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._code: dict[str, Code | None] = {}
        self._with_prior: dict[str, RunConfig] = {}
        self._own_keys: dict[str, list[str]] = {}
        for model in space.models:
            self._learn(model)
        self._check_keys()
        self._learn(Given(DEFAULT_MODEL, space.source))

    def scope_at(self, point: Point, changes: Values | None = None) -> Scope:
        values = ChainMap(changes or {}, *(option for _, option in reversed(point)), self.space.fixed)
        model, data = (values[key].value if key in values else None for key in ("model.type", "data.path"))
        return Scope(model or DEFAULT_MODEL, data or DEFAULT_DATA.path)

    def applies(self, axis: Axis, point: Point) -> bool:
        scope, keys = self.scope_at(point), (key for option in axis.options for key in option)
        return axis.scope.covers(scope) and any(self._has(scope, key) for key in keys)

    def config(self, point: Point, variant: Variant | None = None) -> RunConfig:
        values = self._values(point, variant)
        try:
            return self._checked(values)
        except SettingError as error:
            raise located(error, values, self.space.source) from error

    def _values(self, point: Point, variant: Variant | None) -> Values:
        changes = variant.changes if variant else {}
        scope, values = self.scope_at(point, changes), dict(self.space.fixed)
        # A value for a model on a data set comes before one for the data set, and that before the model's.
        scoped = sorted(self.space.scoped, key=lambda axis: (bool(axis.scope.data), bool(axis.scope.model)))
        taken = [(axis, axis.options[0]) for axis in scoped] + point
        for axis, option in taken:
            values |= option if axis.scope.covers(scope) else {}
        for key, given in changes.items():
            if given.value is not None or self._takes_null(scope, key):
                values[key] = given
            else:  # back to the default
                values = {old: value for old, value in values.items() if not is_under(old, key)}
        return {key: given for key, given in values.items() if self._has(scope, key)}

    def _takes_null(self, scope: Scope, key: str) -> bool:
        group, _, name = key.rpartition(".")
        owner: Any = RunSettings.model_fields[group].annotation if group in RunSettings.model_fields else None
        if group == "model":
            owner = settings_class(model := str(scope.model), self._code[model])
        field = getattr(owner, "model_fields", {}).get(name)
        return field is not None and type(None) in get_args(field.annotation)

    def _checked(self, values: Values) -> RunConfig:
        dotted = {key: given.value for key, given in values.items() if not is_under(key, "data")}
        data = {key: given.value for key, given in values.items() if is_under(key, "data")}
        source = checked(DataSource, nest({"data.path": DEFAULT_DATA.path} | data)["data"], "data.")
        _check_gap_flags(source)
        config = self._with_files(dotted)
        paths = {key: dotted[key] for key in FILE_KEYS if key in dotted and key in config.flat}
        where = values.get("data.path", Given(None, self.space.source)).where
        return replace(config, source=source, source_where=where, paths=paths)

    def _with_files(self, dotted: dict[str, Any]) -> RunConfig:
        code = self._code[dotted.get("model.type", DEFAULT_MODEL)]
        flat = parse_settings(dotted | ({"model.type": code.reference} if code else {}), code).flat()
        if (sequences := flat.get("pretrain.sequences")) is None:
            return RunConfig(flat, code)
        if sequences not in self._with_prior:
            self._with_prior[sequences] = RunConfig.of(dotted)
        read = self._with_prior[sequences]
        return RunConfig(flat | {"pretrain.sequences": read.flat["pretrain.sequences"]}, code, read.prior)

    def _has(self, scope: Scope, key: str) -> bool:
        return not is_under(key, "model") or key in self._own_keys[str(scope.model)]

    def _learn(self, model: Given) -> None:
        name = model.value
        if not isinstance(name, str):
            several = "; to try several, list them under `search:`" * isinstance(name, list)
            raise UserError(f"{model.where}: model.type: should be a model's name, not {name!r}{several}")
        if name in self._own_keys:
            return
        try:
            code = Code.read(name) if is_reference(name) else None
            own = setting_names(settings_class(name, code))
        except UserError as error:
            raise UserError(f"{model.where}: model.type: {error}") from error
        self._code[name] = code
        self._own_keys[name] = [f"model.{key}" for key in own]

    def _check_keys(self) -> None:
        """A key that no model has is a mistake, even on a point that is never reached."""
        space = self.space
        for axis in space.scoped + space.axes:
            model, data = axis.scope
            for name, key, known in (
                (model, "model.type", self._own_keys),
                (data, "data", space.data or [DEFAULT_DATA.path]),
            ):
                if name is not None and name not in known:
                    raise UserError(f"{axis.where}: {axis.key}: {name} is not among the values of {key}")
            self._check_known(axis.options, [model] if model else list(self._own_keys))
        everything = [space.fixed, *(variant.changes for variant in space.variants)]
        self._check_known(everything, list(self._own_keys))
        if (pinned := space.fixed.get("model.type")) and pinned.where == COMMAND_LINE:
            typed = {key: given for key, given in space.fixed.items() if given.where == COMMAND_LINE}
            self._check_known([typed], [pinned.value])

    def _check_known(self, groups: Iterable[Values], models: list[str]) -> None:
        own = list(dict.fromkeys(key for model in models for key in self._own_keys[model]))
        known = [*own, *setting_names(RunSettings), *(f"data.{key}" for key in setting_names(DataSource))]
        for key, given in (item for values in groups for item in values.items()):
            clears_group = given.value is None and any(is_under(other, key) for other in known)
            if key in known or clears_group or is_under(key, "data.features"):
                continue
            names = " or ".join(Path(model).name for model in models)
            problem = f"not a setting of {names}" if key.startswith("model.") else "unknown setting"
            group = [other for other in known if other.split(".")[0] == key.split(".")[0]]
            mistake = misplaced(key, known) or f"{key}: {problem}; {suggest(key, group or known)}"
            raise UserError(f"{given.where}: {mistake}")


def _check_gap_flags(source: DataSource) -> None:
    for name, kind in source.features.items():
        if name + MISSING in source.features and not kind.endswith("category"):
            raise SettingError(
                f"data.features.{name}{MISSING}",
                f"that is the name of the flag that ktray adds for the gaps of {name}; "
                "rename the column, or leave it out",
            )
