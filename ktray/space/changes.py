"""One run of a plan, with settings that someone else's search has chosen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ktray.config.spec import RunSpec
from ktray.data.dataset import Dataset
from ktray.errors import UserError
from ktray.models.table import MODELS
from ktray.space.document import Document, plain
from ktray.space.plan import Plan
from ktray.space.preflight import Preflight, lacking_input
from ktray.space.resolver import ConfigResolver
from ktray.space.space import Variant
from ktray.space.values import Given, Reader, is_under

WHERE = "config"


class ChangeableRun(ConfigResolver):
    """It can be pickled, and holds the data and the files that the plan's first run names."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.space)
        self._spec = plan.grid[0].specs[0]
        self._point = [(axis, axis.options[0]) for axis in plan.space.axes]
        self.dataset: Dataset = plan.dataset_of(self.config(self._point))

    def changed(self, config: Mapping[str, Any]) -> RunSpec:
        """`config` holds settings, dotted or nested, and may hold `fold` and `seed`."""
        changes = Reader(Document({}, WHERE)).values("", plain(config), ())
        fold, seed = (
            changes.pop(key).value if key in changes else getattr(self._spec, key) for key in ("fold", "seed")
        )
        if type(fold) is not int or not 1 <= fold <= self.dataset.folds:
            raise UserError(f"{WHERE}: fold: should be from 1 to {self.dataset.folds}, not {fold!r}")
        if type(seed) is not int or seed < 0:
            raise UserError(f"{WHERE}: seed: should be a whole number from 0, not {seed!r}")
        if any(is_under(key, "data") for key in changes):
            raise UserError(f"{WHERE}: the data is read once, so give it to `trainable` itself")
        models = [str(self.scope_at(self._point).model)]
        if "model.type" in changes:  # Then a key of another model is no mistake.
            for model in (changes["model.type"], *(Given(name, WHERE) for name in MODELS)):
                self._learn(model)
            models = list(self._own_keys)
        self._check_known([changes], models)
        own = self.config(self._point, Variant(WHERE, WHERE, changes)).on(self.dataset.attempts)
        spec = replace(self._spec, config=own, fold=fold, seed=seed)
        if lack := lacking_input(spec.config, self.dataset):
            raise UserError(f"{WHERE}: {lack}")
        Preflight().check(spec, self.dataset)
        return spec
