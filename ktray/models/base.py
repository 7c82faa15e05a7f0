"""What a model must do, and may do."""

from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from ktray.data.attempts import Attempts
from ktray.data.batches import Batch
from ktray.data.summary import DataSummary
from ktray.models.embeddings import Difficulty
from ktray.models.settings import ModelSettings


class Model(nn.Module):
    """Answers a batch's questions. It knows nothing of losses, windows, probes or distribution."""

    Settings: ClassVar[type[ModelSettings]] = ModelSettings  # read from a user's model only
    trained_on = DataSummary()  # set once it is built
    fixed_width = 0  # F, of its `fixed_inputs`

    def __init__(self, settings: Any, skills: int, items: int, data: DataSummary | None = None) -> None:
        """`skills` and `items` count those met in training. A subclass gets `data` if it asks for it."""
        super().__init__()

    def forward(self, batch: Batch) -> Tensor:
        """[B, A] logits. A question's may depend only on the attempts that it has seen."""
        raise NotImplementedError

    def fixed_inputs(self, batch: Batch) -> Tensor:
        """[B, A, F] what it works out for each question with no weights.

        A run may keep these for later epochs. `forward` then finds them in `batch.notes[FIXED]`.
        """
        raise NotImplementedError

    def warm_start(self, train: Attempts) -> None:
        """Set whatever has a closed form, just before training on real data."""

    def extra_loss(self, batch: Batch, logits: Tensor, targets: Tensor) -> Tensor | None:
        """[B, A] added to each question's loss. `forward` can leave what it needs in `batch.notes`."""
        return None

    def fitted_values(self) -> dict[Literal["skill", "item"], dict[str, Tensor]]:
        """Values that mean something to a reader, as columns with a row for each known skill or item."""
        return {}

    def penalty(self) -> Tensor | float:
        """The negative log of a prior on the weights. It counts once against the whole training set."""
        return sum(module.penalty() for module in self.modules() if isinstance(module, Difficulty))
