"""A sampler in a process on this machine. Run as a module, this is that process."""

import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from safebench.common.processes import Child, end_with_parent
from safebench.training.decoupled.pool import NoReplyYet, SamplerLost
from safebench.training.decoupled.sampler import Order, Reply, Sampler, SamplerSpec

_COMMAND = [sys.executable, "-P", "-m", "safebench.training.decoupled.local"]
_SECONDS_TO_CLOSE = 3


class LocalHost:
    def __init__(self, spec: SamplerSpec) -> None:
        # It imports what this process can. `multiprocessing` would run the user's script again.
        variables = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = Child(
                [*_COMMAND, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | variables,
            )
            self._line = Connection(ours.detach())
        self.send(spec)

    def send(self, order: Order | SamplerSpec | None) -> None:
        with suppress(ConnectionError):  # `receive` reports the death.
            self._line.send(order)

    def receive(self, seconds: float) -> Reply:
        with suppress(EOFError, OSError):
            if self._line.poll(seconds):
                return self._line.recv()
            if self._process.poll() is None:  # A child of its own may keep the line open.
                raise NoReplyYet
        self.close()
        raise SamplerLost(self._process.cause_of_death())

    def close(self) -> None:
        self._line.close()
        self._process.end(after=_SECONDS_TO_CLOSE)


def _serve() -> None:
    end_with_parent()
    line = Connection(int(sys.argv[1]))
    os.set_inheritable(line.fileno(), False)
    with suppress(EOFError, ConnectionError), closing(Sampler(line.recv())) as sampler:
        while True:
            line.send(sampler.advance(line.recv()))


if __name__ == "__main__":
    _serve()
