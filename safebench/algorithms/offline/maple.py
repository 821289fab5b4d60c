"""Offline model-based adaptable policy learning (Chen et al. 2021), with MOPO's treatment of cost.

A recurrent policy infers which dynamics it faces. Each rollout keeps one member, or there would be
nothing to infer. The pool holds whole segments, real ones too, each with the policy's state at its
start. The critics have their own memory, which starts afresh in each segment as the member does.

Unlike the authors' code, it clips neither rewards nor value targets.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.model_based.pool import Steps, join, stack
from safebench.algorithms.networks import Memory
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.offline.mopo import MOPOLag
from safebench.algorithms.offline.settings import MAPLELagSettings
from safebench.data.buffer import CostBuffer

_PER_STEP = ("act", "rew", "cost", "terminated", "valid")


class MAPLELag(MOPOLag):
    """Here `sample` and `values` take the observation, the policy's context and the critics'."""

    settings: MAPLELagSettings

    def __init__(self, problem: Problem, settings: MAPLELagSettings) -> None:
        super().__init__(problem, settings)
        self._observed = self.policy.shape.observed_size
        inputs = self._observed + self.policy.action_size
        self.critic_memory = Memory(inputs, settings.memory, settings.context).to(self.device)
        both = torch.nn.ModuleList([self.critics, self.critic_memory])
        self.critic_optimizer = self.add_optimizer(both, "critic_lr")
        self._with_both_contexts = torch.zeros(0, device=self.device)

    def policy_options(self, problem: Problem, settings: Any) -> dict[str, Any]:
        return {"kind": "squashed", "memory": settings.memory, "context": settings.context}

    def sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return super().sample(features[:, : self.policy.input_size])

    def values(self, features: Tensor, act: Tensor, *, target: bool = False) -> Tensor:
        seen = [features[:, : self._observed], features[:, self.policy.input_size :]]
        return super().values(torch.cat(seen, dim=1), act, target=target)

    def improve(self, batch: Replayed) -> Losses:
        return super().improve(batch._replace(features=self._with_both_contexts))

    @torch.no_grad()
    def hidden_states(self, buffer: CostBuffer) -> Tensor:
        """[N, memory]: what the policy would remember at each of the dataset's rows."""
        stored, size = buffer.tensors(), self.model.observation_size
        hidden = stored["obs"].new_zeros(len(buffer), self.settings.memory)
        longest_first = np.argsort(-self.lengths, kind="stable")
        rows = torch.from_numpy(self.first_rows[longest_first]).to(self.device)
        inputs = self.policy.acting.first_input(stored["obs"][rows, :size])
        for step in range(1, self.lengths.max() + 1):
            hidden[rows] = inputs[:, self._observed :]
            going_on = int((self.lengths > step).sum())
            if going_on:
                act, rows = stored["act"][rows[:going_on]], rows[:going_on] + 1
                inputs = self.policy.acting.next_input(
                    inputs[:going_on], act, stored["obs"][rows, :size]
                )
        return hidden

    def roll_out(self, buffer: CostBuffer, length: int) -> None:
        settings, stored = self.settings, buffer.tensors()
        drawn = buffer.sample_indices(settings.rollouts)
        rows = torch.from_numpy(drawn).to(self.device)
        starts = torch.cat([stored["obs"][rows], self.hidden_states(buffer)[rows]], dim=1)
        real, _ = settings.split(settings.rollouts)
        window, counts = (
            torch.from_numpy(part.T.copy()).to(self.device)
            for part in buffer.windows(drawn[:real], length)
        )
        paths = [{name: values[window] for name, values in stored.items()} | {"valid": counts}]
        for chunk in starts[real:].split(settings.rollout_chunk):
            steps = self.imagine(chunk, length, members=self.draw_elites(len(chunk)))
            paths.append(stack(list(steps)))
        segments = join([self._segments(path) for path in paths]) | {"start": starts}
        self.pool.add(segments, settings.pool_size(1))

    def minibatches(self, buffer: CostBuffer, count: int) -> Iterator[tuple[Tensor, ...]]:
        """Segments, which each update unrolls with the weights that the one before has left."""
        size = max(round(self.settings.minibatch / self.settings.rollout_length), 1)
        block = self.pool.sample(count * size, self.generator)
        first, hidden = block.pop("start").split([self._observed, self.settings.memory], dim=1)
        steps = {name: values.transpose(0, 1) for name, values in block.items()}
        observed = self.policy.acting.standardised(torch.cat([first[None], steps["obs_next"]]))
        sums, discount, (last, _) = self.n_step_targets(steps)
        parts = (hidden[None], observed, steps["act"], steps["valid"], sums, discount, last)
        return zip(*(part.split(size, dim=1) for part in parts), strict=True)

    def _segments(self, path: Steps) -> Steps:
        kept = {name: path[name] for name in _PER_STEP}
        kept["obs_next"] = path["obs_next"][..., : self._observed]
        return {name: values.transpose(0, 1) for name, values in kept.items()}

    def as_replayed(self, batch: tuple[Tensor, ...]) -> Replayed:
        """`hidden` is [1, B, memory], `observed` [T + 1, B, ...] and the rest [T, B, ...]."""
        hidden, observed, act, *targets = batch
        valid, sums, discount, last = (part.flatten(0, 1) for part in targets)
        own, critics = self.policy.memory, self.critic_memory
        remembered = torch.cat([hidden, own.unroll(hidden[0], observed[1:], act)])
        previous_act = torch.cat([torch.zeros_like(act[:1]), act])
        context = critics.context(
            critics.unroll(torch.zeros_like(hidden[0]), observed, previous_act)
        )
        both = torch.cat([observed, own.context(remembered), context.detach()], -1).flatten(0, 1)
        # Valid steps are repeated in the place of padding, so shapes stay fixed with no mask.
        places, paths = torch.arange(len(valid), device=self.device), act.shape[1]
        rows = (~valid).int().argsort(stable=True)[places % valid.sum()]
        self._with_both_contexts = both.index_select(0, rows)
        return Replayed(
            torch.cat([observed, context], dim=-1).flatten(0, 1).index_select(0, rows),
            act.flatten(0, 1)[rows],
            sums[rows],
            discount[rows],
            both.detach()[(last[rows] + 1) * paths + rows % paths],
        )
