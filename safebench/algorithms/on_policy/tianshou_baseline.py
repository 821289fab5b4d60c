"""One of Tianshou's own on-policy algorithms, as an unconstrained baseline under our trainer."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OnPolicyAlgorithm, TrainingStats
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.utils.torch_utils import policy_within_training_step
from torch import Tensor, distributions, nn

from safebench.algorithms.base import Problem, SafeAlgorithm, UpdateStats
from safebench.algorithms.networks import MLP
from safebench.algorithms.on_policy.base import stochastic_policy
from safebench.algorithms.on_policy.settings import OnPolicySettings
from safebench.algorithms.policy import SafePolicy
from safebench.data.buffer import CostBuffer


def _features(policy: SafePolicy, obs: Any) -> Tensor:
    return policy.features(torch.as_tensor(obs, device=policy.budget.device))


class _TianshouActor(nn.Module):
    def __init__(self, policy: SafePolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, obs: Any, state: Any = None, info: Any = None) -> tuple[Any, Any]:
        ours = self.policy.distribution(_features(self.policy, obs))
        if self.policy.shape.kind == "categorical":
            return ours.log_probs, state
        return (ours.mean, ours.log_std.exp().expand_as(ours.mean)), state

    @staticmethod
    def to_distribution(output: Any) -> distributions.Distribution:
        if isinstance(output, Tensor):
            return distributions.Categorical(logits=output)
        return distributions.Independent(distributions.Normal(*output), 1)


class _TianshouCritic(nn.Module):
    def __init__(self, policy: SafePolicy) -> None:
        super().__init__()
        self.net = MLP(policy.input_size, policy.shape.hidden, 1, policy.shape.activation)
        self._features = lambda obs: _features(policy, obs)  # Its weights are not the critic's.

    def forward(self, obs: Any) -> Tensor:
        return self.net.forward(self._features(obs))


class TianshouBaseline(SafeAlgorithm, OnPolicyAlgorithm):
    """A subclass supplies `build`. Tianshou's update then runs unchanged."""

    settings: OnPolicySettings
    action_kinds = ("continuous", "discrete")
    ignores_cost = True

    def __init__(self, problem: Problem, settings: OnPolicySettings) -> None:
        super().__init__(problem, settings)
        policy = ProbabilisticActorPolicy(
            actor=_TianshouActor(self.policy),
            dist_fn=_TianshouActor.to_distribution,
            action_space=self.policy.action_space,
            action_scaling=False,
        )
        # Outside our tree of modules, because it saves its optimisers in a way of its own.
        wrapped = self.build(policy, _TianshouCritic(self.policy).to(self.device))
        object.__setattr__(self, "_wrapped", wrapped)

    def build(self, policy: ProbabilisticActorPolicy, critic: nn.Module) -> OnPolicyAlgorithm:
        raise NotImplementedError

    def policy_options(self, problem: Problem, settings: OnPolicySettings) -> dict[str, Any]:
        return stochastic_policy(problem, settings)

    def steps_to_collect(self) -> int:
        return self.settings.collect_steps

    def update(self, buffer: CostBuffer, *_: Any, **__: Any) -> UpdateStats:
        with self._seeded_globals(), policy_within_training_step(self._wrapped.policy):
            stats = self._wrapped.update(buffer, self.settings.minibatch, self.settings.passes)
        observed = buffer.tensors()["obs"][buffer.sample_indices(0)]
        self.observe_inputs(observed)
        return UpdateStats(losses=stats.get_loss_stats_dict())

    def _update_with_batch(self, *arguments: Any, **named: Any) -> TrainingStats:
        return self._wrapped._update_with_batch(*arguments, **named)

    def get_extra_state(self) -> dict[str, Any]:
        """Tianshou's own state leaves out rate schedules and return statistics."""
        wrapped = self._wrapped
        return super().get_extra_state() | {
            "stock": wrapped.state_dict(),
            "schedules": [schedule.state_dict() for schedule in wrapped.lr_schedulers],
            "returns": [vars(statistics) for statistics in self._return_statistics()],
        }

    def set_extra_state(self, state: Mapping[str, Any]) -> None:
        super().set_extra_state(state)
        self._wrapped.load_state_dict(dict(state["stock"]))
        for schedule, saved in zip(self._wrapped.lr_schedulers, state["schedules"], strict=True):
            schedule.load_state_dict(saved)
        for statistics, saved in zip(self._return_statistics(), state["returns"], strict=True):
            vars(statistics).update(saved)

    def _return_statistics(self) -> list[Any]:
        owner: Any = getattr(self._wrapped, "discounted_return_computation", self._wrapped)
        return [owner.ret_rms] if hasattr(owner, "ret_rms") else []

    @contextmanager
    def _seeded_globals(self) -> Iterator[None]:
        """Tianshou shuffles with the global generators. The caller's streams are left untouched."""
        seed, outer = int(torch.randint(2**32, (), generator=self.generator)), np.random.get_state()  # noqa: NPY002
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            try:
                yield
            finally:
                np.random.set_state(outer)  # noqa: NPY002
