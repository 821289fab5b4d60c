"""Every setting either changes what a method learns, or draws a warning."""

import hashlib
from typing import Literal, get_args, get_origin

import pytest

import safebench
from benchmarks.gpu.methods import arguments_of
from safebench.algorithms.off_policy.settings import SamplerSettings
from safebench.algorithms.registry import METHODS
from safebench.algorithms.settings import Protocol
from safebench.harness.suite import load_suite
from safebench.planning.plan import circumstances, plan_run, task_of
from tests.support.suites import write_suite

OF_THE_LOOP = {*Protocol.model_fields, *SamplerSettings.model_fields, "observation_origin"}
"""They act alike under every method, and tests/training shows each one's effect."""
OF_THE_LOOP |= {"log_kd", "max_error"}  # They need a rise or an excess; their rules have tests.
OF_THE_LOOP |= {"model_patience"}  # It takes long fits; test_ensemble.py has them.
OF_THE_LOOP |= {"critic_warmup"}  # These runs are too short for one; it has a test of its own.
OF_THE_LOOP |= {"calibration_episodes", "training_limit", "training_risk"}  # See test_frontier.py.
TELLING = {"passes": 3, "lr": 0.03, "refit_every": 32, "refit_updates": 4, "m_steps": 3}
"""So that bounds are reached, and what is periodic comes round."""
SOON_COSTLY = {"gamma": 0.1, "critic_lr": 0.1}
"""For the methods that know cost only from their critic, which has to learn it in a few updates."""


def other_values(field, present):
    if get_origin(field.annotation) is Literal:
        return [each for each in get_args(field.annotation) if each != present]
    if isinstance(present, bool):
        return [not present]
    if isinstance(present, tuple):
        return [[1, 2]]
    return [value for value in (0.001, 1, 3, 0, 100, 0.9, 1e-9) if value != present]


def learned(arguments, **settings):
    """A digest of the policy before the run's last step, or None if the settings are refused."""
    quiet = {
        "epochs": 6 if "dataset" in arguments else 1,
        "select_episodes": 0,
        "report_episodes": 1,
    }
    chosen = arguments | {"settings": arguments["settings"] | quiet | settings}
    try:
        trainer = safebench.make_trainer(**chosen | {"steps": 2 * chosen["steps"]}, device="cpu")
    except safebench.UsageError:
        return None
    while trainer.env_steps < chosen["steps"]:
        trainer.step()
    trainer._release()
    weights = b"".join(array.tobytes() for array in trainer.algorithm.policy.weights().values())
    return hashlib.sha256(weights).digest()


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_a_setting_has_an_effect_unless_it_is_called_idle(name, tmp_path):
    arguments, method = arguments_of(name, tmp_path), METHODS[name]
    offered = method.settings.offered()
    arguments["settings"] |= {k: v for k, v in TELLING.items() if k in offered}
    arguments["settings"] |= SOON_COSTLY if name in ("bcq-lag", "cpq") else {}
    plan = plan_run(**arguments)
    present = {k: v for k, v in method.checked_settings(plan.config.settings) if k in offered}
    idle = method.idle(present | circumstances(method, task_of(plan), None))
    unshown = present.keys() - OF_THE_LOOP
    for limit in (2.4, 0.01, 6, 3.2):  # An episode costs about 2.7.
        usual = learned(limited := arguments | {"cost_limit": limit})
        for key in sorted(unshown):
            tried = other_values(method.settings.offered()[key], present[key])
            tried = tried[:3] if key in idle else tried
            if any(learned(limited, **{key: value}) not in (usual, None) for value in tried):
                unshown.remove(key)
        if unshown <= idle.keys():
            break
    assert unshown == idle.keys() & present.keys() - OF_THE_LOOP


def test_only_a_setting_that_was_given_draws_a_warning(caplog):
    safebench.make_trainer(algo="cpo", task="SafetyPointCircle1-v0", settings={"lr": 0.5}).close()
    assert caplog.messages == ["cpo: 'lr' has no effect, since it takes trust-region steps."]


def test_a_grid_over_an_idle_setting_warns_once(tmp_path, caplog):
    text = "algorithms: [{name: cpo, grid: {passes: [1, 50]}}]\ntasks: SafetyPointGoal1-v0"
    assert len(load_suite(write_suite(tmp_path, text)).jobs) == 10
    assert caplog.text.count("'passes' has no effect") == 1
