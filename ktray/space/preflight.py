"""What can be known to be wrong with a run before any training starts."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from ktray.config.own_prior import check_held_out
from ktray.config.spec import RunConfig, RunSpec
from ktray.data.attempts import Attempts
from ktray.data.dataset import Dataset
from ktray.data.histories import PART, Histories
from ktray.errors import UserError, suggest
from ktray.evaluation.cold_start import histories_for
from ktray.models.marks import NamesNumbers
from ktray.models.own.trust import trust
from ktray.models.table import settings_class

if TYPE_CHECKING:
    from ktray.space.plan import Plan


class Preflight:
    """Checks runs, doing each distinct piece of work once. Only a user's own model makes it import torch."""

    def __init__(self) -> None:
        self._passed: set[object] = set()

    def check(self, spec: RunSpec, dataset: Dataset) -> None:
        settings, code = spec.config.settings(), spec.config.model_code
        if self._is_new(dataset.checksum, spec.fold, settings.cold_start):
            histories = _training(spec, dataset)
            if dataset.attempts.lengths.max() < 2:
                raise UserError(
                    f"no student in {dataset.name} has a second attempt, so there is nothing to score"
                )
            # A few learners may well get everything right; that is part of a cold start.
            if settings.cold_start.learners is None and len(outcomes := _outcomes(histories)) == 1:
                outcome = "correct" if outcomes == {1} else "wrong"
                raise UserError(f"can't train on {dataset.name}: every training attempt is {outcome}")
        if isinstance(prior := spec.config.prior, Attempts) and self._is_new(
            prior.checksum, dataset.checksum
        ):
            check_held_out(prior, dataset)
        if code is not None and self._is_new(code, repr(settings.model), dataset.key):
            summary, _ = settings.summary_of(_training(spec, dataset).sample(PART).in_own_codes())
            import_module("ktray.models.contract").check_model(settings.model, code, summary)
            trust(code)

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._passed
        self._passed.add(key)
        return is_new


def _training(spec: RunSpec, dataset: Dataset) -> Histories:
    return histories_for(dataset, spec.fold, spec.seed, spec.config.settings().cold_start)[0]


def _outcomes(histories: Histories) -> set[int]:
    """Those that occur. The students' first answers nearly always show both."""

    def among(correct: np.ndarray) -> set[int]:
        return {outcome for outcome in (0, 1) if (correct == outcome).any()}

    first = among(histories.log.correct[histories.log.offsets[histories.students]])
    return first if len(first) == 2 else first.union(*histories.map(lambda part, _: among(part.correct)))


def check_for_gpus(plan: "Plan") -> None:
    """Call this once it is known that runs will get a GPU. A user's model is tried on a pretend one."""
    # An arm's example is only one of the models that it may draw.
    drawn = (config for arm in plan.arms for config in plan.ends_of_ranges(arm.point))
    tried = set()
    for candidate in (*plan.grid, *map(plan.candidate, filter(plan.can_train, drawn))):
        spec = candidate.specs[0]
        if (code := spec.config.model_code) is None:
            continue
        settings, dataset = spec.config.settings(), plan.datasets[spec.data_key]
        if (key := (code, repr(settings.model), dataset.key)) not in tried:
            tried.add(key)
            train = _training(spec, dataset).sample(PART).in_own_codes()
            import_module("ktray.training.gpu_check").check_on_pretend_gpu(settings, code, train)


def lacking_input(config: RunConfig, dataset: Dataset) -> str | None:
    """What the model needs and the data lacks, as a sentence."""
    name, attempts = config.flat["model.type"], dataset.attempts
    settings = settings_class(name, config.model_code)
    needs = settings.needs_inputs
    if "items" in needs and not attempts.items:
        return f"{name} needs items, and {dataset.name} has none"
    if "times" in needs and attempts.time is None:
        unit = "; its numbers give only the order until `data.time_unit` names their unit" * (
            attempts.order is not None
        )
        return f"{name} needs times, and {dataset.name} has none{unit}"
    numbers = [own for own, feature in attempts.features.items() if feature.categories is None]
    for key, field in settings.model_fields.items():
        feature = config.flat.get(f"model.{key}")
        if NamesNumbers in field.metadata and feature is not None and feature not in numbers:
            hint = suggest(feature, numbers) if numbers else "name its column in data.features"
            return f"{name} needs numbers in the feature {feature!r}, and {dataset.name} has none; {hint}"
    return None
