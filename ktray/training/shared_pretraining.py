"""Runs that differ only in how they learn real data pre-train alike, so a worker does that once for them.

The scheduler reads the keys, so this imports no torch.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ktray.config.spec import RunSpec

if TYPE_CHECKING:
    from ktray.training.trainer import Trainer

# Pre-training reads none of these. A fold has other skills and random numbers, so folds share nothing.
OF_REAL_DATA = {"sequence_length", "overlap"} | {
    f"train.{name}"
    for name in ("learning_rate", "batch_tokens", "fewest_batches", "batch_size", "max_epochs", "patience")
}


def pretraining_key(spec: RunSpec) -> str | None:
    """Equal for runs that pre-train alike, or None. A user's model might read the sequence length."""
    config = spec.config
    if config.flat.get("pretrain.when") != "before" or config.model_code is not None:
        return None
    flat = {name: value for name, value in config.flat.items() if name not in OF_REAL_DATA}
    return replace(spec, config=replace(config, flat=flat)).run_id


class LatestPretraining:
    """The weights that one process's latest pre-training ended with. Real data starts from them alone."""

    def __init__(self) -> None:
        self._key: Hashable = None
        self._weights: dict[str, Any] = {}
        self._seconds = 0.0

    def keep(self, trainer: "Trainer") -> None:
        """After each epoch of pre-training."""
        if trainer.progress.pretrained == trainer.settings.pretrain.epochs and (key := _key_of(trainer)):
            self._key, self._seconds = key, trainer.progress.pretrain_seconds
            self._weights = {name: own.clone() for name, own in trainer.best.state_dict().items()}

    def lend(self, trainer: "Trainer") -> None:
        """The run is charged the seconds too, so that its cost doesn't depend on which run came first."""
        progress = trainer.progress
        if self._key and not progress.pretrained and self._key == _key_of(trainer):
            for model in (trainer.model, trainer.best):
                model.load_state_dict(self._weights)
            progress.pretrained, progress.pretrain_seconds = trainer.settings.pretrain.epochs, self._seconds
            progress.seconds += self._seconds


def _key_of(trainer: "Trainer") -> Hashable:
    key, group = pretraining_key(trainer.spec), trainer.group
    return key and (key, group.device, group.cores, trainer.updater.in_bfloat16)
