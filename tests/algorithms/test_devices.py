from contextlib import nullcontext

import numpy as np
import pytest
import torch

from safebench.training.tensor_tree import to_arrays, to_tensors
from tests.algorithms.bandit import OFF_POLICY, ON_POLICY, Bandit, Practice, build
from tests.algorithms.fake_gpu import DEVICE, WrongDevice, fake_gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
each_device = pytest.mark.parametrize("device", [DEVICE, pytest.param("cuda", marks=needs_gpu)])


def on(device):
    return fake_gpu() if device == DEVICE else nullcontext()


def practice_on(name, device, minibatch=32):
    settings = {"minibatch": minibatch}
    settings |= {"rnd_weight": 1, "n_step": 2} if name in OFF_POLICY else {"passes": 1}
    if name in ("trpo", "trpo-lag", "cpo", "pcpo", "crpo"):
        settings["cg_iterations"] = 2
    return Practice(build(name, device=device, **settings), Bandit(16, 2, terminates=False), 2)


def weights(practice):
    return np.concatenate([w.ravel() for w in practice.algorithm.policy.weights().values()])


def test_the_fake_device_catches_stray_tensors_and_counts_read_backs():
    with fake_gpu() as gpu:
        remote = torch.ones(2).to(DEVICE)
        with pytest.raises(WrongDevice):
            remote + torch.ones(2)
        assert gpu.read_backs == 0
        assert (remote * 3).sum().item() == 6
        assert remote.tolist() == [1, 1]
        assert gpu.read_backs == 2


@each_device
@pytest.mark.parametrize("name", ON_POLICY + OFF_POLICY)
def test_updates_agree_with_the_cpu(name, device):
    expected = practice_on(name, "cpu").train(2, count=2)
    with on(device):
        actual = practice_on(name, device).train(2, count=2)
        assert actual.losses == pytest.approx(expected.losses, abs=1e-3)
        assert weights(actual) == pytest.approx(weights(expected), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_POLICY + OFF_POLICY)
def test_more_minibatches_read_no_more_back(name):
    def read_backs(minibatches):
        with fake_gpu() as gpu:
            practice_on(name, DEVICE, 32 // minibatches).train(1, count=2 * minibatches)
        return gpu.read_backs

    assert read_backs(2) == read_backs(1)


@each_device
@pytest.mark.parametrize("name", ["ppo-lag", "sac-lag"])
def test_a_checkpoint_moves_between_devices(name, device):
    def continued(first, second):
        start, moved = practice_on(name, first).train(1, count=2), practice_on(name, second)
        moved.algorithm.load_state_dict(to_tensors(to_arrays(start.algorithm.state_dict())))
        return weights(moved.train(1, count=2))

    expected = continued("cpu", "cpu")
    with on(device):
        assert continued("cpu", device) == pytest.approx(expected, abs=1e-4)
        assert continued(device, "cpu") == pytest.approx(expected, abs=1e-4)
