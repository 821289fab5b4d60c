import re

import pytest

from safebench.algorithms.registry import METHODS, find_method
from safebench.cli.main import main
from safebench.common import names
from safebench.common.errors import UsageError
from safebench.common.parsing import spelling


def test_every_name_leads_to_one_of_ours_and_hides_none():
    settings = {name for method in METHODS.values() for name in method.settings.offered()}
    assert set(names.METHODS.values()) <= METHODS.keys()
    assert set(names.SETTINGS.values()) <= settings
    assert not names.METHODS.keys() & set(map(spelling, METHODS))


@pytest.mark.parametrize("blind", [name for name in METHODS if METHODS[name].ignores_cost])
@pytest.mark.parametrize("ending", ["l", "_pid", "Lagr", "-c"])
def test_a_variant_is_never_sent_to_the_method_that_ignores_cost(blind, ending):
    with pytest.raises(UsageError) as refusal:
        find_method(blind + ending)
    for meant in re.findall("Did you mean '(.+?)'", str(refusal.value)):
        assert not METHODS[meant].ignores_cost


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("--algo CPPOPID", "Did you mean 'ppo-lag'"),
        ("--algo sacl", "Did you mean 'sac-lag'"),
        ("--set actor_lr=1", "Here that is 'lr'."),
        ("--set algo_cfgs.lam=1", "Here that is 'gae_lambda'."),
        ("--algo sac --set target_kl=1", "'max_kl', which this method does not have"),
        ("--set total_steps=1", "the argument --steps"),
        ("--env-id X", "Did you mean '--task'"),
        ("--logdir=X", "Did you mean '--out'"),
        ("--batch-size 4", "--set minibatch=VALUE"),
        ("--device gpu", "for a GPU, cuda"),
        ("--task SafetyCarCircle-v0", "bullet_safety_gym:SafetyCarCircle-v0"),
    ],
)
def test_another_librarys_name_is_pointed_to_ours(tmp_path, capsys, words, hint):
    usual = ["--algo", "ppo-lag", "--task", "SafetyPointGoal1-v0", "--out", str(tmp_path)]
    assert main(["train", *usual, *words.split()]) == 2
    assert hint in capsys.readouterr().err
