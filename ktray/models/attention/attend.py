"""Causal attention over a history, for its own attempts and for any question about it.

A model works on *tokens*. In a stepwise batch they are its T + 1 questions, each of which is also the
history of the next. In any other they are the T attempts and then A *loose* questions. A loose question
stands where the attempt after those it has seen would stand, and no other token sees it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from ktray.data.batches import Batch
from ktray.models.dropout import Dropout

# Queries are taken this many at a time, each lot with only the keys that it may see. That skips most of what
# is masked, and on a CPU in bfloat16 it is several times as fast as torch's fused kernel.
QUERIES_AT_ONCE = 64
# A layer with more scores than this computes them again in the backward pass, so that long histories fit.
MOST_SCORES_KEPT = 2**25
MASKED = -1e9  # finite, since a first question sees nothing


@dataclass(frozen=True)
class Tokens:
    """N tokens for each of a batch's histories. The last A are its questions."""

    skills: Tensor  # [B, N, K]
    items: Tensor  # [B, N]
    places: Tensor  # [B, N] how many attempts come before each
    loose: Tensor  # the places of the loose questions: [B, A], or [B, 0]
    questions: int

    @classmethod
    def of(cls, batch: Batch) -> "Tokens":
        questions = batch.seen.shape[1]
        if batch.stepwise:
            return cls(batch.asked_skills, batch.asked_items, batch.seen, batch.seen[:, :0], questions)
        parts = batch.skills, batch.asked_skills
        widest = max(part.shape[2] for part in parts)
        steps = torch.arange(batch.items.shape[1], device=batch.items.device).expand_as(batch.items)
        return cls(
            torch.cat([pad(part, (0, widest - part.shape[2])) for part in parts], 1),
            torch.cat([batch.items, batch.asked_items], 1),
            torch.cat([steps, batch.seen], 1),
            batch.seen,
            questions,
        )

    def asked(self, states: Tensor) -> Tensor:
        """[B, N, H] becomes [B, A, H]."""
        return states[:, -self.questions :]


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    loose: Tensor,
    *,
    sees_itself: bool,
    decay: Tensor | None = None,
    dropout: Dropout | None = None,
) -> Tensor:
    """Each is [B, heads, tokens, D], and so is the result. A token that sees nothing reads zeros.

    The `queries` are scaled already, and are those of all tokens or of the questions alone. Unless a token
    `sees_itself`, only the T attempts need keys and values. `decay` [heads, 1, 1] is AKT's rate.
    """
    plain = partial(_read, sees_itself=sees_itself, decay=decay, dropout=dropout)
    read = within_memory(plain, scores=queries.shape[:3].numel() * keys.shape[2], dropout=dropout)
    in_line = queries.shape[2] - loose.shape[1]
    steps = values.shape[2] - loose.shape[1] * sees_itself
    step = torch.arange(in_line, device=queries.device)
    # The latest come first, so that AKT's distance is a running sum with no cancellation.
    past_keys, past_values = (part[:, :, :steps].flip(2).contiguous() for part in (keys, values))

    reads = []
    line_lots, loose_lots = lots_of(in_line), lots_of(loose.shape[1])
    lots = iter(queries.split([lot.stop - lot.start for lot in line_lots + loose_lots], 2))
    for lot in line_lots:
        first = steps - max(lot.stop - (not sees_itself), 1)
        reads.append(read(next(lots), step[lot, None], past_keys[:, :, first:], past_values[:, :, first:]))
    for lot in loose_lots:
        own = [part[:, :, steps:][:, :, lot] for part in (keys, values)] if sees_itself else []
        reads.append(read(next(lots), loose[:, None, lot, None], past_keys, past_values, *own))
    result = torch.cat(reads, 2)
    if sees_itself:
        return result
    places = torch.cat([step.expand(len(loose), -1), loose], 1)
    return result * (places > 0).to(result.dtype)[:, None, :, None]


def within_memory(
    read: Callable[..., Tensor], scores: int, dropout: Dropout | None = None
) -> Callable[..., Tensor]:
    """`dropout` is that in `read`. To compute it again, torch winds back only its own generator."""
    if not torch.is_grad_enabled() or scores <= MOST_SCORES_KEPT:
        return read
    again = nullcontext if dropout is None else dropout.replaying
    return partial(checkpoint, read, use_reentrant=False, context_fn=lambda: (nullcontext(), again()))


def lots_of(count: int) -> list[slice]:
    """Of nearly equal size."""
    lots = -(-count // QUERIES_AT_ONCE)
    return [slice(count * n // lots, count * (n + 1) // lots) for n in range(lots)]


def _read(
    queries: Tensor,
    places: Tensor,
    keys: Tensor,
    values: Tensor,
    own_keys: Tensor | None = None,
    own_values: Tensor | None = None,
    *,
    sees_itself: bool,
    decay: Tensor | None,
    dropout: Dropout | None,
) -> Tensor:
    """For queries at `places` [..., queries, 1]. A loose one may bring its own key and value."""
    gaps = places - torch.arange(keys.shape[2] - 1, -1, -1, device=keys.device)
    hidden = gaps < (0 if sees_itself and own_keys is None else 1)
    scores = queries @ keys.mT
    scores.detach().add_(hidden.to(scores.dtype), alpha=MASKED)  # A constant needs no place in the graph.
    if own_keys is not None:
        scores = torch.cat([(queries * own_keys).sum(-1, keepdim=True), scores], -1)
        gaps = pad(gaps, (1, 0))
    if decay is not None:
        scores = scores * (_distances(scores.detach(), gaps) * -decay.to(scores.dtype)).exp_()
    weights = scores.softmax(-1)
    if dropout is not None:
        weights = dropout(weights)
    if own_values is None:
        return weights @ values
    return weights[..., 1:] @ values + weights[..., :1] * own_values


def _distances(scores: Tensor, gaps: Tensor) -> Tensor:
    """AKT's: the root of the steps back to a key times the attention that later keys get. 0 where masked."""
    later = torch.empty_like(scores)
    later[..., 0] = 0
    torch.cumsum(scores.softmax(-1)[..., :-1], -1, dtype=later.dtype, out=later[..., 1:])
    return later.mul_(gaps.clamp(min=0).to(later.dtype)).sqrt_()
