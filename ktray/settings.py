"""The base of every group of settings, and their dotted form."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=0, le=10**9)]
PositiveInt = Annotated[int, Field(ge=1, le=10**9)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """Frozen, strictly typed, and with no room for an unknown key."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    def unused(self) -> set[str]:
        """Fields that the others switch off. Runs that differ only in these are the same run."""
        return set()

    def flat(self) -> dict[str, Any]:
        """The settings that take effect, by dotted name."""
        flat: dict[str, Any] = {}
        unused = self.unused()
        for name, value in self:
            if name in unused:
                continue
            if isinstance(value, Settings):
                flat |= {f"{name}.{key}": inner for key, inner in value.flat().items()}
            else:
                flat[name] = value
        return flat


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`."""
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[name] = value
    return nested
