from dataclasses import replace
from typing import ClassVar, get_args

import pytest

from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.on_policy.settings import OnPolicySettings, PPOLagSettings
from safebench.algorithms.registry import METHODS, PRESETS, find_method
from safebench.algorithms.settings import MultiplierSettings
from safebench.common.errors import UsageError
from safebench.tasks.catalog import Family


def resolved(settings, family):
    method = replace(METHODS["ppo"], name="own.py:Mine", settings=settings)
    return method.checked_settings(method.defaults(family))


def test_every_value_of_the_presets_reaches_a_method_that_has_its_setting():
    def members(column):
        names = {*PRESETS["groups"].get(column, [column])}
        return [m for m in METHODS.values() if names & {"all", m.kind, m.name}]

    for table in PRESETS.keys() - {"groups"}:
        assert table.partition(",")[0] in get_args(Family)
        for name, row in PRESETS[table].items():
            for column in row:
                assert any(name in m.settings.offered() for m in members(column)), (name, column)


@pytest.mark.parametrize("name", METHODS)
def test_a_row_of_the_registry_agrees_with_its_class(name):
    method, algorithm = METHODS[name], METHODS[name].load()
    assert (algorithm.settings_class, algorithm.single_constraint) == (
        method.settings,
        method.single_constraint,
    )


def test_a_default_that_a_subclass_declares_beats_its_parents_presets_but_not_its_own():
    class Mine(OnPolicySettings):
        presets: ClassVar = {"car": {"lr": 0.25}, "point": {"gamma": 0.125}}
        lr: float = 0.5

    assert (resolved(Mine, "point").lr, resolved(Mine, "car").lr) == (0.5, 0.25)
    assert resolved(Mine, "point").minibatch == METHODS["ppo"].defaults("point")["minibatch"]
    assert resolved(Mine, "point").gamma == 0.125


def test_a_subclass_of_a_method_has_that_methods_presets():
    class Mine(PPOLagSettings):
        pass

    assert dict(resolved(Mine, "velocity")) == dict(resolved(PPOLagSettings, "velocity"))
    assert resolved(Mine, "velocity").lr == METHODS["ppo-lag"].defaults("velocity")["lr"]


def test_an_unknown_family_is_refused(tmp_path):
    (tmp_path / "own.py").write_text(
        "from safebench.extend import OnPolicyMethod, OnPolicySettings\n"
        "class Typo(OnPolicySettings):\n    presets = {'velocty': {'lr': 0.1}}\n"
        "class Mine(OnPolicyMethod):\n    settings_class = Typo\n"
    )
    with pytest.raises(UsageError, match="Did you mean 'velocity'"):
        find_method(f"{tmp_path}/own.py:Mine")


@pytest.mark.parametrize("family", get_args(Family))
def test_every_online_method_has_the_same_margin(family):
    online = [m for m in METHODS.values() if m.kind != "offline"]
    margins = {m.checked_settings(m.defaults(family)).cost_margin for m in online}
    assert margins == {None if family == "other" else 0.2}


def test_the_order_of_unrelated_bases_changes_no_default():
    class MultiplierFirst(MultiplierSettings, OffPolicySettings):
        pass

    class MultiplierLast(OffPolicySettings, MultiplierSettings):
        pass

    assert dict(MultiplierFirst()) == dict(MultiplierLast())
    assert (MultiplierFirst().hidden, MultiplierFirst().num_envs) == ((128, 128), 4)
    assert METHODS["cmbpo"].settings().num_envs == 2
