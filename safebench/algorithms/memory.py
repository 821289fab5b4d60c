"""A recurrent summary of an episode so far, from which a network can infer its dynamics."""

import torch
from torch import Tensor, nn


class Memory(nn.Module):
    """h_t = GRU(h_{t-1}, [s_t, a_{t-1}]), and the context z_t = tanh(W h_t + b)."""

    def __init__(self, inputs: int, size: int, context: int) -> None:
        super().__init__()
        self.gru, self.readout = nn.GRU(inputs, size), nn.Linear(size, context)

    def unroll(self, hidden: Tensor, observed: Tensor, previous_act: Tensor) -> Tensor:
        """From `hidden` [B, H] along [T, B, ...], the T states that follow."""
        return self.gru(torch.cat([observed, previous_act], dim=-1), hidden[None].contiguous())[0]

    def context(self, hidden: Tensor) -> Tensor:
        return self.readout(hidden).tanh()
