"""What the settings of all models share. No torch here, so a search space is checked at once."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from ktray.settings import Settings

Width = Annotated[int, Field(ge=1, le=8192)]


class ModelSettings(Settings):
    """The keys under `model:`. Each model extends this with its own."""

    type: str

    # `module:Class` of the network, imported only when it is needed.
    network: ClassVar[str]
    # Defaults that suit this model, by dotted name, for settings outside `model:`.
    defaults: ClassVar[dict[str, Any]] = {}
