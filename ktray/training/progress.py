"""How far a run has come, and which of its epochs was best."""

import math

from pydantic import BaseModel

from ktray.results.schema import Epoch


class Progress(BaseModel):
    """With the trainer's tensors, all that is needed to go on. Each epoch seeds its own random numbers."""

    curve: list[Epoch] = []
    pretrained: int = 0  # epochs
    steps: int = 0  # since pre-training
    best_epoch: int = 0
    last_gain: int = 0  # the epoch from which patience is counted
    seconds: float = 0.0
    pretrain_seconds: float = 0.0

    def add(self, epoch: Epoch, min_gain: float) -> None:
        self.curve.append(epoch)
        if self._beats(self.best_epoch, by=0.0):
            self.best_epoch = epoch.epoch
        if self._beats(self.last_gain, by=min_gain):
            self.last_gain = epoch.epoch

    def _beats(self, earlier: int, by: float) -> bool:
        """With nothing to validate on, each epoch replaces the last."""
        new, old = self.curve[-1], self.curve[earlier - 1]
        if not earlier or new.valid_log_loss is None or old.valid_log_loss is None:
            return True
        if new.valid_auc is None or old.valid_auc is None:  # One outcome class has no AUC, but it has a loss.
            return new.valid_log_loss < old.valid_log_loss - by
        return new.valid_auc > old.valid_auc + by


def defined(value: float) -> float | None:
    return None if math.isnan(value) else value
