"""A sampler as a Ray actor. All that it needs is sent to it, so no storage is shared."""

from collections.abc import Iterator
from contextlib import contextmanager

from safebench.errors import UsageError
from safebench.training.decoupled.messages import Failure, NoReplyYet, Order, Reply, SamplerLost
from safebench.training.decoupled.sampler import Blueprint, Sampler
from safebench.training.ray_link import joined, last_line, ray

_SECONDS_TO_CLOSE = 3


@contextmanager
def cluster_for(samplers: int, address: str) -> Iterator[None]:
    with joined(address):
        if (cpus := ray.cluster_resources().get("CPU", 0)) < samplers:
            raise UsageError(f"{samplers} samplers need a CPU each, and the cluster has {cpus:g}.")
        yield


class RayHost:
    def __init__(self, blueprint: Blueprint) -> None:
        self._actor = ray.remote(Sampler).options(num_cpus=1).remote(blueprint)

    def send(self, order: Order | None) -> None:
        self._reply = self._actor.advance.remote(order)

    def receive(self, seconds: float) -> Reply:
        try:
            return ray.get(self._reply, timeout=seconds)
        except ray.exceptions.GetTimeoutError:
            raise NoReplyYet from None
        except ray.exceptions.RayTaskError as error:
            return Failure(last_line(error))
        except ray.exceptions.RayError as error:
            raise SamplerLost(f"Ray lost it ({type(error).__name__}: {last_line(error)})") from None

    def close(self) -> None:
        ray.wait([self._actor.close.remote()], timeout=_SECONDS_TO_CLOSE)
        ray.kill(self._actor)
