"""What on-policy methods share: critics, advantages and minibatches.

A method supplies `improve`, which changes the policy given a `Rollout`.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from inspect import ismethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from tianshou.algorithm.algorithm_base import OnPolicyAlgorithm
from torch import Tensor, nn

from safebench.algorithms.base import ActionKinds, Losses, Problem, SafeAlgorithm, UpdateStats
from safebench.algorithms.greedy import greedy_advantage
from safebench.algorithms.lagrangian import penalised
from safebench.algorithms.on_policy.critics import ValueCritics
from safebench.algorithms.on_policy.settings import OnPolicySettings
from safebench.algorithms.returns import generalised_advantages, next_rows
from safebench.common.errors import UsageError
from safebench.data.buffer import CostBuffer, require_costs
from safebench.verdicts.limits import discounted_limit

_SPREAD_MEMORY = 3
_LONGEST_WARMUP = 0.02
_FIRST_CAP, _CAP_UPDATES = 2.5, 40
_LEAST_NOISE_SHARE = 0.75
"""Of what the schedule gives. A policy that sheds its noise sooner stops learning about cost."""


class _RolloutFields(NamedTuple):
    features: Tensor  # [B, inputs]
    act: Tensor  # [B, A]: amounts and then choices; [B] for a Discrete
    log_prob: Tensor  # [B], under the collecting policy
    reward_advantage: Tensor  # [B], standardised
    cost_advantage: Tensor  # [B, C], centred only, so that it keeps the units of cost
    old: Any  # The collecting policy's distribution.


def _on_demand(name: str) -> Any:
    return cached_property(lambda rollout: rollout._fetch(name))


class Rollout(_RolloutFields):
    """The tuple's fields go into every minibatch. The others are gathered only if they are read."""

    reward: Tensor = _on_demand("rew")  # [B]
    cost: Tensor = _on_demand("cost")  # [B, C]
    returns: Tensor = _on_demand("returns")  # [B, S], the value critics' targets
    terminated: Tensor = _on_demand("terminated")  # [B]
    truncated: Tensor = _on_demand("truncated")  # [B]
    next_features: Tensor = _on_demand("next_features")  # [B, inputs]
    next_row: Tensor = _on_demand("next_row")
    """[B]: the whole rollout's row with the episode's next step, or -1 if it has none."""

    def _fetch(self, name: str) -> Tensor:
        raise UsageError(f"a traced step has only the first six fields of a rollout, not {name}.")

    def fetching(self, fetch: Callable[[str], Tensor]) -> "Rollout":
        vars(self)["_fetch"] = cache(fetch)
        return self

    def _replace(self, **changes: Any) -> "Rollout":
        return super()._replace(**changes).fetching(self._fetch)

    def rows(self, index: Tensor) -> "Rollout":
        picked: Any = [part.index_select(0, index) for part in self[:-1]]
        batch = Rollout._make([*picked, self.old.rows(index)])
        return batch.fetching(lambda name: self._fetch(name).index_select(0, index))

    def split(self, size: int) -> Iterator["Rollout"]:
        """Successive minibatches, as views."""
        count, fields = len(self.act) // size, len(self) - 1
        columns = (*self[:fields], *self.old)
        parts = (part.split(size) if len(part) > 1 else [part] * count for part in columns)
        for place, row in enumerate(zip(*parts, strict=True)):
            batch = Rollout._make([*row[:fields], self.old._make(row[fields:])])
            vars(batch)["_fetch"] = partial(self._fetch_part, size, place)
            yield batch

    def _fetch_part(self, size: int, place: int, name: str) -> Tensor:
        return self._fetch(name)[place * size : (place + 1) * size]

    def ratio(self, distribution: Any) -> Tensor:
        """ρ [B]: how much likelier each action is under `distribution` than when it was taken."""
        return torch.exp(distribution.log_prob(self.act) - self.log_prob)


def stochastic_policy(problem: Problem, settings: OnPolicySettings) -> dict[str, Any]:
    kinds = {"continuous": "gaussian", "discrete": "categorical", "mixed": "mixed"}
    return {"kind": kinds[problem.actions], "std": settings.first_std}


class OnPolicyMethod(SafeAlgorithm, OnPolicyAlgorithm):
    settings: OnPolicySettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("_warmup_left",)
    action_kinds: ActionKinds = ("continuous", "discrete", "mixed")
    learns_cost: ClassVar[bool] = True
    """Without it there are no cost critics, and `cost_advantage` has no columns."""

    def __init__(self, problem: Problem, settings: OnPolicySettings) -> None:
        super().__init__(problem, settings)
        updates = problem.steps / (settings.collect_steps * settings.action_repeat)
        self._warmup_left = min(settings.critic_warmup, int(_LONGEST_WARMUP * updates))
        signals = 1 + self.num_constraints * self.learns_cost
        encoder = self._new_encoder(problem, settings)
        self.critics = ValueCritics(self.policy.input_size, signals, settings, encoder).to(
            self.device
        )
        self.cost_spread = nn.Buffer(torch.ones(signals - 1).to(self.device))
        """[C]: the running deviation of cost advantages. A weight on cost is in this unit, as
        reward advantages are standardised."""
        self._advantage_spread = nn.Buffer(torch.ones(()).to(self.device))
        self._spread_updates = nn.Buffer(torch.zeros(signals - 1).to(self.device))
        self.critic_optimizer = self.add_optimizer(self.critics, "critic_lr")
        self.policy_optimizer = self.add_optimizer(self.policy, "lr")

    def policy_options(self, problem: Problem, settings: OnPolicySettings) -> dict[str, Any]:
        return stochastic_policy(problem, settings)

    def steps_to_collect(self) -> int:
        """How many real steps the method wants for its next update."""
        return self.settings.collect_steps

    def improve(self, rollout: Rollout) -> Losses:
        raise NotImplementedError(f"{type(self).__name__} must define improve")

    def weight_of_price(self) -> np.ndarray:
        return (self.cost_spread / self._advantage_spread).numpy(force=True)

    def multiplier_cap(self, steps: float) -> float:
        """Beyond a few, a weight pays only for a faint cost signal, which takes many updates to
        average. Before that, the signal's noise would only drown reward."""
        updates = steps / (self.settings.collect_steps * self.settings.action_repeat)
        return _FIRST_CAP * (1 + updates / _CAP_UPDATES) ** 2

    def penalised_advantage(self, rollout: Rollout) -> Tensor:
        """(A_r - λ·A_c) / (1 + Σλ) [B], under the method's `multiplier`."""
        multiplier: Any = self.multiplier()
        by_row = self.row_multipliers(self.tensor(multiplier), rollout)
        return penalised(
            rollout.reward_advantage, rollout.cost_advantage / self.cost_spread, by_row
        )

    def critic_limit(self) -> Tensor:
        """[C]: the cost critics' value at the start of an episode that just meets its target."""
        room = self.cost_room()
        return self.tensor(discounted_limit(room, self.episode_length, self.settings.cost_discount))

    def rewards(self, steps: dict[str, Tensor]) -> Tensor:
        """The reward [T, N] to learn from. Recorded rewards are never changed."""
        return steps["rew"]

    def update(self, buffer: CostBuffer, *_: Any, **__: Any) -> UpdateStats:
        """One update on all of `buffer`. The settings give the minibatch and the passes."""
        require_costs(buffer)
        return self._update_with_batch(buffer.time_major())

    def _update_with_batch(self, batch: dict[str, Tensor], *_: Any, **__: Any) -> UpdateStats:
        self.apply_rates()
        self.follow_limit()
        batch = batch | {"cost": self.costs(batch)}
        valid = batch["valid"].flatten()
        kept = None if valid.cpu().all() else valid.cpu().nonzero()[:, 0].to(self.device)

        def flat(values: Tensor) -> Tensor:
            return values.flatten(0, 1) if kept is None else values.flatten(0, 1)[kept]

        def fetch(name: str) -> Tensor:
            if name == "next_features":
                return self.policy.features(flat(batch["obs_next"]))
            if name == "next_row":
                return flat(next_rows(batch["valid"], batch["done"]))
            return returns if name == "returns" else flat(batch[name])

        with torch.no_grad():
            features = self.policy.features(batch["obs"])
            advantages, returns = map(flat, self.advantages_and_returns(batch, features))
            features, act = flat(features), flat(batch["act"])
            old = self.policy.distribution(features)
            old = old._make(part.contiguous() for part in old)  # Its rows are gathered often.
            advantages = advantages - advantages.mean(0)
            self._advantage_spread.copy_(advantages[:, 0].square().mean().sqrt() + 1e-8)
            reward_advantage = advantages[:, 0] / self._advantage_spread
            rollout = Rollout(
                features, act, old.log_prob(act), reward_advantage, advantages[:, 1:], old
            ).fetching(fetch)
            self._follow_cost_spread(rollout.cost, rollout.cost_advantage)
            if self.learns_cost and (layout := self.policy.shape.actions).is_whole.any():
                advantage = greedy_advantage(old, act, rollout.cost_advantage, layout)
                self.observe_greedy_advantage(advantage)
        losses = {} if self._warmup_left else self.improve(rollout) or {}
        self._warmup_left = max(self._warmup_left - 1, 0)
        losses |= self._fit_critics(features, returns) | {"entropy": old.entropy().mean()}
        self._limit_std()
        # Last, so that the update saw observations exactly as the collecting policy did.
        self.observe_inputs(flat(batch["obs"]))
        return UpdateStats.read_back(losses)

    def advantages_and_returns(
        self, steps: dict[str, Tensor], features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Both [T, N, S]."""
        signals = torch.cat([self.rewards(steps)[..., None], steps["cost"]], dim=-1)
        value_of = partial(self.runner.run_eagerly, self.critics.values)  # In their precision.
        values = value_of(features.flatten(0, 1)).unflatten(0, features.shape[:2])
        # The next row holds the next state's value, except where an episode or the rollout ends.
        next_values, ends = values.roll(-1, 0), steps["done"].cpu().clone()
        ends[-1] = True
        t, n = ends.nonzero().to(self.device).unbind(1)
        next_values[t, n] = value_of(self.policy.features(steps["obs_next"][t, n]))
        advantages = generalised_advantages(
            signals[..., : values.shape[-1]],
            values,
            next_values,
            steps[self.settings.terminal],
            steps["done"],
            self.discounts[: values.shape[-1]],
            self.settings.gae_lambda,
        )
        return advantages, advantages + values

    def descend(
        self,
        rollout: Rollout,
        loss: Callable[[Rollout, Any], Tensor],
        max_kl: float | None = None,
    ) -> Losses:
        """Minibatch Adam on `loss(minibatch, current distribution)`, for `passes` passes.

        It stops early after a pass that ends more than `max_kl` from `rollout.old`. Only a `loss`
        that is a method is traced, since a local function is another one at each update.
        """
        for _ in range(self.settings.passes):
            order, size = self._shuffle(len(rollout.act))
            run = self._runner_for(size) if ismethod(loss) else self.runner.run_eagerly
            for batch in rollout.rows(order).split(size):
                found = run(self._policy_step, batch, loss)
            value = found.pop("loss")
            kl = batch.old.kl(batch.old._make(found.values())).mean()
            if max_kl is not None and kl > max_kl:
                break
        return {"policy": value, "kl": kl}

    def shuffled(self, rows: int) -> Iterator[Tensor]:
        """One pass of minibatch indices."""
        order, size = self._shuffle(rows)
        return iter(order.split(size))

    def _shuffle(self, rows: int) -> tuple[Tensor, int]:
        """Every row, and the first ones again to fill the last minibatch; a minibatch's size."""
        order = torch.randperm(rows, generator=self.generator)
        size = min(self.settings.minibatch, rows)
        return torch.cat([order, order[: -rows % size]]).to(self.device), size

    def _runner_for(self, size: int) -> Callable[..., Losses]:
        """A rollout that fills no minibatch may have another size each time, so is not traced."""
        return self.runner.run if size == self.settings.minibatch else self.runner.run_eagerly

    def _policy_step(self, batch: Rollout, loss: Callable[[Rollout, Any], Tensor]) -> Losses:
        """Gives the loss, and the parts of the distribution at which it was taken."""
        distribution = self.policy.distribution(batch.features)
        self.policy_optimizer.step(value := loss(batch, distribution) + distribution.overshoot())
        return {"loss": value} | {k: part.detach() for k, part in distribution._asdict().items()}

    def _critic_step(self, features: Tensor, targets: Tensor) -> Losses:
        self.critic_optimizer.step(loss := self.critics.loss(features, targets))
        return {"critics": loss}

    def _follow_cost_spread(self, cost: Tensor, advantage: Tensor) -> None:
        if self.learns_cost:
            varied = cost.amax(0) > cost.amin(0)  # Otherwise advantages are the critic's own noise.
            self._spread_updates.add_(varied)
            rate = varied / self._spread_updates.clamp(1, _SPREAD_MEMORY)
            self.cost_spread.lerp_(advantage.square().mean(0).sqrt() + 1e-8, rate)

    def _fit_critics(self, features: Tensor, returns: Tensor) -> Losses:
        targets = self.critics.rescale_to(returns)
        for _ in range(self.settings.critic_passes):
            order, size = self._shuffle(len(features))
            inputs, wanted = features.index_select(0, order), targets.index_select(1, order)
            for batch in zip(inputs.split(size), wanted.split(size, dim=1), strict=True):
                losses = self._runner_for(size)(self._critic_step, *batch)
        return losses

    @torch.no_grad()
    def _limit_std(self) -> None:
        first, final = self.settings.first_std, self.settings.final_std
        if final is not None and self.policy.learns_std:
            most = self.annealed(first, final)
            least = max(_LEAST_NOISE_SHARE * most, min(first, final))
            self.policy.log_std.clamp_(math.log(least), math.log(most))
