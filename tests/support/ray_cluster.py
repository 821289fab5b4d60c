"""A real Ray cluster whose nodes are processes on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.suites import descendants, wait_until_gone


class RayCluster:
    def __init__(self):
        self.environment = os.environ | {
            # Despite its name, on any system: use 127.0.0.1, and find no route to the outside.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_raylet_start_wait_time_s": "300",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        self.address = None
        self._nodes = []
        self._temp = tempfile.mkdtemp(prefix="ray")  # Short, since it holds Unix sockets.

    def add_node(self, cpus=1):
        """The first is the head."""
        script = Path(__file__).with_name("ray_node.py")
        node = subprocess.Popen(
            [sys.executable, script, self._temp, str(cpus), *filter(None, [self.address])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
            text=True,
        )
        self._nodes.append(node)
        self.address = node.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")
        return node

    def kill(self, node):
        """Every process at once, as when the machine loses power."""
        self._nodes.remove(node)
        with node:
            victims = [node.pid, *descendants(node.pid)]
            for pid in victims:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        wait_until_gone(victims)

    def close(self):
        for node in self._nodes[::-1]:
            self.kill(node)
        shutil.rmtree(self._temp, ignore_errors=True)
