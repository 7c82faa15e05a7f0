"""A search space with its data loaded and its runs checked. It can be pickled, and reads no more files."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from ktray.config.checking import SettingError
from ktray.config.spec import RunConfig, RunSpec
from ktray.data.catalog import CATALOG
from ktray.data.dataset import Dataset
from ktray.data.load import load_dataset
from ktray.data.source import DataSource
from ktray.errors import UserError, suggest
from ktray.models.table import MODELS
from ktray.results.schema import Configuration, DataNote, Study, Value
from ktray.results.scores import budget, scored_answers
from ktray.space.preflight import Preflight, lacking_input
from ktray.space.resolver import ConfigResolver, Point
from ktray.space.space import DATA_OPTION, Space, check_size
from ktray.space.values import Axis

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False)
class Candidate:
    """A configuration with its runs."""

    config: RunConfig
    label: dict[str, Value]
    specs: list[RunSpec]
    variant: str | None = None
    baseline: str | None = None
    reruns: tuple[RunSpec, ...] = ()  # to confirm it

    @property
    def config_id(self) -> str:
        return self.specs[0].config_id

    @property
    def scored(self) -> tuple:
        """Only candidates that agree on this can be compared."""
        flat = self.config.flat
        return scored_answers(flat | {"data": self.specs[0].data}), budget(flat), flat["evaluate.ahead"]

    def configuration(self) -> Configuration:
        return Configuration(
            config_id=self.config_id,
            label=self.label,
            run_ids=[spec.run_id for spec in self.specs],
            confirm_run_ids=[spec.run_id for spec in self.reruns],
            variant=self.variant,
            baseline=self.baseline,
        )


@dataclass(frozen=True)
class Arm:
    """A grid point around which the sampled axes are drawn."""

    point: Point
    example: Candidate


class Plan:
    def __init__(self, space: Space, frame: "pd.DataFrame | None" = None) -> None:
        """`frame` stands in for the space's data file."""
        self.space, self.resolver = space, ConfigResolver(space)
        self.sampled = sorted((axis for axis in space.axes if axis.sampled), key=_model_first)
        self.from_frame = frame is not None
        self.name = self._name()
        self.datasets: dict[str, Dataset] = {}  # by key
        self.grid: list[Candidate] = []
        self.arms: list[Arm] = []
        self._keys: dict[str, str] = {}  # by source
        self._searched = space.searched
        self._skipped: dict[tuple[str, str], str] = {}  # why, by data checksum and model
        # Every setting is checked before any data is read, which may take long.
        points, variants = list(self._points()), (None, *space.variants)
        arms = [(point, self.ends_of_ranges(point)) for point in points if self.sampled]
        # Beside ranges, variants are tried on the file's own values: a search's winner would start ahead.
        on_grid = points if space.variants or not self.sampled else []
        grid = [[self.resolver.config(point, variant) for variant in variants] for point in on_grid]
        every_config = list(itertools.chain(*grid, *(configs for _, configs in arms)))
        for config in every_config:
            self._load(config, frame)
        self._name_datasets()
        _check_names(space, self.datasets.values())
        arms = [(point, kept) for point, configs in arms if (kept := list(filter(self.can_train, configs)))]
        grid = [row for row in grid if self.can_train(row[0])]
        every_config = list(filter(self.can_train, every_config))
        if self._skipped and (
            len({dataset.checksum for dataset in self.datasets.values()}) == 1 or not (arms or grid)
        ):
            raise UserError(f"{space.source}: {'. '.join(self._skipped.values())}")
        self._preflight(every_config)
        self._add_arms(arms)
        self._add_grid(grid)
        self._check_pretraining(every_config)

    def _name(self) -> str:
        """Of the default result folder. Other data gets another folder."""
        given = self.space.fixed.get("data.path")
        own_data = given is not None and given.where == DATA_OPTION and not self.from_frame
        return f"{self.space.name}-{PurePath(given.value).stem}" if given and own_data else self.space.name

    def candidate(
        self, config: RunConfig, variant: str | None = None, baseline: Candidate | None = None
    ) -> Candidate:
        dataset, flat = (
            self.dataset_of(config),
            config.flat | _data_labels(config.source, self.dataset_of(config)),
        )
        axes = baseline.label if baseline else self._searched
        label = {key: flat[key] for key in axes if key in flat}
        folds = self.space.options.folds or range(1, dataset.folds + 1)
        config = config.on(dataset.attempts)
        specs = [
            RunSpec(config, dataset.name, dataset.key, fold, seed, dataset.layout)
            for fold, seed in itertools.product(folds, self.space.options.seeds)
        ]
        return Candidate(config, label, specs, variant, baseline.config_id if baseline else None)

    def reruns(self, candidate: Candidate) -> tuple[RunSpec, ...]:
        """On all folds, and as many seeds that the search never used."""
        seeds = self.space.options.seeds
        fresh = range(max(seeds) + 1, max(seeds) + 1 + len(seeds))
        folds = range(1, self.dataset_of(candidate.config).folds + 1)
        return tuple(replace(candidate.specs[0], fold=fold, seed=seed) for fold in folds for seed in fresh)

    def can_train(self, config: RunConfig) -> bool:
        """Whether the data has what the model needs."""
        dataset = self.dataset_of(config)
        if lack := lacking_input(config, dataset):
            self._skipped[dataset.checksum, config.flat["model.type"]] = lack
        return not lack

    def warnings(self, dataset: Dataset) -> list[str]:
        skipped = (f"Skipped: {why}" for (data, _), why in self._skipped.items() if data == dataset.checksum)
        return [*dataset.warnings, *skipped]

    def dataset_of(self, config: RunConfig) -> Dataset:
        return self.datasets[self._keys[config.source.model_dump_json()]]

    def study(self, candidates: list[Candidate]) -> Study:
        return Study(
            name=self.name,
            space=self.space.content,
            axes=self._searched,
            sampled=self.space.is_sampled,
            objectives=list(self.space.options.objective),
            data=[
                DataNote(name=d.name, checksum=d.checksum, warnings=self.warnings(d))
                for d in {dataset.checksum: dataset for dataset in self.datasets.values()}.values()
            ],
            configurations=[candidate.configuration() for candidate in candidates],
        )

    def _points(self) -> Iterator[Point]:
        axes = [axis for axis in self.space.axes if not axis.sampled]
        for options in itertools.product(*(axis.options for axis in axes)):
            yield list(zip(axes, options, strict=True))

    def ends_of_ranges(self, point: Point) -> list[RunConfig]:
        configs, errors = [], []
        for corner in self._corners(point):
            try:
                configs.append(self.resolver.config(point + corner))
            except UserError as error:
                # Values that only clash with each other are no mistake; such a sample is drawn again.
                if isinstance(cause := error.__cause__, SettingError) and any(
                    cause.key in o for _, o in corner
                ):
                    raise
                errors.append(error)
        if not configs:
            raise errors[0]
        return configs

    def _corners(self, point: Point) -> Iterator[Point]:
        draws_model = not _model_first(self.sampled[0])
        lead, *others = [
            axis for axis in self.sampled if draws_model or self.resolver.applies(axis, point)
        ] or self.sampled[:1]
        for option in lead.options:
            first = [(lead, option), *((axis, axis.options[0]) for axis in others)]
            yield first
            yield from ([*first, (axis, other)] for axis in others for other in axis.options[1:])

    def _load(self, config: RunConfig, frame: "pd.DataFrame | None") -> None:
        if (key := config.source.model_dump_json()) in self._keys:
            return
        try:
            dataset = load_dataset(config.source, frame)
        except UserError as error:
            if config.source_where == DATA_OPTION:  # The error names the data already.
                raise
            raise UserError(f"{config.source_where}: {error}") from error
        self._keys[key] = self.datasets.setdefault(dataset.key, dataset).key

    def _name_datasets(self) -> None:
        """Tables rank within a name, so two splits of one log, or two logs of one name, must not share it."""
        first_names = {dataset.checksum: dataset.name for dataset in reversed(self.datasets.values())}
        checksums = list(dict.fromkeys(dataset.checksum for dataset in self.datasets.values()))
        for key, dataset in self.datasets.items():
            name = first_names[dataset.checksum]
            namesakes = [checksum for checksum in checksums if first_names[checksum] == name]
            name += f"#{namesakes.index(dataset.checksum) + 1}" * (len(namesakes) > 1)
            self.datasets[key] = dataset if name == dataset.name else replace(dataset, name=name)

    def _preflight(self, configs: list[RunConfig]) -> None:
        preflight, options = Preflight(), self.space.options
        folds = (len(options.folds or range(self.dataset_of(config).folds)) for config in configs)
        if not self.sampled:
            check_size(self.space, sum(folds) * len(options.seeds))
        for config in configs:
            for spec in self.candidate(config).specs[:: len(options.seeds)]:
                try:
                    preflight.check(spec, self.dataset_of(config))
                except UserError as error:
                    raise UserError(f"{self.space.source}: {error}") from error

    def _check_pretraining(self, configs: list[RunConfig]) -> None:
        """Whoever describes a prior expects it to be used, unless they set the epochs to 0 themselves."""
        given = {key: value for key, value in self.space.mentioned.items() if key.startswith("pretrain.")}
        if given and "pretrain.epochs" not in given and not any(s.flat["pretrain.epochs"] for s in configs):
            key = next(iter(given))
            raise UserError(
                f"{given[key].where}: {key}: nothing would be pre-trained; add pretrain.epochs, such as 10"
            )

    def _add_arms(self, configs: list[tuple[Point, list[RunConfig]]]) -> None:
        arms: dict[tuple[str, ...], Arm] = {}
        for point, corners in configs:
            candidates = [self.candidate(config) for config in corners]
            arms.setdefault(tuple(c.config_id for c in candidates), Arm(point, candidates[0]))
        self.arms = list(arms.values())

    def _add_grid(self, configs: list[list[RunConfig]]) -> None:
        own: dict[str, Candidate] = {}
        varied: dict[tuple[str, str], Candidate] = {}
        for config, *changed in configs:
            baseline = self.candidate(config)
            baseline = own.setdefault(baseline.config_id, baseline)
            for variant, other in zip(self.space.variants, changed, strict=True):
                if not self.can_train(other):
                    continue
                candidate = self.candidate(other, variant.name, baseline)
                if candidate.config_id != baseline.config_id:
                    varied.setdefault((variant.name, baseline.config_id), candidate)
        effective = {name for name, _ in varied}
        for variant in self.space.variants:
            if variant.name not in effective:
                changes = json.dumps({key: given.value for key, given in variant.changes.items()})
                raise UserError(
                    f"{variant.where}: ablate: {variant.name} changes nothing: {changes} "
                    "is what the file already runs, or has no effect there"
                )
        self.grid = [*own.values(), *varied.values()]


def _check_names(space: Space, datasets: Iterable[Dataset]) -> None:
    """A name that `--set` has displaced, or that a list no longer holds, is no mistake."""
    given = (PurePath(path).name for path in (*space.data, *(model.value for model in space.models)))
    known = list(dict.fromkeys([*(dataset.name for dataset in datasets), *given, *MODELS, *CATALOG]))
    for name in space.options.names:
        if name not in known:
            hint = suggest(name, known)
            raise UserError(f"{space.source}: names: no model or data set is called {name!r}; {hint}")


def _data_labels(source: DataSource, dataset: Dataset) -> dict[str, Value]:
    features = ", ".join(f"{name} {kind}" for name, kind in source.features.items()) or "none"
    time = dataset.attempts.time
    return {
        "data": dataset.name,
        "data.features": features,
        "data.times": "start" if time and time.before else "answer",
        "data.time_unit": source.time_unit,
    }


def _model_first(axis: Axis) -> bool:
    """Which other axes apply depends on the model, so it is drawn first."""
    return not any("model.type" in option for option in axis.options)
