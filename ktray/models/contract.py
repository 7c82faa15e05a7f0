"""The check that a user's model passes before it trains: it sees no answer that it shouldn't."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from ktray.data.batches import Batch
from ktray.errors import UserError
from ktray.models.base import Model
from ktray.models.settings import ModelSettings
from ktray.models.table import build_model
from ktray.models.user_code import Code

ROWS, STEPS, SKILLS, ITEMS = 4, 12, 5, 7


def check_model(settings: ModelSettings, code: Code) -> None:
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(0)
            problem = find_problem(shaken(build_model(settings, SKILLS, ITEMS, code)))
    except Exception as error:
        raise code.explain(error) from error
    if problem:
        raise UserError(f"{code.reference} {problem}")


def shaken(model: Model) -> Model:
    """With noise on every weight, since one that starts at zero would hide a leak until training."""
    for weight in model.parameters():
        weight.data.add_(0.1 * torch.randn_like(weight))
    return model.eval()


def find_problem(model: Model) -> str | None:
    # The last skill and item are ones that training never saw.
    skills = torch.randint(1, SKILLS + 2, (ROWS, STEPS + 1, 1))
    skills = torch.cat([skills, (skills % SKILLS + 1) * torch.randint(2, skills.shape)], 2)
    items = torch.randint(ITEMS + 2, (ROWS, STEPS + 1))
    correct = torch.randint(2, (ROWS, STEPS)).float()
    seen = torch.arange(STEPS + 1).expand(ROWS, -1)
    batch = Batch(skills[:, :-1], items[:, :-1], correct, skills, items, seen, stepwise=True)
    logits = model(batch)
    if logits.shape != seen.shape:
        return f"must return logits of shape [B, A], here {list(seen.shape)}, not {list(logits.shape)}"
    if not logits.isfinite().all() or _differ(model(batch), logits):
        return "must give finite logits, and the same ones each time in eval mode"
    for step in range(STEPS):
        later = torch.arange(STEPS) >= step
        flipped = replace(batch, correct=torch.where(later, 1 - correct, correct))
        if _differ(model(flipped)[:, : step + 1], logits[:, : step + 1]):
            return (
                f"sees future answers: its prediction for attempt {step} changed with the answers from "
                f"attempt {step} on. Use batch.when_asked(states), and no layer that looks ahead"
            )
        cut = Batch(skills[:, : step + 1], items[:, : step + 1], correct[:, : step + 1], skills, items, seen)
        if _differ(model(cut.asking_only(seen[:, step])), logits[:, step, None]):
            return "must answer each question from the attempts it has seen alone, whatever else is asked"
    wider = pad(skills, (0, 1))
    if _differ(model(replace(batch, skills=wider[:, :-1], asked_skills=wider)), logits):
        return "must ignore the zeros that pad an attempt's skills, as ktray.SkillEmbedding does"
    others = torch.arange(ROWS)[:, None] > 0
    if _differ(model(replace(batch, correct=torch.where(others, 1 - correct, correct)))[0], logits[0]):
        return "lets one student's answers change the predictions for another in the same batch"
    return None


def _differ(first: Tensor, second: Tensor) -> bool:
    return first.shape != second.shape or not torch.allclose(first, second, rtol=1e-5, atol=1e-5)
