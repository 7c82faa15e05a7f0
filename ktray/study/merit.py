"""How good a configuration is: its validation scores, averaged over its folds and seeds."""

import statistics
from collections.abc import Sequence

from ktray.results.schema import Epoch, RunRecord, Scores
from ktray.results.tables import LOWER_IS_BETTER

Merit = tuple[float, ...]  # a number for each objective; higher is better


def merit(records: Sequence[RunRecord], objectives: Sequence[str], epoch: int | None = None) -> Merit | None:
    """As it stood after `epoch`, however much further a run has got. None if a run has no such score."""
    if any(record.status == "failed" for record in records):
        return None
    scores = [_scores_after(record, epoch) for record in records]
    columns = {name: [getattr(own, name) for own in scores] for name in objectives}
    if any(None in column for column in columns.values()):
        return None
    return tuple(
        statistics.fmean(column) * (-1 if name in LOWER_IS_BETTER else 1) for name, column in columns.items()
    )


def _scores_after(record: RunRecord, epoch: int | None) -> Scores | Epoch:
    if epoch is None or not record.curve:
        return record.scores
    # The epoch whose weights the trainer would have kept.
    return max(
        record.curve[:epoch], key=lambda e: -(e.valid_log_loss or 0) if e.valid_auc is None else e.valid_auc
    )
