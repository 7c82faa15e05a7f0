from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from ktray.data.summary import DataSummary
from ktray.models.settings import Input, ModelSettings, Width
from ktray.settings import Added, Positive, Share

Part = Annotated[bool, Added(False)]
Auto = Literal["auto"]

ATTEMPTS_PER_ITEM_WEIGHT = 8
NARROWEST_ITEM, WIDEST_ITEM = 4, 16  # With too few attempts for the first, vectors learn them by heart.
MOST_ITEM_WEIGHTS = 2**18  # Each step touches them all.


class RatchetSettings(ModelSettings):
    network = "ktray.models.ratchet.network:Ratchet"
    window = 100
    defaults: ClassVar[dict[str, Any]] = {
        "sequence_length": "all",
        "train.learning_rate": "auto",
        "train.weight_decay": 0.03,
        "train.patience": 2,
        "train.batch_tokens": "auto",
        "train.fewest_batches": 48,
    }
    prior_defaults: ClassVar[dict[str, dict[str, Any]]] = {
        "students": {
            "pretrain.learning_rate": 0.01,
            "pretrain.anchor": 8000.0,
            "pretrain.anchor_halved": 800,
        }
    }
    search_ranges: ClassVar[dict[str, Any]] = {
        "train.learning_rate": {"loguniform": [0.001, 0.03]},
        "train.weight_decay": {"loguniform": [0.003, 0.3]},
        "model.hidden_size": {"choice": [32, 64, 128]},
        "model.dropout": {"uniform": [0.0, 0.5]},
        "model.embedding_size": {"choice": [16, 32, 64]},
    }

    hidden_size: Width = 32
    embedding_size: Width | Auto = "auto"
    readout_size: Annotated[Width | None, Added(None)] = 64  # null is half the hidden size
    dropout: Share = 0.1
    skill_spread: Annotated[Positive | None, Added(None)] = 0.5  # of the normal prior on their vectors
    sparse_start: Part = True  # each unit of evidence begins on one input
    monotone: bool = True  # off, every weight is free and the guarantee is gone
    counts: bool = True  # the student's record on the asked skill
    standing: Part = True  # their record overall, against an average student's
    recency: Part = True  # whether a skill or an item has only just been met
    items: bool = True
    item_record: Part = True
    item_ease: Part = True  # as other students found it
    item_size: Annotated[Annotated[int, Field(ge=0, le=1024)] | Auto, Added(0)] = "auto"
    times: Part = True
    features: Part = True

    def unused(self) -> set[str]:
        return set() if self.items else {"item_record", "item_ease", "item_size"}

    def reads(self, input: Input) -> bool:
        return getattr(self, input)

    def reads_item_ease(self) -> bool:
        return self.items and self.item_ease

    def embedding_width(self, items: int) -> int:
        """With items, an attempt's vector has more to tell."""
        return (32 if items else 16) if self.embedding_size == "auto" else self.embedding_size

    def item_width(self, items: int, data: DataSummary) -> int:
        if not items:
            return 0
        if self.item_size != "auto":
            return self.item_size
        affordable = min(data.attempts // ATTEMPTS_PER_ITEM_WEIGHT, MOST_ITEM_WEIGHTS) // items
        return min(affordable, WIDEST_ITEM) if affordable >= NARROWEST_ITEM else 0
