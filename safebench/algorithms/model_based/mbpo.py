"""Model-based policy optimisation (Janner et al. 2019) with Lagrangian SAC.

Each round refits the model and rolls the policy a few steps on from real states. Minibatches mix
those steps with real ones. λ follows real episodes alone: short rollouts cannot estimate J_c.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from safebench.algorithms.base import Losses, Problem, UpdateStats
from safebench.algorithms.model_based.base import ModelBased
from safebench.algorithms.model_based.pool import Steps, join, stack, valid_rows
from safebench.algorithms.model_based.settings import MBPOLagSettings
from safebench.algorithms.off_policy.base import Replayed
from safebench.algorithms.off_policy.sac import SACLag
from safebench.algorithms.returns import n_step_sums
from safebench.data.buffer import CostBuffer


class MBPOLag(ModelBased, SACLag):
    settings: MBPOLagSettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("_last_round",)

    def __init__(self, problem: Problem, settings: MBPOLagSettings) -> None:
        super().__init__(problem, settings)
        self._last_round = 0

    def clock(self, buffer: CostBuffer) -> int:
        """What `rollout_every` and the schedule of lengths count: real steps."""
        return buffer.written * buffer.num_envs

    def update(self, buffer: CostBuffer, *_: Any, count: int = 1, **__: Any) -> UpdateStats:
        settings, now, losses = self.settings, self.clock(buffer), {}
        is_due = now // settings.rollout_every > self._last_round // settings.rollout_every
        if settings.real_share < 1 and (is_due or not len(self.pool)):
            self._last_round = now
            losses = self.prepare_round(buffer)
            self.roll_out(buffer, settings.length_at(now))
        return super().update(buffer, count=count).merged(losses)

    def prepare_round(self, buffer: CostBuffer) -> Losses:
        return self.fit_model(
            {name: rows[: len(buffer)] for name, rows in buffer.tensors().items()}
        )

    def roll_out(self, buffer: CostBuffer, length: int) -> None:
        settings = self.settings
        starts = torch.from_numpy(buffer.sample_indices(settings.rollouts)).to(self.device)
        chunks = buffer.tensors()["obs"][starts].split(settings.rollout_chunk)
        rows = join([self._replayable(stack(list(self.imagine(c, length)))) for c in chunks])
        self.pool.add(rows, settings.pool_size(length))

    def minibatches(self, buffer: CostBuffer, count: int) -> Iterator[Any]:
        real, imagined = self.settings.split(self.settings.minibatch)
        blocks = [self.replay(buffer, count * real)] if real else []
        if imagined:
            rows = self.pool.sample(count * imagined, self.generator)
            here, there = self.policy.features(rows["obs"]), self.policy.features(rows["obs_next"])
            blocks.append(Replayed(here, rows["act"], rows["sums"], rows["discount"], there))
        parts = [
            torch.cat([part.unflatten(0, (count, -1)) for part in field], dim=1)
            for field in zip(*blocks, strict=True)
        ]
        return map(Replayed._make, zip(*parts, strict=True))

    def n_step_targets(self, steps: Steps) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """For paths [T, B]: sums and discounts [T, B, S], and where each window ends."""
        settings, (length, paths) = self.settings, steps["valid"].shape
        times, path = (torch.arange(size, device=self.device) for size in (length, paths))
        window = times[:, None] + times[: settings.n_step]
        inside, window = window < length, window.clamp(max=length - 1)
        counts = (steps["valid"][window] & inside[..., None]).transpose(1, 2)  # [T, B, n]
        last = (times[:, None] + (counts.sum(-1) - 1).clamp(min=0), path)
        signals = torch.cat([steps["rew"][..., None], steps["cost"]], -1) * self.signal_scales()
        parts = (signals[window].transpose(1, 2), counts, steps["terminated"][last])
        windows, counted, ended = (part.flatten(0, 1) for part in parts)
        sums, discount = n_step_sums(windows, counted, ended, self.discounts)
        return sums.view(length, paths, -1), discount.view(length, paths, -1), last

    def _replayable(self, steps: Steps) -> Steps:
        sums, discount, last = self.n_step_targets(steps)
        rows = {name: steps[name] for name in ("obs", "act", "valid")}
        targets = {"sums": sums, "discount": discount, "obs_next": steps["obs_next"][last]}
        return valid_rows(rows | targets)
