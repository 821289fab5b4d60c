"""Running observation statistics."""

import torch
from torch import Tensor, nn

from safebench.algorithms.actor import FEATURE_CLIP

_VARIANCE_FLOOR = 1e-8


class Normalizer(nn.Module):
    """Standardises by the mean and variance of all that `observe` has seen; at first, nothing."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def forward(self, obs: Tensor) -> Tensor:
        return (obs - self.shift).mul_(self.scale).clamp_(-FEATURE_CLIP, FEATURE_CLIP)

    def observe(self, obs: Tensor) -> None:
        """Merge a batch [B, O] in, by Chan et al.'s pairwise formula."""
        # Measured from one of its rows, a column that never varies has exactly no variance.
        offsets = obs - obs[0]
        mean_offset = offsets.mean(0)
        variance = offsets.sub_(mean_offset).square_().mean(0).double()
        gap = obs[0].double() + mean_offset - self.mean
        self.count += len(obs)
        share = len(obs) / self.count
        self.mean += share * gap
        self.variance += share * (variance - self.variance + (1 - share) * gap.square())
        self.shift.copy_(self.mean)
        # Nothing was learned of a column that has never varied, so a change in it is ignored.
        self.scale.copy_((self.variance + _VARIANCE_FLOOR).rsqrt() * (self.variance > 0))
