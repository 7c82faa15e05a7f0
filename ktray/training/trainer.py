"""The one training loop, stepped an epoch, or a part of a large log's epoch, at a time."""

import time
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ktray import metrics
from ktray.config.spec import RunSpec
from ktray.data.dataset import Dataset
from ktray.data.windows import Windowing, group_at_random, group_by_length
from ktray.evaluation.probes import probe_curves
from ktray.evaluation.targets import score
from ktray.metrics import defined
from ktray.models.base import Model
from ktray.models.table import build_model
from ktray.process_group import ProcessGroup
from ktray.results.schema import Epoch
from ktray.training.lanes import Lanes, draws_in_any_order, one_by_one, twin_of
from ktray.training.losses import TrainingData
from ktray.training.optimizer import learning_rate, move_towards
from ktray.training.priors import prior_attempts
from ktray.training.progress import Progress
from ktray.training.run_data import RunData
from ktray.training.updater import Updater

MAX_PRIOR_LENGTH = 1000
WATCHED_SKILLS = 8  # probed after each epoch

Step = tuple[TrainingData, np.ndarray]


class Diverged(Exception):
    pass


class Trainer:
    """Holds three sets of weights: those being trained, their running average, and its best so far."""

    def __init__(self, spec: RunSpec, dataset: Dataset, group: ProcessGroup) -> None:
        self.spec, self.group, self.settings = spec, group, spec.config.settings()
        self.progress = Progress()
        self.data = data = RunData(spec, self.settings, dataset, group)
        self.skills, self.items, self.summary = data.skills, data.items, data.summary
        self.parts = data.train.part_count

        self.model = self._new_model()
        self._averaged, self.best = (twin_of(self.model).to(group.device).eval() for _ in range(2))
        self.model.to(group.device)
        self.updater = Updater(self.model, self.settings, len(self.skills), group)
        threaded = group.cores > 1 and not draws_in_any_order(self.model)
        # A user's model may change its own buffers or weights as it runs. With twins, that would be lost.
        in_lanes = self.parts > 1 and spec.config.model_code is None
        self._take_steps = Lanes(self.model, group.device, threaded).run if in_lanes else one_by_one

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Everything that changes, by name."""
        models = {"live": self.model, "averaged": self._averaged, "best": self.best}
        states = (model.state_dict(prefix=f"{name}/") for name, model in models.items())
        return {name: tensor for state in (*states, self.updater.state) for name, tensor in state.items()}

    @property
    def epochs(self) -> int:
        return len(self.progress.curve)

    @property
    def next_phase(self) -> Literal["pretrain", "train"] | None:
        pretrain = self.settings.pretrain
        is_mixed_in = pretrain.when == "during" and self.summary.attempts > 0
        prior_left = not is_mixed_in and self.progress.pretrained < pretrain.epochs
        if prior_left and (pretrain.when == "before" or self._has_stopped):
            return "pretrain"
        return None if self._has_stopped else "train"

    def step(self) -> None:
        """Run the next epoch, of whichever phase."""
        self.advance()
        while self.progress.part_losses:
            self.advance()

    def advance(self) -> Epoch | None:
        """Run the next part of an epoch. Unless that ends it, returns the epoch so far."""
        if self.next_phase == "pretrain":
            self._pretrain_epoch()
            return None
        return self._train_part()

    def validate(self, model: Model, sample: bool = False) -> dict[str, float | None]:
        scores = score(*self.data.validated(model, sample), self.settings)
        return {f"valid_{name}": defined(scores[name]) for name in ("auc", "acc", "log_loss")}

    @property
    def _has_stopped(self) -> bool:
        train, cold_start = self.settings.train, self.settings.cold_start
        if not self.summary.attempts or (self.epochs and not self.updater.weights):
            return True
        if train.final_epochs is not None:
            return self.epochs >= train.final_epochs
        if not self.data.valid.answers:
            return self.epochs >= min(train.max_epochs, cold_start.epochs)
        is_spent = self.epochs - self.progress.last_gain >= train.patience
        return self.epochs >= train.max_epochs or is_spent or self._has_stalled

    @property
    def _has_stalled(self) -> bool:
        """Whoever asks for as much patience as epochs wants them all."""
        train = self.settings.train
        return train.patience < train.max_epochs and self.progress.checks.have_stalled(train.patience)

    def _pretrain_epoch(self) -> None:
        started, progress = time.perf_counter(), self.progress
        if not progress.pretrained:
            _copy(self.best, self.model)
            self.updater.optimizer.reset()
        steps = self._prior_steps(rng := self._seed_epoch("pretrain", progress.pretrained))
        # A falling rate within the last epoch leaves less of the last batches' noise in the weights.
        last = progress.pretrained + 1 == self.settings.pretrain.epochs
        rates = self.settings.pretrain.learning_rate * np.linspace(1, 1 - last, len(steps), endpoint=False)
        paced = zip(steps, rates.tolist(), strict=True)
        self._finite(
            [self.updater.apply(self.updater.gradients(*step, rng), rate, None) for step, rate in paced]
        )
        progress.pretrained += 1
        _copy(self.model, self.best)
        progress.pretrain_seconds += time.perf_counter() - started

    def _train_part(self) -> Epoch | None:
        started, progress = time.perf_counter(), self.progress
        if not self.epochs and not progress.part_losses:
            self._begin_real_data()
        part = len(progress.part_losses)
        data = self.data.part(self.best, self.epochs, part)
        self.data.begin_part(*divmod(self.epochs * self.parts + part + 1, self.parts))
        progress.part_losses.append(self._learn(data, part))
        progress.checks.trained += self.parts * len(data.attempts) / data.total
        check = None
        if self.parts > 1 and self.data.valid.answers and progress.checks.is_due:
            check = self._scored(started, self.validate(self._averaged, sample=True))
            progress.checks.add(check, self.settings.train.min_gain)
        if len(progress.part_losses) == self.parts or self._has_stalled:
            self._finish_epoch(started)
            return None
        progress.part_seconds += time.perf_counter() - started
        return check or self._scored(time.perf_counter(), {})

    def _learn(self, data: TrainingData, part: int) -> float:
        """Returns the mean loss."""
        progress, train, attempts = self.progress, self.settings.train, self.summary.attempts
        rng = self._seed_epoch("train" + f" {part}" * (part > 0), self.epochs)
        steps = self._real_steps(data, rng)
        span = max(1.0, train.average * len(steps) * self.parts)
        if self.settings.pretrain.when == "during" and self.epochs < self.settings.pretrain.epochs:
            steps += self._prior_steps(rng)[part :: self.parts]
            steps = [steps[n] for n in rng.permutation(len(steps))]
        losses, average, live = [], [*self._averaged.parameters()], [*self.model.parameters()]

        def apply(number: int, gradients: list[Tensor]) -> None:
            progress.steps += 1
            epochs, is_real = (
                self.epochs + (part + number / len(steps)) / self.parts,
                steps[number][0] is data,
            )
            rate = learning_rate(train, attempts, progress.steps, epochs)
            loss = self.updater.apply(gradients, rate, attempts if is_real else None)
            losses.extend([loss] * is_real)
            # Early on, the average spans only the latest quarter of the steps, so it doesn't trail behind.
            move_towards(average, live, 1 / min(span, 1 + progress.steps // 4))

        self._take_steps(
            len(steps), lambda n, rng, twin: self.updater.gradients(*steps[n], rng, twin), apply, rng
        )
        move_towards([*self._averaged.buffers()], [*self.model.buffers()])
        return self._finite(losses)

    def _new_model(self) -> Model:
        self._seed_epoch("start", 0)
        code = self.spec.config.model_code
        return build_model(self.settings.model, len(self.skills), len(self.items), code, self.summary)

    def _begin_real_data(self) -> None:
        if share := self.updater.unlearnt(self.summary.attempts):
            untrained = self._new_model().to(self.group.device)
            move_towards([*self.model.parameters()], [*untrained.parameters()], share)
        self.updater.drop_anchor()
        self.updater.optimizer.reset()
        if type(self.model).warm_start is not Model.warm_start:  # It takes all of a large log at once.
            warm = twin_of(self.model)  # It may swap tensors, and the optimizer holds the old ones.
            with torch.no_grad():
                warm.warm_start(self.data.whole().attempts)
            _copy(warm, self.model)

    def _scored(self, started: float, scores: dict[str, float | None]) -> Epoch:
        """The epoch under way."""
        seconds = self.progress.part_seconds + time.perf_counter() - started
        known = {
            "epoch": self.epochs + 1,
            "seconds": seconds,
            "train_loss": np.mean(self.progress.part_losses),
        }
        return Epoch.model_validate(dict.fromkeys(Epoch.model_fields) | known | scores)

    def _finish_epoch(self, started: float) -> None:
        epoch = self._scored(started, self.validate(self._averaged))
        watched = np.unique(np.linspace(1, max(len(self.skills), 1), WATCHED_SKILLS).astype(int))
        logits = probe_curves(self._averaged, watched, self.settings.probe.length, self.group.device)
        curves = logits.cpu().numpy()
        r1, r2 = float(metrics.rises(curves).mean()), float(metrics.ndcg(curves).mean())
        epoch = epoch.model_copy(update={"r1": r1, "r2": r2})
        self.progress.add(epoch, self.settings.train.min_gain)
        if self.progress.best_epoch == self.epochs:
            _copy(self._averaged, self.best)

    def _real_steps(self, data: TrainingData, rng: np.random.Generator) -> list[Step]:
        windows, train = data.windows, self.settings.train
        if train.batch_size is not None:
            groups = group_at_random(len(windows), train.batch_size, rng)
        else:
            groups = group_by_length(windows.size, train.tokens_for(data.total), rng)
        return [(data, rows) for rows in groups]

    def _prior_steps(self, rng: np.random.Generator) -> list[Step]:
        pretrain = self.settings.pretrain
        attempts = prior_attempts(pretrain, self.spec.config.prior, self.skills, self.items, rng)
        # A prior's histories are not cut at the real data's length, so one pre-training serves every length.
        data = TrainingData(self.summary.encoded(attempts), Windowing(MAX_PRIOR_LENGTH), self.settings)
        # With a fixed size, more skills would mean more steps, and a prior too strong for the same epochs.
        size = pretrain.batch_size or min(max(len(data.windows) // 8, 32), 256)
        return [(data, rows) for rows in group_at_random(len(data.windows), size, rng)]

    def _finite(self, losses: list[Tensor]) -> float:
        """The mean loss. Read once an epoch, since reading it makes the CPU wait for the device."""
        loss = torch.stack(losses).mean()
        if not all(tensor.isfinite().all() for tensor in (loss, *self.updater.weights)):
            raise Diverged(f"diverged after {self.epochs} epochs; try a lower learning rate")
        return float(loss)

    def _seed_epoch(self, phase: str, epoch: int) -> np.random.Generator:
        """From the seed and fold alone, so variants are paired and nothing hangs on the test students."""
        rng = np.random.default_rng([self.spec.seed, self.spec.fold, epoch, *phase.encode()])
        torch.manual_seed(int(rng.integers(2**62)))
        return rng


def _copy(source: Model, target: Model) -> None:
    target.load_state_dict(source.state_dict())
