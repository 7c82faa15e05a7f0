from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ktray.models.settings import ModelSettings, Width
from ktray.settings import Added, Positive, Share, Weight


class ANTMSettings(ModelSettings):
    network = "ktray.models.antm.network:ANTM"
    ignores_inputs = ("items", "times", "features")
    results_version = 2
    # A step of the memory loop costs much the same for any number of students, so batches are large.
    defaults: ClassVar[dict[str, Any]] = {
        "train.batch_tokens": 8192,
        "train.fewest_batches": 24,
        "train.learning_rate": 0.02,
        "train.beta1": 0.7,
        "train.patience": 2,
        "train.min_gain": 3e-3,
        "train.clip": 0.1,
    }
    search_ranges: ClassVar[dict[str, Any]] = {
        "train.learning_rate": {"loguniform": [0.002, 0.05]},
        "train.weight_decay": {"loguniform": [0.001, 0.3]},
        "model.hidden_size": {"choice": [32, 64, 128]},
        "model.dropout": {"uniform": [0.0, 0.5]},
        "model.memory_size": {"choice": [8, 16, 32]},
    }

    controller: Literal["attention", "lstm", "feedforward"] = "attention"
    hidden_size: Width = 64
    embedding_size: Width = 32
    streak: Annotated[int, Field(ge=0, le=64), Added(0)] = 4  # earlier answers on its skills in each input
    heads: Annotated[int, Field(ge=1, le=64)] = 4
    decay: Annotated[Weight, Field(le=10), Added(1.0)] = 2.0  # The last heads weigh by age ** -decay.
    dropout: Share = 0.1
    skill_spread: Annotated[Weight, Added(0.0)] = 0.1  # of the prior on each skill's own output weights
    output_pace: Annotated[Positive, Added(1.0)] = 0.3  # how fast the output layers learn, beside the rest
    memory: bool = True
    memory_size: Width = 16  # slots
    memory_width: Width = 8
    gate: bool = True  # Eq. 4
    shift: bool = True  # Eq. 5
    sharpen: bool = False  # Graves's exponent, which Eq. 6 leaves out

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.controller == "attention" and self.hidden_size % self.heads:
            raise ValueError(f"hidden_size ({self.hidden_size}) must be a multiple of heads ({self.heads})")
        return self

    def unused(self) -> set[str]:
        unused = set() if self.memory else {"memory_size", "memory_width", "gate", "shift", "sharpen"}
        return unused if self.controller == "attention" else unused | {"heads", "decay", "streak"}
