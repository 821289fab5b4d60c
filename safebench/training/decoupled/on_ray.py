"""A sampler as a Ray actor. All that it needs is sent to it, so no storage is shared."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from safebench.common.errors import RunError, UsageError
from safebench.common.ray_link import joined, last_line, ray
from safebench.training.decoupled.pool import NoReplyYet, SamplerLost
from safebench.training.decoupled.sampler import Order, Reply, Sampler, SamplerSpec

_SECONDS_TO_CLOSE = 3


@contextmanager
def cluster_for(samplers: int, address: str) -> Iterator[None]:
    with joined(address):
        if (cpus := ray.cluster_resources().get("CPU", 0)) < samplers:
            raise UsageError(f"{samplers} samplers need a CPU each, and the cluster has {cpus:g}.")
        yield


class RayHost:
    def __init__(self, spec: SamplerSpec) -> None:
        self._place = partial(ray.remote(Sampler).options(num_cpus=1).remote, spec)
        self._actor: Any = self._place()
        self._may_move = True

    def send(self, order: Order | None) -> None:
        self._reply = self._actor.advance.remote(order)

    def receive(self, seconds: float) -> Reply:
        try:
            reply = ray.get(self._reply, timeout=seconds)
        except ray.exceptions.GetTimeoutError:
            raise NoReplyYet from None
        except ray.exceptions.RayError as error:
            raised = isinstance(error, ray.exceptions.RayTaskError)
            if raised or getattr(error, "actor_init_failed", False):
                return RunError(last_line(error))
            if not self._may_move:
                raise SamplerLost(
                    f"Ray lost its node or process ({type(error).__name__})"
                ) from None
            # Ray places actors on a lost node until it notices the loss. That is no second death.
            ray.kill(self._actor)
            self._actor, self._may_move = self._place(), False
            self.send(None)
            raise NoReplyYet from None
        self._may_move = False
        return reply

    def close(self) -> None:
        ray.wait([self._actor.close.remote()], timeout=_SECONDS_TO_CLOSE)
        ray.kill(self._actor)
