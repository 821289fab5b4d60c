from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import safebench
from safebench.algorithms.returns import next_rows
from safebench.extend import backward_scan
from tests.support.runs import advance, train, trainer_for

EXAMPLE = Path(__file__).parents[2] / "examples/state_wise.py"


@given(st.integers(1, 7), st.integers(1, 3), st.integers(0, 999))
def test_the_backward_scan_agrees_with_a_loop_over_each_episode(length, envs, seed):
    random = np.random.default_rng(seed)
    cost, beyond = random.random((2, length, envs))
    done = random.random((length, envs)) < 0.3
    valid = np.arange(length)[:, None] < random.integers(1, length + 1, envs)
    expected = np.zeros((length, envs))
    for env in range(envs):
        for t in reversed(range(valid[:, env].sum())):
            is_cut = done[t, env] or t + 1 == valid[:, env].sum()
            later = beyond[t, env] if is_cut else expected[t + 1, env]
            expected[t, env] = max(cost[t, env], 0.9 * later)
    order = next_rows(torch.tensor(valid), torch.tensor(done))[valid]
    values = torch.tensor(cost[valid]), torch.tensor(beyond[valid])
    found = backward_scan(lambda now, later: torch.maximum(now, 0.9 * later), *values, order)
    assert found.tolist() == expected[valid].tolist()


@pytest.mark.parametrize("algo", ["ppo-lag", "sac-lag"])
def test_a_finished_run_gives_back_the_algorithm_that_it_ended_with(tmp_path, algo):
    trainer = trainer_for(tmp_path, algo)
    trainer.run()
    loaded = safebench.load_algorithm(tmp_path)
    for ours, theirs in zip(loaded.parameters(), trainer.algorithm.parameters(), strict=True):
        assert torch.equal(ours, theirs)
    assert loaded.multiplier() == pytest.approx(trainer.algorithm.multiplier())
    obs = np.full(loaded.policy.shape.observation_size, 0.3, np.float32)
    inputs = torch.from_numpy(obs[None])
    assert torch.equal(loaded.features_of([obs]), trainer.algorithm.policy.features(inputs))


def test_the_limit_in_the_critics_units(tmp_path):
    """Episodes end after 10 steps, and a step costs 4. The target is 30 × 0.8."""
    settings = {"gamma": 0.9, "cost_margin": 0.2, "bootstrap_time_limit": True}
    run = {"cost_limit": 30, "task_args": {"cost": 4}, "settings": settings}
    with trainer_for(tmp_path / "off", "sac-lag", **run) as off:
        while off.algorithm.episode_cost is None:
            advance(off, 1)
        limit = off.algorithm.critic_limit(off.collector.buffer)
        assert limit.tolist() == pytest.approx([2.4 * (1 - 0.9**10) / 0.1 / 4])
    with trainer_for(tmp_path / "on", "ppo-lag", **run) as on:
        while on.algorithm.episode_cost is None:
            advance(on, 1)
        assert on.algorithm.critic_limit().tolist() == pytest.approx([2.4 * (1 - 0.9**10) / 0.1])


@pytest.mark.parametrize(
    ("name", "network", "sign"),
    [("StateMultiplierSAC", "weights", -1), ("ReachabilityPPO", "worst", 1)],
)
def test_the_state_wise_examples_train_their_own_networks(tmp_path, name, network, sign):
    """Every step costs 1, far within the limit. So multipliers fall, and the worst cost rises."""
    run = train(tmp_path, f"{EXAMPLE}:{name}", task_args={"cost": 1}, cost_limit=100)
    assert sign * getattr(safebench.load_algorithm(run.path), network).head_bias.item() > 0


def test_corrected_code_may_use_the_folder_of_a_crash_but_not_of_a_checkpoint(tmp_path):
    file = tmp_path / "mine.py"
    code = "from safebench.extend import PPO\nclass Mine(PPO):\n    def advantage(self, r):\n"
    file.write_text(code + "        return r.reward_advantage / (self.progress == 0 or None)")
    for name, seconds in (("early", 60), ("late", 0)):
        with pytest.raises(TypeError):
            train(tmp_path / name, f"{file}:Mine", checkpoint_seconds=seconds)
    file.write_text(code + "        return r.reward_advantage")
    assert train(tmp_path / "early", f"{file}:Mine").is_finished()
    assert len(list(tmp_path.glob("early/.crashed-*/run.json"))) == 1
    with pytest.raises(safebench.UsageError, match="code has changed"):
        train(tmp_path / "late", f"{file}:Mine")
