import torch
from torch import Tensor, nn

from ktray.data.batches import Batch
from ktray.models.dkt.network import DKT
from ktray.models.dkt.settings import DKTSettings
from ktray.models.log_bins import log_bin
from ktray.models.recall import Recall

GAP_BINS = 20  # of minutes, up to a year. One more stands for no earlier attempt.
COUNT_BINS = 10
SIGNS = 2 * (GAP_BINS + 1) + COUNT_BINS


class DKTForget(DKT):
    """Nagatani et al. 2019, "Augmenting Knowledge Tracing by Considering Forgetting Behavior".

    DKT whose inputs and states are mixed with three signs of forgetting: the time since the skill was last
    met, the time since the last attempt, and the number of earlier attempts at the skill.

    Departures: the signs are counted within a window, and averaged over an attempt's skills; and where a
    log's times are those of answers, a question's gaps end at the last answer, so that they don't hold its
    own response time.
    """

    def __init__(self, settings: DKTSettings, skills: int, items: int) -> None:
        super().__init__(settings, skills, items, joined=SIGNS)
        self.mix_input, self.mix_state = Mix(self.inputs.weight.shape[-1]), Mix(settings.hidden_size)

    def forward(self, batch: Batch) -> Tensor:
        step = torch.arange(batch.items.shape[1], device=batch.items.device).expand_as(batch.items)
        signs = forgetting_signs(batch.asking_attempts(step), batch.times)
        states, _ = self.rnn(self.mix_input(self.inputs(batch.skills, batch.correct), signs))
        state = batch.when_asked(self.dropout(states))
        state = self.mix_state(state, forgetting_signs(batch, batch.asked_times))
        return self._logits(state, batch.asked_skills)


class Mix(nn.Module):
    """[v ⊙ C f; f] of values v and signs f. C f starts at 1, so a bin that training lacks does no harm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(SIGNS, width))

    def forward(self, values: Tensor, signs: Tensor) -> Tensor:
        return torch.cat([values * (1 + signs @ self.weight), signs], -1)


def forgetting_signs(batch: Batch, now: Tensor) -> Tensor:
    """[B, A, SIGNS] three one-hot codes for each question, if it comes at the time `now` [B, A]."""
    recall, times = Recall(batch), batch.times
    asked, earlier = recall.asked, recall.count  # [Q]
    repeat_gap = _gap_bin(asked.each(now) - recall.latest(recall.of_attempts(times), 1)[0], earlier)
    gap = asked.each(_gap_bin(now - batch.when_asked(times[..., None])[..., 0], batch.seen))
    codes = [repeat_gap, gap + GAP_BINS + 1, log_bin(earlier, COUNT_BINS) + 2 * (GAP_BINS + 1)]
    return asked.mean(batch.correct.new_zeros(len(earlier), SIGNS).scatter_(1, torch.stack(codes, 1), 1.0))


def _gap_bin(seconds: Tensor, earlier_attempts: Tensor) -> Tensor:
    return log_bin(seconds / 60, GAP_BINS).where(earlier_attempts > 0, GAP_BINS)
