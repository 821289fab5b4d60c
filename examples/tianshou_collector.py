"""A plain Tianshou script: its own policy and collector on a batched task, and each episode's cost.

python examples/tianshou_collector.py
"""

from tianshou.algorithm.modelfree.ddpg import ContinuousDeterministicPolicy
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.utils.net.common import Net
from tianshou.utils.net.continuous import ContinuousActorDeterministic

import safebench


def print_cost(episode: Batch) -> None:
    print(f"reward {episode.rew.sum():.1f}, cost {episode.info.cost.sum():.0f}")


envs = safebench.make_vec("SafetyPointCircle1-v0", 4)
net = Net(state_shape=envs.single_observation_space.shape, hidden_sizes=[64, 64])
actor = ContinuousActorDeterministic(
    preprocess_net=net, action_shape=envs.single_action_space.shape
)
policy = ContinuousDeterministicPolicy(actor=actor, action_space=envs.single_action_space)
collector = Collector(policy, envs, VectorReplayBuffer(4000, 4), on_episode_done_hook=print_cost)
collector.collect(n_episode=6, reset_before_collect=True)
