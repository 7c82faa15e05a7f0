"""What is known of an attempt beyond its skills and its answer. All of it is blind."""

from collections.abc import Container, Mapping

import torch
from torch import Tensor, nn

from ktray.data.batches import Batch
from ktray.data.summary import DataSummary
from ktray.models.embeddings import FeatureEmbedding, ItemEmbedding
from ktray.models.ratchet.record import Clock
from ktray.models.ratchet.settings import RatchetSettings
from ktray.models.recall import repeats
from ktray.models.vector_prior import vector_penalty

SPREAD = 0.2  # of the normal prior on the vectors of items and features


class Context(nn.Module):
    def __init__(self, settings: RatchetSettings, items: int, data: DataSummary, width: int) -> None:
        super().__init__()
        self.item_size, self.clock = settings.item_width(items, data), Clock.of(settings, data)
        self.item = ItemEmbedding(items, self.item_size, scale=0.03) if self.item_size else None
        declared = data.model_copy(update={"ease": None})
        self.features = (
            FeatureEmbedding(declared, width, 0.1) if settings.features and data.features else None
        )
        self.repeats = settings.recency * (1 + (items > 0))
        inputs = self.item_size + self.repeats + (self.clock is not None)
        self.mix = nn.Parameter(torch.empty(inputs, width).uniform_(-1, 1) / inputs**0.5) if inputs else None

    def forward(self, batch: Batch, practised: Tensor, asked: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Adds to what is `practised` [B, T, E] and `asked` [B, A, E], and gives the asked item's vector."""
        item = [] if self.item is None else [self.item(batch.asked_items)]
        inputs = [
            repeats(codes)[..., None] for codes in (batch.skills, batch.items[..., None])[: self.repeats]
        ]
        if self.item is not None:
            inputs.append(item[0][:, :-1] if batch.stepwise else self.item(batch.items))
        if self.clock is not None:
            inputs.append(self.clock.scaled(batch.gaps)[..., None])
        if self.mix is not None:
            # With one input, a product of matrices is several times slower.
            practised = (
                practised.addcmul(inputs[0], self.mix)
                if len(self.mix) == 1
                else practised + torch.cat(inputs, -1) @ self.mix
            )
        if self.features is not None:
            practised = practised + self.features(_tamed(batch.features, self.features.place))
            asked = asked + self.features(_tamed(batch.asked_features, self.features.place))
        return practised, [asked, *item]

    def penalty(self) -> Tensor | float:
        return vector_penalty((own for own in self.modules() if isinstance(own, ItemEmbedding)), SPREAD)


def _tamed(features: Mapping[str, Tensor], names: Container[str]) -> dict[str, Tensor]:
    """A few huge numbers, as among response times, squeeze the others into a sliver of the scale."""
    return {
        name: (4 * own).asinh() if own.is_floating_point() else own
        for name, own in features.items()
        if name in names
    }
