"""Every setting of a run, with its default. `docs/settings.md` explains them. No torch here."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ktray.data.attempts import Attempts
from ktray.data.ease import Ease, EaseByOthers
from ktray.data.histories import Histories
from ktray.data.simulators import Learners
from ktray.data.summary import DataSummary
from ktray.data.windows import MAX_SEQUENCE_LENGTH, Windowing
from ktray.models.settings import ModelSettings
from ktray.settings import Added, Count, Positive, PositiveInt, Settings, Share, Weight

ProbeLength = Annotated[int, Field(ge=1, le=1000)]

ATTEMPTS_PER_PROBE = 150  # of the log, for each skill that is probed
PROBED_SKILLS = 200, 2000  # the range of that bound
FREE_WINDOW = 200  # attempts; windows up to this long never thin the inversion rate's sample


class Train(Settings):
    max_epochs: Count = 100
    patience: PositiveInt = 3
    min_gain: Weight = 2e-4  # a smaller rise in validation AUC doesn't renew the patience
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: Positive | Literal["auto"] = 3e-3
    beta1: Annotated[Share, Added(0.9)] = 0.9  # AdamW's momentum
    weight_decay: Weight = 0.0
    batch_tokens: PositiveInt | Literal["auto"] = 2048
    fewest_batches: Annotated[PositiveInt, Added(16)] = 16  # in an epoch, so that a small log isn't one step
    batch_size: PositiveInt | None = None  # windows drawn at random, in place of batching by length
    clip: Weight = 0.0  # the largest gradient norm; 0 is off
    average: Weight = 1.0  # the epochs over which weights are averaged; 0 is off
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    warmup_steps: Annotated[Count, Added(0)] = 0
    decay: Annotated[Literal["none", "linear", "cosine", "step", "inverse_sqrt"], Added("none")] = "none"
    decay_epochs: PositiveInt | None = None  # by default `max_epochs`, or 10 for `step`
    # Exactly so many epochs, on the validation attempts too. A decay still spans `max_epochs`.
    final_epochs: Annotated[Count | None, Added(None)] = None

    def tokens_for(self, attempts: int) -> int:
        """In a batch. `auto` grows with the log, which has steps to spare: large batches cost less."""
        tokens = min(max(attempts // 400, 4096), 16_384) if self.batch_tokens == "auto" else self.batch_tokens
        return min(tokens, attempts // self.fewest_batches)

    def unused(self) -> set[str]:
        unused = {"batch_size"} if self.batch_size is None else {"batch_tokens", "fewest_batches"}
        unused |= {"beta1"} if self.optimizer == "sgd" else set()
        unused |= {"final_epochs"} if self.final_epochs is None else {"patience", "min_gain"}
        return unused | {"decay_epochs"} if self.decay in ("none", "inverse_sqrt") else unused


class StudentsPrior(Learners):
    count: Annotated[int, Field(ge=1, le=100_000)] = 500  # new ones in each epoch
    attempts: Annotated[int, Field(ge=2, le=1000)] = 60
    skills: Annotated[int, Field(ge=1, le=1000)] = 12  # that one learner practises


class Pretrain(Settings):
    epochs: Count = 0
    prior: Literal["endpoints", "steps", "students", "custom"] = "endpoints"
    sequences: str | None = None  # for `custom`: a log, or FILE.py:function
    when: Literal["before", "during", "after"] = "before"
    length: ProbeLength = 20
    learning_rate: Positive = 1e-3
    batch_size: PositiveInt | None = None  # by default an eighth of the sequences, from 32 to 256
    anchor: Weight = 0.0  # how firmly real data is held to the pre-trained weights
    anchor_halved: Annotated[PositiveInt | None, Added(None)] = (
        None  # by so many real attempts; null is never
    )
    students: StudentsPrior = StudentsPrior()

    @model_validator(mode="before")
    @classmethod
    def _defaults_by_prior(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("prior") == "students":
            return {"anchor": 1000.0, "learning_rate": 3e-3, "batch_size": 32} | given
        return {"prior": "custom"} | given if given.get("sequences") else given

    @model_validator(mode="after")
    def _custom_needs_sequences(self) -> Self:
        if self.prior == "custom" and not self.sequences:
            raise ValueError("prior 'custom' needs pretrain.sequences: a log, or FILE.py:function")
        return self

    def unused(self) -> set[str]:
        if not self.epochs:
            return set(type(self).model_fields) - {"epochs"}
        own = {"endpoints": "length", "steps": "length", "students": "students", "custom": "sequences"}
        unused = set(own.values()) - {own[self.prior]}
        if self.when == "during":
            unused.add("learning_rate")
        if self.when != "before" or not self.anchor:
            unused.add("anchor_halved")
        return unused if self.when == "before" else unused | {"anchor"}


class Loss(Settings):
    """Weights of extra terms; 0 is off."""

    monotonic: Weight = 0.0
    reconstruction: Weight = 0.0  # this and the next two are DKT+ (Yeung and Yeung 2018)
    waviness_l1: Weight = 0.0
    waviness_l2: Weight = 0.0


class Evaluate(Settings):
    ahead: Annotated[int, Field(ge=1, le=1000), Added(1)] = (
        1  # a prediction does without the latest ahead - 1 attempts
    )


class Probe(Settings):
    length: ProbeLength = 20
    inversions: Count = 1000  # how many test attempts the inversion rate samples
    # Scales the two bounds below, which keep the probes a small part of a run. Null is no bound.
    effort: Annotated[Annotated[float, Field(gt=0, le=10**6)] | None, Added(None)] = 1.0

    def skills_in(self, log: Attempts) -> int:
        """How many are probed."""
        if self.effort is None:
            return len(log.skills)
        fewest, most = PROBED_SKILLS
        bound = min(max(len(log) // ATTEMPTS_PER_PROBE, fewest), most)
        return min(math.ceil(self.effort * bound), len(log.skills))

    def inversions_in(self, log: Attempts, window: int) -> int:
        """Each costs a pass over a window, so long windows get fewer unless the log is large."""
        if self.effort is None or not len(log):
            return self.inversions
        typical = int(log.lengths @ log.lengths.clip(max=window)) / len(log)
        return math.ceil(self.inversions * min(self.effort * max(len(log) / 1000, FREE_WINDOW) / typical, 1))

    def is_bounded(self, log: Attempts, window: int) -> bool:
        return self.skills_in(log) < len(log.skills) or self.inversions_in(log, window) < self.inversions


class ColdStart(Settings):
    learners: Count | None = None  # all that the run may learn from, validation included
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0  # of each learner's history
    skill: str | int | None = None  # keep only the attempts on this skill
    epochs: Count = 15  # when the learners are too few to spare any for validation

    def unused(self) -> set[str]:
        return {"epochs"} if self.learners is None else set()


class RunSettings(Settings):
    """All that decides a run's result, apart from its data, fold and seed."""

    model: ModelSettings
    sequence_length: Annotated[int, Field(ge=1, le=MAX_SEQUENCE_LENGTH)] | Literal["all"] = 200
    overlap: Share = 0.25  # of the windows that are scored, so that none starts from a blank history
    target: Literal["next_answer", "knowledge_state"] = "next_answer"
    mastery_threshold: Annotated[float, Field(gt=0, le=1)] = 0.7
    train: Train = Train()
    pretrain: Pretrain = Pretrain()
    loss: Loss = Loss()
    evaluate: Evaluate = Evaluate()
    probe: Probe = Probe()
    cold_start: ColdStart = ColdStart()

    def unused(self) -> set[str]:
        return {"mastery_threshold"} if self.target == "next_answer" else set()

    def summary_of(self, train: Histories) -> tuple[DataSummary, EaseByOthers | None]:
        """What the model is told of the training attempts, which are in its codes, and their items' ease."""
        counted = self.model.window and Ease.counted(train, self.model.reads_item_ease())
        ease, by_others = counted or (None, None)
        return DataSummary.of(train, self.training_windows.length, ease), by_others

    @property
    def training_windows(self) -> Windowing:
        if self.sequence_length != "all":
            return Windowing(self.sequence_length)
        return Windowing(self.model.window or MAX_SEQUENCE_LENGTH, sums_up=self.model.window is not None)

    @property
    def next_step_windows(self) -> Windowing:
        """Of a model in use."""
        windows = self.training_windows
        return replace(windows, overlap=max(1, int(self.overlap * windows.length)))

    @property
    def scoring_windows(self) -> Windowing:
        return replace(self.next_step_windows, hidden=self.evaluate.ahead - 1)
