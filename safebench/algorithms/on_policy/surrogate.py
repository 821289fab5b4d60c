"""What a rollout says about the policies near the one that collected it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import TRPOSettings
from safebench.algorithms.trust_region import conjugate_gradients

_BACKTRACK = 0.8


class Candidate(NamedTuple):
    """Of a candidate policy: its mean KL, and how far each surrogate rose."""

    kl: float
    gains: list[float]


class Surrogate:
    """The surrogates mean(ρA), one for each of `advantages`, their gradients, and the KL."""

    def __init__(self, method: OnPolicyMethod, rollout: Rollout, *advantages: Tensor) -> None:
        assert isinstance(method.settings, TRPOSettings)
        self._policy, self._settings, self._rollout = method.policy, method.settings, rollout
        self._advantages = torch.stack(advantages) / len(rollout.act)
        self._parameters = list(method.policy.parameters())
        self.delta = method.settings.max_kl * method.decay
        """The trust region, which shrinks as learning rates do."""
        ratio = rollout.ratio(self._policy.distribution(rollout.features))
        self.gradients = [self._gradient(row @ ratio) for row in self._advantages]
        # Curvature varies little from state to state, so a sample of them is enough.
        order = torch.randperm(len(rollout.act), generator=method.generator)
        sample = rollout.rows(order[: self._settings.fisher_rows].to(method.device))
        kl = sample.old.kl(self._policy.distribution(sample.features)).mean()
        self._kl_gradient = self._gradient(kl, create_graph=True)

    def fisher_product(self, x: Tensor) -> Tensor:
        return self._gradient(self._kl_gradient @ x) + self._settings.damping * x

    def solve(self, gradient: Tensor) -> Tensor:
        """H⁻¹ times the gradient."""
        return conjugate_gradients(self.fisher_product, gradient, self._settings.cg_iterations)

    @torch.no_grad()
    def line_search(self, step: Tensor, accepts: Callable[[Candidate], bool]) -> Losses:
        """Take the longest accepted one of step, 0.8 step, ...; failing that, change nothing."""
        rollout = self._rollout
        start = torch.cat([parameter.flatten() for parameter in self._parameters])
        for share in (_BACKTRACK**j for j in range(self._settings.backtracks)):
            self._assign(start + share * step)
            distribution = self._policy.distribution(rollout.features)
            kl = rollout.old.kl(distribution).mean()
            found = torch.cat([kl[None], self._advantages @ (rollout.ratio(distribution) - 1)])
            values = found.cpu()
            if values.isfinite().all() and accepts(
                Candidate(float(values[0]), values[1:].tolist())
            ):
                return {"kl": kl, "step_share": torch.full_like(kl, share)}
        self._assign(start)
        return {"kl": start.new_zeros(()), "step_share": start.new_zeros(())}

    def _gradient(self, value: Tensor, *, create_graph: bool = False) -> Tensor:
        parts = torch.autograd.grad(
            value, self._parameters, retain_graph=True, create_graph=create_graph
        )
        return torch.cat([part.flatten() for part in parts])

    def _assign(self, flat: Tensor) -> None:
        parts = flat.split([parameter.numel() for parameter in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))
