"""The one training loop, stepped an epoch at a time."""

import copy
import math
import time
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from ktray import metrics
from ktray.data.dataset import Dataset
from ktray.data.windows import Windowing, group_at_random, group_by_length
from ktray.models.embeddings import Difficulty
from ktray.models.table import build_model
from ktray.results.schema import Epoch
from ktray.training.cold_start import split_for
from ktray.training.inference import predict
from ktray.training.losses import Material, batch_loss
from ktray.training.optimizer import Optimizer, move_towards
from ktray.training.priors import prior_attempts
from ktray.training.probes import probe_curves
from ktray.training.spec import RunSpec
from ktray.training.targets import score, targets
from ktray.training.team import Team

FEWEST_BATCHES = 16  # in an epoch, so that a small log isn't a single step
MAX_PRIOR_LENGTH = 1000
WATCHED_SKILLS = 8  # probed after each epoch

Step = tuple[Material, np.ndarray]


class Diverged(Exception):
    pass


class Progress(BaseModel):
    """With the trainer's tensors, all that is needed to go on. Each epoch seeds its own random numbers."""

    curve: list[Epoch] = []
    pretrained: int = 0  # epochs
    steps: int = 0  # on real data
    best_epoch: int = 0
    best_merit: float | None = None
    last_gain: int = 0  # the epoch that last beat the one before it here by `train.min_gain`
    last_gain_merit: float | None = None
    seconds: float = 0.0
    pretrain_seconds: float = 0.0


class Trainer:
    """Holds three sets of weights: those being trained, their running average, and its best so far."""

    def __init__(self, spec: RunSpec, dataset: Dataset, team: Team) -> None:
        self.spec, self.team, self.settings = spec, team, spec.recipe.settings()
        self.progress = Progress()
        split = split_for(dataset, spec.fold, spec.seed, self.settings.cold_start)
        self.skills, self.items = split.train.used()
        self.train, self.valid, self.test = (part.recoded(self.skills, self.items) for part in split)
        self._material = Material(self.train, Windowing(self.settings.sequence_length), self.settings)
        self._validated = self.valid.position > 0
        self._valid_targets = targets(self.valid, self.settings)[self._validated]

        self._seed_epoch("start", 0, rank=0)
        self.model = build_model(
            self.settings.model, len(self.skills), len(self.items), spec.recipe.model_code
        )
        self._averaged, self.best = (copy.deepcopy(self.model).to(team.device).eval() for _ in range(2))
        self.model.to(team.device)
        self._weights: list[Tensor] = [weight for weight in self.model.parameters() if weight.requires_grad]
        self._optimizer = Optimizer(self._weights, self.settings.train)
        self._anchors = [weight.detach().clone() for weight in self._weights if self._anchor_strength]
        self._live, self._average, self._best = (
            list(model.state_dict().values()) for model in (self.model, self._averaged, self.best)
        )

    @property
    def tensors(self) -> list[Tensor]:
        """Everything that changes, in a fixed order."""
        return [*self._live, *self._average, *self._best, *self._optimizer.state, *self._anchors]

    @property
    def epochs(self) -> int:
        return len(self.progress.curve)

    @property
    def next_phase(self) -> Literal["pretrain", "train"] | None:
        pretrain = self.settings.pretrain
        prior_left = pretrain.when != "during" and self.progress.pretrained < pretrain.epochs
        if prior_left and (pretrain.when == "before" or self._has_stopped):
            return "pretrain"
        return None if self._has_stopped else "train"

    def step(self) -> None:
        """Run the next epoch, of whichever phase."""
        if self.next_phase == "pretrain":
            self._pretrain_epoch()
        else:
            self._train_epoch()

    def validate(self, model: torch.nn.Module) -> dict[str, float]:
        probability = predict(model, self.valid, self.settings.scoring_windows, self.team)  # type: ignore[arg-type]
        return score(self._valid_targets, probability[self._validated], self.settings)

    @property
    def _has_stopped(self) -> bool:
        train, cold_start = self.settings.train, self.settings.cold_start
        if not len(self.train) or (self.epochs and not self._weights):
            return True
        if not len(self._valid_targets):
            return self.epochs >= min(train.max_epochs, cold_start.epochs)
        return self.epochs >= train.max_epochs or self.epochs - self.progress.last_gain >= train.patience

    @property
    def _anchor_strength(self) -> float:
        return 0.0 if "anchor" in self.settings.pretrain.unused() else self.settings.pretrain.anchor

    def _pretrain_epoch(self) -> None:
        started, progress = time.perf_counter(), self.progress
        if not progress.pretrained:
            move_towards(self._live, self._best)
            self._optimizer.reset()
        steps = self._prior_steps(rng := self._seed_epoch("pretrain", progress.pretrained))
        # A falling rate within the last epoch leaves less of the last batches' noise in the weights.
        last = progress.pretrained + 1 == self.settings.pretrain.epochs
        rates = self.settings.pretrain.learning_rate * np.linspace(1, 1 - last, len(steps), endpoint=False)
        self._finite([self._update(*step, float(rate), rng) for step, rate in zip(steps, rates, strict=True)])
        progress.pretrained += 1
        move_towards(self._best, self._live)
        progress.pretrain_seconds += time.perf_counter() - started

    def _train_epoch(self) -> None:
        started, progress, train = time.perf_counter(), self.progress, self.settings.train
        if not self.epochs:
            move_towards(self._anchors, self._weights[: len(self._anchors)])
            self._optimizer.reset()
            with torch.no_grad():
                self.model.warm_start(self.train)
        steps = self._real_steps(rng := self._seed_epoch("train", self.epochs))
        span = max(1.0, train.average * len(steps))
        if self.settings.pretrain.when == "during" and self.epochs < self.settings.pretrain.epochs:
            steps += self._prior_steps(rng)
            steps = [steps[n] for n in rng.permutation(len(steps))]
        # Adam's steps don't shrink with the evidence, so full ones would shake an anchored model loose.
        rate = train.learning_rate * math.sqrt(
            len(self.train) / (len(self.train) + 30 * self._anchor_strength)
        )
        losses = []
        for material, rows in steps:
            loss = self._update(material, rows, rate, rng)
            losses += [loss] if material is self._material else []
            progress.steps += 1
            # Early on, the average spans only the latest quarter of the steps, so it doesn't trail behind.
            move_towards(self._average, self._live, 1 / min(span, 1 + progress.steps // 4))
        self._finish_epoch(self._finite(losses), started)

    def _finish_epoch(self, train_loss: float, started: float) -> None:
        progress, valid = self.progress, self.validate(self._averaged)
        seconds = time.perf_counter() - started
        watched = np.unique(np.linspace(1, max(len(self.skills), 1), WATCHED_SKILLS).astype(int))
        curves = (
            probe_curves(self._averaged, watched, self.settings.probe.length, self.team.device).cpu().numpy()
        )
        progress.curve.append(
            Epoch(
                epoch=self.epochs + 1,
                seconds=seconds,
                train_loss=train_loss,
                **{f"valid_{name}": defined(valid[name]) for name in ("auc", "acc", "log_loss")},
                r1=metrics.rises(curves).mean(),
                r2=metrics.ndcg(curves).mean(),
            )
        )
        # Validation students with one outcome class have no AUC, but they do have a loss.
        merit = defined(-valid["log_loss"] if math.isnan(valid["auc"]) else valid["auc"])
        if _beats(merit, progress.best_merit, by=0.0):
            move_towards(self._best, self._average)
            progress.best_epoch, progress.best_merit = self.epochs, merit
        if _beats(merit, progress.last_gain_merit, by=self.settings.train.min_gain):
            progress.last_gain, progress.last_gain_merit = self.epochs, merit

    def _real_steps(self, rng: np.random.Generator) -> list[Step]:
        windows, train = self._material.windows, self.settings.train
        if train.batch_size is not None:
            groups = group_at_random(len(windows), train.batch_size, rng)
        else:
            groups = group_by_length(
                windows.size, min(train.batch_tokens, len(self.train) // FEWEST_BATCHES), rng
            )
        return [(self._material, rows) for rows in groups]

    def _prior_steps(self, rng: np.random.Generator) -> list[Step]:
        pretrain = self.settings.pretrain
        attempts = prior_attempts(pretrain, self.spec.recipe.prior, self.skills, self.items, rng)
        # A prior's histories are not cut at the real data's length, so one pre-training serves every length.
        material = Material(attempts, Windowing(MAX_PRIOR_LENGTH), self.settings)
        # With a fixed size, more skills would mean more steps, and a prior too strong for the same epochs.
        size = pretrain.batch_size or min(max(len(material.windows) // 8, 32), 256)
        return [(material, rows) for rows in group_at_random(len(material.windows), size, rng)]

    def gradients(self, material: Material, rows: np.ndarray, rng: np.random.Generator) -> list[Tensor]:
        """The team's gradient for each weight, and last its loss."""
        device, answers = self.team.device, material.windows.answers
        with torch.autocast(device.type, torch.bfloat16, enabled=self._uses_bfloat16, cache_enabled=False):
            loss = batch_loss(self.model, material, rows, max(len(self.skills), 1), self.team, rng)
        total = loss + self.model.penalty() / (answers * self.team.size)
        if total.requires_grad:
            gradients = torch.autograd.grad(total, self._weights, materialize_grads=True)
        else:  # This member's share of a small batch is empty, or the model has no weights.
            gradients = tuple(torch.zeros_like(weight) for weight in self._weights)
        return self.team.add_up([*gradients, loss.detach()])

    def _update(self, material: Material, rows: np.ndarray, rate: float, rng: np.random.Generator) -> Tensor:
        *gradients, loss = self.gradients(material, rows, rng)
        if self._anchors and material is self._material:
            # A normal prior around the pre-trained weights: it rules a few learners and fades among many.
            pull = self._anchor_strength / len(self.train)
            anchored = zip(gradients, self._weights, self._anchors, self._is_anchored, strict=True)
            gradients = [g.add(w.detach() - a, alpha=pull) if held else g for g, w, a, held in anchored]
        if self._weights:
            self._optimizer.step(gradients, rate)
        return loss

    @cached_property
    def _is_anchored(self) -> list[bool]:
        """Difficulties have a prior of their own, and are the first thing that real data should teach."""
        free = {id(module.weight) for module in self.model.modules() if isinstance(module, Difficulty)}
        return [id(weight) not in free for weight in self._weights]

    @property
    def _uses_bfloat16(self) -> bool:
        precision = self.settings.train.precision
        if precision != "auto" or self.team.device.type != "cpu":
            return precision == "bfloat16"
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

    def _finite(self, losses: list[Tensor]) -> float:
        """The mean loss. Read once an epoch, since reading it makes the CPU wait for the device."""
        loss = torch.stack(losses).mean()
        if not all(tensor.isfinite().all() for tensor in (loss, *self._weights)):
            raise Diverged(f"diverged after {self.epochs} epochs; try a lower learning rate")
        return float(loss)

    def _seed_epoch(self, phase: str, epoch: int, rank: int | None = None) -> np.random.Generator:
        """From the seed and fold alone, so variants are paired and nothing hangs on the test students."""
        rng = np.random.default_rng([self.spec.seed, self.spec.fold, epoch, *phase.encode()])
        torch.manual_seed(int(rng.integers(2**62)) + (self.team.rank if rank is None else rank))
        return rng


def _beats(merit: float | None, earlier: float | None, by: float) -> bool:
    """With nothing to validate on, each epoch replaces the last."""
    return merit is None or earlier is None or merit > earlier + by


def defined(value: float) -> float | None:
    return None if math.isnan(value) else value
