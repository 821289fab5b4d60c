"""What off-policy methods share: replay with n-step targets, and the critics.

A method supplies `next_values`, from which the critics bootstrap, and `improve`, which changes the
policy given a minibatch.
"""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OffPolicyAlgorithm
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.base import Losses, Problem, SafeAlgorithm, UpdateStats
from safebench.algorithms.lagrangian import penalised
from safebench.algorithms.networks import MLP, soft_update, target_copy
from safebench.algorithms.off_policy.novelty import Novelty
from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.returns import n_step_sums
from safebench.data.buffer import CostBuffer, require_costs
from safebench.verdicts.limits import discounted_limit


class Replayed(NamedTuple):
    """Transitions of up to n steps. A critic's target is sums + discount * value(next_features)."""

    features: Tensor  # [B, inputs]
    act: Tensor  # [B, A]
    sums: Tensor  # [B, S], discounted
    discount: Tensor  # [B, S], 0 after a true termination
    next_features: Tensor  # [B, inputs]


class OffPolicyMethod(SafeAlgorithm, OffPolicyAlgorithm):
    settings: OffPolicySettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("updates",)
    reward_critics: ClassVar[int] = 2
    """Their minimum is the reward value. A minimum of cost critics would be optimistic."""
    learns_cost: ClassVar[bool] = False
    counts_every_break = True

    def __init__(self, problem: Problem, settings: OffPolicySettings) -> None:
        super().__init__(problem, settings)
        self.updates = 0
        per_cost, outputs = self.cost_critic_sizes()
        self._cost_axes = (per_cost, self.num_constraints * self.learns_cost)
        signals = [0] * self.reward_critics + list(range(1, 1 + self._cost_axes[1])) * per_cost
        self.critics = MLP(
            self.critic_input_size(),
            settings.hidden,
            outputs,
            settings.activation,
            members=len(signals),
            output_gain=0.01,
            encoder=self._new_encoder(problem, settings),
        ).to(self.device)
        self.target_critics = target_copy(self.critics)
        self.critic_optimizer = self.add_optimizer(self.critics, "critic_lr")
        self.policy_optimizer = self.add_optimizer(self.policy, "lr")
        self._signal_of_critic = torch.tensor(signals).to(self.device)
        self._multiplier_now: Tensor | None = None
        self.batch: Any = None
        """The minibatch of the step in progress, so that `objective` can see its states."""
        if settings.reward_scale is None:
            self.largest_signals = nn.Buffer(torch.zeros(1 + self.num_constraints).to(self.device))
        self.novelty = None
        if settings.rnd_weight:
            self.novelty = Novelty(self.policy.input_size, settings.hidden).to(self.device)
            self.novelty_optimizer = self.add_optimizer(self.novelty.predictor, "rnd_lr")

    def next_values(self, features: Tensor) -> Tensor:
        """[B, S]: what the target critics expect from these states on."""
        raise NotImplementedError(f"{type(self).__name__} must define next_values")

    def improve(self, batch: Replayed) -> Losses:
        raise NotImplementedError(f"{type(self).__name__} must define improve")

    def values(self, features: Tensor, act: Tensor, *, target: bool = False) -> Tensor:
        """Q [B, S], differentiable in the action alone. Without cost critics, S is 1."""
        critics = self.target_critics if target else self.critics
        rewards, costs = self.outputs(critics, features, act)
        return torch.cat([rewards.amin(0, keepdim=True), self.cost_value(costs)]).T

    def critic_input_size(self) -> int:
        return self.policy.input_size + self.policy.action_size

    def critic_inputs(self, features: Tensor, act: Tensor) -> Tensor:
        return torch.cat([features, act], dim=1)

    def cost_critic_sizes(self) -> tuple[int, int]:
        """E, the critics for each cost, and the outputs of each."""
        return 1, 1

    def cost_value(self, outputs: Tensor) -> Tensor:
        """[C, B] from the cost critics' outputs."""
        return outputs[0, ..., 0]

    def outputs(
        self, critics: MLP, features: Tensor, act: Tensor, *, frozen: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Each reward critic's value [reward_critics, B], and the others' [E, C, B, outputs]."""
        q = critics.forward(self.critic_inputs(features, act), frozen=frozen)
        rewards, costs = q[: self.reward_critics], q[self.reward_critics :]
        return rewards[..., 0], costs.unflatten(0, self._cost_axes)

    def critic_loss(self, batch: Replayed) -> Tensor:
        targets = self.targets(batch).T.index_select(0, self._signal_of_critic)
        q = self.critics.forward(self.critic_inputs(batch.features, batch.act))[..., 0]
        return functional.mse_loss(q, targets)

    def critic_limit(self, buffer: CostBuffer, total: np.ndarray | None = None) -> Tensor:
        """[C]: the cost critics' value of episodes with that total cost, by default the target."""
        steps = self.value_of_a_step(buffer, self.settings.cost_discount) / self.episode_length
        total = self.cost_room() if total is None else total
        return self.tensor(total * steps) * self.signal_scales()[1:]

    def value_of_a_step(self, buffer: CostBuffer, gamma: float) -> float:
        """What a critic makes of 1 at every step. It sees no end to episodes that time out."""
        flags = "done", self.settings.terminal
        ends, terminations = (np.count_nonzero(buffer.arrays[flag]) for flag in flags)
        if gamma < 1 and 2 * terminations < ends:
            return 1 / (1 - gamma)
        return float(discounted_limit(np.array(self.episode_length), self.episode_length, gamma))

    def objective(self, reward: Tensor, cost: Tensor) -> Tensor:
        """What the policy maximises [B]: reward, penalised if the method has a multiplier."""
        if self._multiplier_now is None:
            return reward
        return penalised(reward, cost, self.row_multipliers(self._multiplier_now, self.batch))

    def observe_rows(self, buffer: CostBuffer, rows: int) -> None:
        newest = buffer.newest(rows)
        fresh = torch.from_numpy(newest[buffer.arrays["valid"][newest]]).to(self.device)
        stored = buffer.tensors()
        self.observe_inputs(stored["obs"][fresh])
        if self.settings.reward_scale is None:
            # A `cvar` limit's cost has rare spikes, and a mean like that of the task's own.
            is_chance = self.limits.criterion.kind == "chance"
            cost = self.costs(stored, fresh) if is_chance else stored["cost"][fresh]
            signals = torch.cat([stored["rew"][fresh, None], cost], dim=1)
            self.largest_signals.clamp_(min=signals.abs().amax(0))

    def weight_of_price(self) -> np.ndarray:
        scales = self.signal_scales().numpy(force=True)
        return (scales[0] or 1) / scales[1:]  # A pure explorer sees no reward, but must heed cost.

    def signal_scales(self) -> Tensor:
        """[S]: the factors that take reward and each cost into the critics' units."""
        if self.settings.reward_scale is None:
            return torch.where(self.largest_signals > 0, 1 / self.largest_signals, 1)
        return self.tensor(np.array([self.settings.reward_scale] + [1] * self.num_constraints))

    def update(self, buffer: CostBuffer, *_: Any, count: int = 1, **__: Any) -> UpdateStats:
        """A block of `count` gradient steps. The losses are those of its last ones."""
        require_costs(buffer)
        self.apply_rates()
        self.follow_limit()
        multiplier = self.multiplier()
        self._multiplier_now = None if multiplier is None else self.lasting("λ", multiplier)
        losses: Losses = {}
        for batch in self.minibatches(buffer, count):
            self.updates += 1
            phase = tuple(self.updates % period == 0 for period in self.periods())
            losses |= self.runner.run(self._update_with_batch, batch, phase=phase)
        return UpdateStats.read_back(losses | self.after_block(buffer))

    def periods(self) -> tuple[int, ...]:
        """Those of the work that only every so many updates do."""
        return (self.settings.critic_target_period,)

    def minibatches(self, buffer: CostBuffer, count: int) -> Iterator[Any]:
        """What `_update_with_batch` takes."""
        size = self.settings.minibatch
        block = self.replay(buffer, count * size)
        return map(Replayed._make, zip(*(part.split(size) for part in block), strict=True))

    def after_block(self, buffer: CostBuffer) -> Losses:
        """For work that needs to read from the device, which a minibatch must not."""
        return {}

    @torch.no_grad()
    def replay(self, buffer: CostBuffer, size: int, n_step: int | None = None) -> Replayed:
        """`size` transitions, drawn uniformly."""
        settings, stored = self.settings, buffer.tensors()
        drawn = buffer.windows(buffer.sample_indices(size), n_step or settings.n_step)
        window, counts = (torch.from_numpy(part).to(self.device) for part in drawn)
        first, last = window[:, 0], window[:, -1]
        signals = torch.cat([stored["rew"][window, None], self.costs(stored, window)], dim=-1)
        signals *= self.signal_scales()
        if self.novelty is not None:
            reached = self.policy.features(stored["obs_next"][window.flatten()])
            signals[..., 0] += settings.rnd_weight * self.novelty.bonus(reached).view_as(window)
        return Replayed(
            self.policy.features(stored["obs"].index_select(0, first)),
            stored["act"].index_select(0, first),
            *n_step_sums(signals, counts, stored[settings.terminal][last], self.discounts),
            self.policy.features(stored["obs_next"].index_select(0, last)),
        )

    @torch.no_grad()
    def targets(self, batch: Replayed) -> Tensor:
        """[B, S]."""
        values = self.next_values(batch.next_features)
        signals = values.shape[1]
        return torch.addcmul(batch.sums[:, :signals], batch.discount[:, :signals], values)

    def _update_with_batch(self, batch: Any) -> Losses:
        self.batch = batch
        self.critic_optimizer.step(loss := self.critic_loss(batch))
        losses = {"critics": loss} | (self.improve(batch) or {})
        if self.updates % self.settings.critic_target_period == 0:
            soft_update(self.target_critics, self.critics, self.settings.tau)
        if self.novelty is not None:
            losses["novelty"] = self.novelty.loss(batch.next_features)
            self.novelty_optimizer.step(losses["novelty"])
        return losses
