import pytest

from ktray.models.table import MODELS
from tests.search.test_scheduler import BASE, RANGES, drive

SEARCH = BASE | {"search": RANGES | {"model.cell": {"choice": ["lstm", "gru"]}}, "lookahead": 2}


@pytest.mark.parametrize(("sampler", "samples"), [("random", 8), ("qmc", 8), ("gp", 8), ("nsga2", 16)])
def test_each_sampler_makes_a_search_of_its_own_whatever_the_timing(sampler, samples):
    space = SEARCH | {"samples": samples}
    alone, wide = (drive(space | {"sampler": sampler}, workers=workers)[0].study() for workers in (1, 5))
    assert alone == wide and len(alone.configurations) == samples
    assert alone.configurations != drive(space)[0].study().configurations


def test_a_sample_is_labelled_by_its_own_models_ranges():
    space = {"data": BASE["data"], "search": {"model.type": ["dkt", "antm", "ratchet"]}, "ranges": "model"}
    configurations = drive(space | {"samples": 1})[0].study().configurations
    assert len(configurations) == 3
    for label in (configuration.label for configuration in configurations):
        assert label.keys() == {"model.type", *MODELS[label["model.type"]].search_ranges}
