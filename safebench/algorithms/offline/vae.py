"""A conditional variational autoencoder of the dataset's actions, as BCQ and CPQ use one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.networks import MLP
from safebench.algorithms.settings import Settings

_LOG_STD_RANGE, _KL_WEIGHT = (-4.0, 4.0), 0.5


def divergence(code: Gaussian) -> Tensor:
    """[B]: the KL from the standard normal prior, as a mean over the latent's axes."""
    zero = torch.zeros_like(code.mean[:1])
    return code.kl(Gaussian(zero, zero)) / zero.numel()


class ActionVAE(nn.Module):
    def __init__(self, inputs: int, actions: int, settings: Settings) -> None:
        super().__init__()
        self.latent_size = latent = 2 * actions
        hidden, activation = settings.hidden, settings.activation
        self.encoder = MLP(inputs + actions, hidden, 2 * latent, activation, output_gain=0.01)
        self.decoder = MLP(inputs + latent, hidden, actions, activation, output_gain=0.01)

    def encode(self, features: Tensor, act: Tensor) -> Gaussian:
        mean, log_std = self.encoder.forward(torch.cat([features, act], dim=1)).chunk(2, dim=1)
        return Gaussian(mean, log_std.clamp(*_LOG_STD_RANGE))

    def decode(self, features: Tensor, latent: Tensor) -> Tensor:
        return torch.tanh(self.decoder.forward(torch.cat([features, latent], dim=1)))

    def loss(self, features: Tensor, act: Tensor, noise: Tensor) -> Tensor:
        code = self.encode(features, act)
        rebuilt = self.decode(features, code.mean + code.log_std.exp() * noise)
        return functional.mse_loss(rebuilt, act) + _KL_WEIGHT * divergence(code).mean()

    def anomaly_score(self, features: Tensor, act: Tensor) -> Tensor:
        """[B]: the loss of each action, at the mean of its code."""
        code = self.encode(features, act)
        error = (self.decode(features, code.mean) - act).square().mean(1)
        return error + _KL_WEIGHT * divergence(code)
