from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import font_manager

from ktray.errors import UserError
from ktray.reporting.mastery import MOST_SKILLS, save_mastery_picture, shown_skills, shown_steps
from tests.made_up import AWKWARD


def save(path, labels, attempts):
    rng = np.random.default_rng(0)
    attempted = rng.integers(len(labels), size=(attempts, 1)).tolist()
    mastery = rng.random((attempts + 1, len(labels)))
    save_mastery_picture(
        path, "$ann$\x07", labels, mastery[shown_steps(attempts)], attempted, rng.random(attempts) < 0.6
    )
    return path


@pytest.mark.parametrize("attempts", [0, 30])
def test_names_show_as_typed(tmp_path, attempts):
    text = "".join(ElementTree.parse(save(tmp_path / "m.svg", AWKWARD, attempts)).getroot().itertext())
    assert all(name in text for name in [*AWKWARD, "$ann$"])


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(("name", "start"), [("m.png", b"\x89PNG"), ("m.PDF", b"%PDF")])
def test_installed_fonts_fill_in_other_scripts(tmp_path, name, start):
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no Japanese font is installed")
    assert save(tmp_path / name, AWKWARD, 10).read_bytes().startswith(start)


def test_a_long_history_on_many_skills_stays_small(tmp_path):
    assert save(tmp_path / "m.svg", [f"skill {n}" for n in range(100)], 20_000).stat().st_size < 2_000_000


def test_the_most_practised_skills_are_shown_in_the_order_they_were_met():
    assert shown_skills([[2], [0, 2]], 4) == [2, 0, 1, 3]
    shown = shown_skills([[n] for n in range(100)] + [[99]], 500)
    assert len(shown) == MOST_SKILLS and shown[-1] == 99


def test_another_extension_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"must end in \.png"):
        save(tmp_path / "m.gif", AWKWARD, 3)
