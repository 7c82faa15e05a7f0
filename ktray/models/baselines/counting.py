"""The logistic models that count a student's earlier attempts."""

import torch
from torch import Tensor

from ktray.data.batches import Batch
from ktray.models.baselines.regression import Regression, Table, Terms, item_difficulty, with_difficulty
from ktray.models.baselines.settings import BestLRSettings, DAS3HSettings, PFASettings
from ktray.models.recall import Recall
from ktray.models.skill_list import SkillList

HOUR, DAY = 3600, 86_400
WINDOWS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "ever": torch.inf}


class PFA(Regression):
    """Performance factors analysis (Pavlik, Cen and Koedinger 2009).

    Each of a question's skills adds its difficulty, and its own weights on the student's counts.

    Where it departs: it has an intercept and an L2 penalty. By default the counts are log(1 + n) of attempts
    and of right answers, as in Gervet et al. 2020; `counts: raw` gives the paper's right and wrong answers.
    """

    def __init__(self, settings: PFASettings, skills: int, items: int) -> None:
        self.raw = settings.counts == "raw"
        counts = ["wrong", "right"] if self.raw else ["attempts", "right"]
        super().__init__(settings, skills, items, {"skill": ["difficulty", *counts]})

    def features(self, batch: Batch) -> dict[Table, Terms]:
        recall = Recall(batch)
        counts = [recall.count - (right := recall.right), right] if self.raw else _log_counts(recall)
        return {"skill": with_difficulty(recall.asked, *counts)}


class BestLR(Regression):
    """Best-LR (Gervet, Koedinger, Schneider and Mitchell 2020).

    PFA, with a difficulty for each item, and shared weights on the counts for the asked item and for all.

    Where it departs: a question with no item does without the item's terms.
    """

    def __init__(self, settings: BestLRSettings, skills: int, items: int) -> None:
        columns: dict[Table, list[str]] = {
            "skill": ["difficulty", "attempts", "right"],
            "item": ["difficulty"],
            "shared": ["item_attempts", "item_right", "attempts", "right"],
        }
        super().__init__(settings, skills, items, columns)

    def features(self, batch: Batch) -> dict[Table, Terms]:
        skills, items = Recall(batch), Recall(batch, of_items=True)
        on_item = torch.stack(_log_counts(items)) * (items.asked.codes > 0)
        on_all = batch.when_asked(torch.stack([torch.ones_like(batch.correct), batch.correct], -1).cumsum(1))
        shared = SkillList(torch.ones_like(batch.asked_items)[..., None])
        return {
            "skill": with_difficulty(skills.asked, *_log_counts(skills)),
            "item": with_difficulty(items.asked),
            "shared": Terms(shared, torch.cat([on_item, on_all.flatten(0, 1).T.log1p()])),
        }


class DAS3H(Regression):
    """DAS3H (Choffin, Popineau, Bourda and Vie 2019).

    Difficulties of the item and its skills, and each skill's weights on the counts in five windows of time.

    Where it departs:
    - It is the paper's logistic regression, with no embeddings.
    - It has no term for the student, as in Gervet et al. 2020: scored students are new.
    - Windows end at the latest moment that a question may know. Where the log's times are those of answers,
      that is the previous answer, since the present one's time holds its response time.
    """

    def __init__(self, settings: DAS3HSettings, skills: int, items: int) -> None:
        counts = [f"{count}_{window}" for window in WINDOWS for count in ("attempts", "right")]
        super().__init__(settings, skills, items, {"skill": ["difficulty", *counts], "item": ["difficulty"]})

    def features(self, batch: Batch) -> dict[Table, Terms]:
        recall, times, now = Recall(batch), batch.times.contiguous(), batch.asked_times
        firsts = (torch.searchsorted(times, now - seconds, right=True) for seconds in WINDOWS.values())
        counts = [count for first in firsts for count in _log_counts(recall.since(first))]
        return {"skill": with_difficulty(recall.asked, *counts), "item": item_difficulty(batch)}


def _log_counts(recall: Recall) -> list[Tensor]:
    """Of attempts and of right answers, each [Q]."""
    return [recall.count.float().log1p(), recall.right.log1p()]
