from typing import Any, ClassVar

from ktray.models.settings import ModelSettings, Width
from ktray.settings import Share


class RatchetSettings(ModelSettings):
    network = "ktray.models.ratchet.network:Ratchet"
    defaults: ClassVar[dict[str, Any]] = {}

    hidden_size: Width = 64
    embedding_size: Width = 32
    dropout: Share = 0.1
    monotone: bool = True  # off, every weight is free and the guarantee is gone
    items: bool = True
    counts: bool = True  # the student's record on the asked skill
