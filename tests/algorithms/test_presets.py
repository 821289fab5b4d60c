from typing import ClassVar, get_args

import pytest

from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.on_policy.settings import OnPolicySettings
from safebench.algorithms.registry import METHODS
from safebench.algorithms.settings import MultiplierSettings
from safebench.tasks.catalog import Family


@pytest.mark.parametrize("family", get_args(Family))
@pytest.mark.parametrize("name", METHODS)
def test_every_method_accepts_its_own_presets(name, family):
    declared = METHODS[name].settings
    preset = declared.preset(family)
    settings = declared.from_user(preset, "setting")
    assert {key: getattr(settings, key) for key in preset} == preset


def test_mbpo_keeps_its_own_budget_of_updates_where_sac_has_a_preset():
    mbpo, sac = (METHODS[name].settings for name in ("mbpo-lag", "sac-lag"))
    for key in ("updates_per_step", "warmup_steps"):
        resolved = getattr(mbpo(**mbpo.preset("velocity")), key)
        assert resolved == getattr(mbpo(), key) != sac.preset("velocity")[key]


def test_a_default_that_a_subclass_declares_beats_its_parents_presets_but_not_its_own():
    class Mine(OnPolicySettings):
        presets: ClassVar = {"car": {"lr": 0.25}}
        lr: float = 0.5

    def resolved(family):
        return Mine.from_user(Mine.preset(family), "setting")

    assert (resolved("point").lr, resolved("car").lr) == (0.5, 0.25)
    assert resolved("point").minibatch == OnPolicySettings.preset("point")["minibatch"]


def test_crowded_point_tasks_start_from_the_presets_of_point():
    plain, crowded = (METHODS["cpo"].settings.preset(name) for name in ("point", "point-crowded"))
    assert crowded["excess_gain"] == plain["excess_gain"]
    assert (crowded["critic_passes"], plain["critic_passes"]) == (2, 1)


@pytest.mark.parametrize("family", get_args(Family))
def test_every_method_has_the_same_margin_on_a_task(family):
    settings = [
        method.checked_settings(method.settings.preset(family)) for method in METHODS.values()
    ]
    assert len({each.cost_margin for each in settings}) == 1


def test_the_order_of_unrelated_bases_changes_no_default():
    class MultiplierFirst(MultiplierSettings, OffPolicySettings):
        pass

    class MultiplierLast(OffPolicySettings, MultiplierSettings):
        pass

    assert dict(MultiplierFirst()) == dict(MultiplierLast())
    assert (MultiplierFirst().hidden, MultiplierFirst().num_envs) == ((128, 128), 4)
    assert METHODS["cmbpo"].settings().num_envs == 2
