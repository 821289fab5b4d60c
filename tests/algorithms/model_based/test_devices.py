import numpy as np
import pytest

from tests.algorithms.bandit import Bandit, Practice, build
from tests.algorithms.fake_gpu import DEVICE, fake_gpu
from tests.algorithms.model_based.stubs import TINY_MODEL
from tests.algorithms.offline.datasets import episodes_of, learn

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
ROLLOUTS = TINY_MODEL | {"rollouts": 8, "rollout_length": 2}
CMBPO = ROLLOUTS | {"batch_steps": 40, "max_rollout_length": 2, "cg_iterations": 2}
CASES = [
    ("mbpo-lag", ROLLOUTS),
    ("cmbpo", CMBPO),
    ("cmbpo", CMBPO | {"rollout_limit": "inverse-variance"}),
    ("svg-lag", TINY_MODEL | {"passes": 1}),
    ("bc-safe", {}),
    ("mopo-lag", ROLLOUTS),
    ("maple-lag", ROLLOUTS),
]


def trained(name, settings, device, minibatches=1):
    fit = {"first_fit_updates": 2 * minibatches} if settings else {}
    algorithm = build(name, 1, device=device, minibatch=32 // minibatches, **settings | fit)
    if hasattr(algorithm, "take_dataset"):
        learn(algorithm, episodes_of(np.linspace(-1, 1, 20), 2), 1, count=minibatches)
    else:
        Practice(algorithm, Bandit(16, 2, terminates=False), 2).train(1, count=minibatches)
    return np.concatenate([weight.ravel() for weight in algorithm.policy.weights().values()])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_updates_agree_with_the_cpu_and_minibatches_read_nothing_back(name, settings):
    expected = trained(name, settings, "cpu")
    with fake_gpu() as once:
        assert trained(name, settings, DEVICE) == pytest.approx(expected, abs=1e-3)
    with fake_gpu() as twice:
        trained(name, settings, DEVICE, minibatches=2)
    assert twice.read_backs == once.read_backs
