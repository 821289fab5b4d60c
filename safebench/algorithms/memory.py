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
        states = []  # Cell by cell, since cuDNN's whole recurrence cannot be traced.
        for inputs in torch.cat([observed, previous_act], dim=-1):
            states.append(hidden := torch.gru_cell(inputs, hidden, *self.gru.parameters()))
        return torch.stack(states)

    def context(self, hidden: Tensor) -> Tensor:
        return self.readout(hidden).tanh()
