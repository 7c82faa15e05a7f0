"""Where data comes from: the `data:` key of a search space. Cheap to import."""

from typing import Annotated

from pydantic import Field

from ktray.settings import Count, Settings


class DataSource(Settings):
    """A catalog name or a file, with how to read and split it."""

    path: str  # a catalog name, or a file
    test_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    split_seed: Count = 0
