"""Draws the configurations of one grid point with one of Optuna's samplers."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import optuna
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, QMCSampler, RandomSampler, TPESampler
from optuna.trial import Trial, TrialState

from ktray.errors import UserError
from ktray.search.objectives import ObjectiveValues
from ktray.space.plan import Arm, Candidate, Plan
from ktray.space.resolver import Point
from ktray.space.values import Axis, Given, Values

RANDOM_SAMPLES = 5  # results that a model of the scores waits for
POPULATION = 10  # of NSGA-II. With its own 50, a search of the usual size would never breed.
OWN_DRAWS, DRAWS = 3, 200  # for a configuration that is valid and new; the later ones are at random


class Sampler:
    """The same draws and reports, in the same order, give the same configurations."""

    def __init__(self, plan: Plan, arm: Arm) -> None:
        self._plan, self._arm = plan, arm
        self._trials: dict[str, Trial] = {}  # by config_id
        options = plan.space.options
        with _quiet():
            self._own = _optuna_sampler(options.sampler, options.search_seed)
            self._random = RandomSampler(seed=options.search_seed + 1)
            self._study = optuna.create_study(directions=["maximize"] * len(options.objective))

    def draw(self) -> Candidate | None:
        """None once the ranges hold nothing new."""
        with _quiet():
            for attempt in range(DRAWS):
                self._study.sampler = self._own if attempt < OWN_DRAWS else self._random
                trial = self._study.ask()
                candidate = self._candidate(trial)
                if candidate is not None and candidate.config_id not in self._trials:
                    self._trials[candidate.config_id] = trial
                    return candidate
                self._study.tell(trial, state=TrialState.FAIL)
        return None

    def report(self, candidate: Candidate, values: ObjectiveValues | None) -> None:
        with _quiet():
            # TPE ignores a failed trial, but shuns a pruned one that has no value.
            state = TrialState.PRUNED if values is None else TrialState.COMPLETE
            self._study.tell(self._trials[candidate.config_id], values, state)

    def _candidate(self, trial: Trial) -> Candidate | None:
        resolver = self._plan.resolver
        point: Point = list(self._arm.point)
        for axis in self._plan.sampled:
            if resolver.applies(axis, point):
                point.append((axis, _suggest(trial, axis)))
        try:
            config = resolver.config(point)
            if not self._plan.can_train(config):
                return None
            candidate = self._plan.candidate(config)
        except UserError:  # Each value is allowed, but not together with the others.
            return None
        # A key that is drawn only for other models or data says nothing of this configuration.
        scope = resolver.scope_at(point)
        others = _keys(self._plan.sampled) - _keys(axis for axis, _ in point if axis.scope.covers(scope))
        return replace(candidate, label={k: v for k, v in candidate.label.items() if k not in others})


def _keys(axes: Iterable[Axis]) -> set[str]:
    return {key for axis in axes for option in axis.options for key in option}


def _optuna_sampler(name: str, seed: int) -> BaseSampler:
    match name:
        case "random":
            return RandomSampler(seed=seed)
        case "qmc":
            return QMCSampler(seed=seed, scramble=True, warn_independent_sampling=False)
        case "gp":
            return GPSampler(seed=seed, n_startup_trials=RANDOM_SAMPLES)
        case "nsga2":
            return NSGAIISampler(seed=seed, population_size=POPULATION)
    # The liar keeps new draws away from those whose results aren't known yet.
    return TPESampler(
        seed=seed, n_startup_trials=RANDOM_SAMPLES, multivariate=True, group=True, constant_liar=True
    )


def _suggest(trial: Trial, axis: Axis) -> Values:
    name = f"{axis.key} {axis.scope.model}"
    if axis.range is None:
        if all(
            list(option) == [axis.key] and type(option[axis.key].value) in (int, float)
            for option in axis.options
        ):
            # Numbers keep their order, so that a result also says something of its neighbours.
            ordered = sorted(axis.options, key=lambda option: option[axis.key].value)
            return ordered[trial.suggest_int(name, 0, len(ordered) - 1)]
        return axis.options[trial.suggest_categorical(name, list(range(len(axis.options))))]
    low, high, log, whole = axis.range
    if whole:
        return {axis.key: Given(trial.suggest_int(name, int(low), int(high), log=log), axis.where)}
    value = trial.suggest_float(name, low, high, log=log)
    # Three digits make readable run names, unless the range is too narrow for them.
    digits = 3 if high - low > 0.5 * abs(high) else 6
    return {axis.key: Given(min(max(float(f"{value:.{digits}g}"), low), high), axis.where)}


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(before)
