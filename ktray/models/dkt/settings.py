from typing import Annotated, Literal

from pydantic import Field

from ktray.models.settings import ModelSettings, Width
from ktray.settings import Share


class DKTSettings(ModelSettings):
    network = "ktray.models.dkt.network:DKT"

    cell: Literal["lstm", "gru", "rnn"] = "lstm"
    hidden_size: Width = 100
    embedding_size: Width | Literal["hidden", "compressed"] = "hidden"  # compressed is ceil(ln 2Q)
    layers: Annotated[int, Field(ge=1, le=16)] = 1
    dropout: Share = 0.2
