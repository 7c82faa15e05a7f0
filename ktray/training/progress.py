"""How far a run has come, and which of its epochs was best."""

from pydantic import BaseModel

from ktray.results.schema import Epoch
from ktray.results.scores import beats, best_epoch


class Checks(BaseModel):
    """On a sample of the validation students, between a large log's parts. Counts are in average parts."""

    trained: float = 0.0
    latest: int = 0
    last_gain: int = 0
    to_beat: Epoch | None = None

    @property
    def is_due(self) -> bool:
        """Ever more rarely, as gains come ever more slowly."""
        return round(self.trained) - self.latest > self.latest // 8

    def add(self, check: Epoch, min_gain: float) -> None:
        self.latest = round(self.trained)
        if self.to_beat is None or beats(check, self.to_beat, by=min_gain):
            self.last_gain, self.to_beat = self.latest, check

    def have_stalled(self, patience: int) -> bool:
        """Each unit of patience is half the training up to the last gain."""
        return self.latest - self.last_gain >= patience * max(self.last_gain / 2, 1)


class Progress(BaseModel):
    """With the trainer's tensors, all that is needed to go on. Each part seeds its own random numbers."""

    curve: list[Epoch] = []
    pretrained: int = 0  # epochs
    steps: int = 0  # since pre-training
    last_gain: int = 0  # the epoch from which patience is counted
    part_losses: list[float] = []  # of the epoch under way
    part_seconds: float = 0.0
    checks: Checks = Checks()
    seconds: float = 0.0
    pretrain_seconds: float = 0.0
    devices: list[str] = []  # A run that is paused may go on elsewhere.

    @property
    def best_epoch(self) -> int:
        return best_epoch(self.curve).epoch if self.curve else 0

    def add(self, epoch: Epoch, min_gain: float) -> None:
        self.curve.append(epoch)
        self.part_losses, self.part_seconds = [], 0.0
        if not self.last_gain or beats(epoch, self.curve[self.last_gain - 1], by=min_gain):
            self.last_gain = epoch.epoch
