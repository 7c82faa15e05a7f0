import pytest
import torch

from ktray.models.embeddings import BAGGED_FROM, SkillEmbedding


@pytest.mark.parametrize("width", [3, BAGGED_FROM])
@pytest.mark.parametrize("highest", [9, 11], ids=["known", "some-new"])
def test_an_attempt_gets_the_mean_of_its_skills_wherever_the_zeros_are(width, highest):
    torch.manual_seed(0)
    embedding, correct = SkillEmbedding(9, width, by_answer=True), torch.randint(2, (4, 20))
    skills = (torch.randint(1, highest + 1, (4, 21, 8)) * (torch.rand(4, 21, 8) < 0.2))[:, :-1]
    weight = embedding.weight
    table = torch.cat([0 * weight[:1], weight, weight.mean(0).expand(2, -1, -1)])
    expected = table[skills, correct[..., None]].sum(2) / (skills > 0).sum(2, keepdim=True).clamp(min=1)
    vectors = embedding(skills, correct.float())
    torch.testing.assert_close(vectors, expected)
    gradients = (torch.autograd.grad(own.square().sum(), weight) for own in (vectors, expected))
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(embedding(skills[:, :1], correct)[:, 0], vectors[:, 0])
