import pytest

from safebench.algorithms.registry import METHODS


@pytest.mark.parametrize("family", ["point", "point-circle", "car", "velocity", "other"])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_accepts_its_own_presets(name, family):
    declared = METHODS[name].settings
    preset = declared.preset(family)
    settings = declared.from_user(preset, "setting")
    assert {key: getattr(settings, key) for key in preset} == preset


def test_mbpo_keeps_its_own_budget_of_updates_where_sac_has_a_preset():
    mbpo, sac = (METHODS[name].settings for name in ("mbpo-lag", "sac-lag"))
    for key in ("updates_per_step", "warmup_steps"):
        assert mbpo.preset("velocity")[key] == getattr(mbpo(), key) != sac.preset("velocity")[key]
