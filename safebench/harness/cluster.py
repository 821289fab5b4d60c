"""Jobs on a Ray cluster. Each is a Ray task that supervises one worker process.

Ray only places jobs. Checkpoints, results and the user's files travel through the suite's folder,
which every node must share, so any node can continue what a lost one began.
"""

import socket
import subprocess
import sys
import time
import uuid
from collections import defaultdict, deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from safebench import __version__
from safebench.common.errors import UsageError
from safebench.common.locks import Timeout, locked
from safebench.common.ray_link import joined, last_line, ray
from safebench.common.text import say, warn_once
from safebench.harness import local
from safebench.harness.scheduler import Scheduling
from safebench.harness.worker import Assignment, Outcome
from safebench.planning.options import RunOptions

_CHECK_SECONDS = 120
_MIN_IN_FLIGHT = 8
_PRINT_VERSION = "import safebench; print(safebench.__version__)"
_ON_NODE = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
_NODE_FAULT = "the node "
"""How the reason begins where a job's node is at fault."""


def node_fault(probe: Path, version: str) -> str | None:
    """Why this node cannot take jobs, if it cannot. The harness holds a lock on `probe`."""
    # Ray lets this process import from the harness's working folder, which a job's cannot.
    own = subprocess.check_output([sys.executable, "-P", "-c", _PRINT_VERSION], text=True).strip()
    if own != version:
        return f"has safebench {own}, not {version}"
    if not probe.exists():
        return f"does not see the shared folder {probe.parent}"
    try:
        trial = probe.with_name(f"{probe.name}-{uuid.uuid4().hex}")
        trial.write_bytes(b"trial")
        trial.unlink()
        with locked(probe, seconds=0):
            return f"does not share file locks on {probe.parent}; mount it with locking on"
    except Timeout:
        return None
    except OSError as error:
        return f"cannot write to {probe.parent}: {error.strerror}"


def _supervise(assignment: Assignment, probe: Path, version: str, cwd: Path) -> Outcome:
    if fault := node_fault(probe, version):  # The node may have joined after the first check.
        return Outcome(kind="raised", reason=f"{_NODE_FAULT}{socket.gethostname()} {fault}")
    worker = local.JobProcess(assignment.options, cwd if cwd.is_dir() else None)
    try:
        worker.start(assignment)
        while (outcome := worker.poll()) is None:
            local.wait_for([worker], 0.5)
        return outcome
    finally:
        local.stop([worker])


class RayExecutor:
    """Connects and checks every node that could take a job."""

    def __init__(
        self, out: Path, options: RunOptions, scheduling: Scheduling, samplers: int
    ) -> None:
        gpus = _gpu_request(options.device, scheduling.gpus_per_job)
        self._request = {"CPU": local.cores_per_job(options), "GPU": gpus}
        self._jobs, self.uses_gpus = scheduling.jobs, gpus > 0
        self._gpu_shares: dict[Path, float] = defaultdict(lambda: gpus)
        self._pending: dict[Any, Assignment] = {}
        self._checked_nodes: deque[str] = deque()
        self._moved: set[Any] = set()
        self._probe = out.absolute() / f".probe-{uuid.uuid4().hex}"
        with ExitStack() as undo:
            undo.enter_context(joined(str(scheduling.ray)))
            try:
                undo.enter_context(locked(self._probe))
            except OSError as error:
                raise UsageError(f"cannot write to {out}: {error}") from None
            undo.callback(self._probe.unlink, missing_ok=True)
            self._check_nodes(samplers)
            self._undo = undo.pop_all()
        # Retries are the scheduler's, which counts them and writes them to the run's log.
        self._task = ray.remote(max_retries=0)(_supervise)

    def has_room(self, on_gpu: bool) -> bool:
        if self._jobs:
            return len(self._pending) < self._jobs
        if len(self._pending) < _MIN_IN_FLIGHT:
            return True
        # More than fit, so that an autoscaler sees demand and a free core never waits for us.
        return len(self._pending) < 2 * ray.cluster_resources().get("CPU", 0) / self._request["CPU"]

    def submit(self, assignment: Assignment) -> None:
        self._place(assignment, "DEFAULT")

    def collect(self, seconds: float) -> dict[Path, Outcome]:
        if not self._pending:
            time.sleep(seconds)
            return {}
        ready, _ = ray.wait(list(self._pending), timeout=seconds)
        if ready:
            ready, _ = ray.wait(list(self._pending), num_returns=len(self._pending), timeout=0)
        ended = {}
        for reference in ready:
            assignment, outcome = self._pending.pop(reference), _outcome(reference)
            may_move = self._checked_nodes and reference not in self._moved
            if outcome.reason.startswith(_NODE_FAULT) and may_move:
                self._move(assignment, outcome.reason)
            else:
                ended[assignment.path] = self._make_room(assignment.path, outcome)
        return ended

    def close(self) -> None:
        with self._undo:  # Disconnecting ends whatever has not stopped by then.
            if pending := list(self._pending):
                for reference in pending:
                    ray.cancel(reference)
                ray.wait(pending, num_returns=len(pending), timeout=local.GRACE_SECONDS + 1)

    def _place(self, assignment: Assignment, strategy: Any) -> Any:
        task = self._task.options(
            num_cpus=self._request["CPU"] + assignment.samplers,
            num_gpus=self._gpu_shares[assignment.path],
            scheduling_strategy=strategy,
        )
        reference = task.remote(assignment, self._probe, __version__, Path.cwd())
        self._pending[reference] = assignment
        return reference

    def _move(self, assignment: Assignment, fault: str) -> None:
        """A faulty node is free again at once, so it would take and fail every waiting job."""
        warn_once(f"Jobs go to other nodes, because {fault}.")
        self._checked_nodes.rotate()
        self._moved.add(self._place(assignment, _ON_NODE(self._checked_nodes[0], soft=True)))

    def _make_room(self, path: Path, outcome: Outcome) -> Outcome:
        """A job that ran out of GPU memory asks for twice the share, up to a whole GPU."""
        if outcome.kind != "gpu-memory":
            return outcome
        if self._gpu_shares[path] == 1:
            return Outcome(kind="raised", reason=outcome.reason)
        self._gpu_shares[path] = min(2 * self._gpu_shares[path], 1)
        return outcome

    def _check_nodes(self, samplers: int) -> None:
        nodes = [
            node
            for node in ray.nodes()
            if node["Alive"]
            and all(node["Resources"].get(kind, 0) >= n for kind, n in self._request.items())
        ]
        largest = self._request | {"CPU": self._request["CPU"] + samplers}
        if not any(node["Resources"].get("CPU", 0) >= largest["CPU"] for node in nodes):
            wanted = " and ".join(f"{n:g} {kind}" for kind, n in largest.items() if n)
            say(f"No node has {wanted} yet; jobs will wait for one to join.")
        if not nodes:
            return
        check = ray.remote(node_fault)
        answers = [
            check.options(
                num_cpus=0,
                scheduling_strategy=_ON_NODE(node["NodeID"], soft=False),
            ).remote(self._probe, __version__)
            for node in nodes
        ]
        ray.wait(answers, num_returns=len(answers), timeout=_CHECK_SECONDS)
        faults = [
            f"the node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}) {fault}."
            for node, answer in zip(nodes, answers, strict=True)
            if (fault := _answer(answer))
        ]
        if faults:
            raise UsageError("\n".join([*faults, "docs/suites.md says what nodes need."]))
        self._checked_nodes.extend(node["NodeID"] for node in nodes)


def _gpu_request(device: str, gpus: float | None) -> float:
    """The share of a GPU that each job asks Ray for."""
    if device.startswith("cuda:"):
        raise UsageError("Ray chooses each job's GPU, so give --device cuda without a number.")
    if gpus is None:
        return float(device == "cuda")
    if not (gpus == 0 or 0.001 <= gpus <= 1):
        raise UsageError(f"--gpus-per-job must be 0, or from 0.001 to 1, got {gpus:g}.")
    if device == ("cpu" if gpus else "cuda"):
        raise UsageError(f"--gpus-per-job {gpus:g} contradicts --device {device}.")
    return gpus


def _answer(reference: Any) -> str | None:
    try:
        return ray.get(reference, timeout=0)
    except ray.exceptions.GetTimeoutError:
        return f"did not answer within {_CHECK_SECONDS} s"
    except ray.exceptions.RayTaskError as error:
        return f"cannot run safebench: {last_line(error)}"
    except ray.exceptions.RayError:  # The node has just left, so it will get no job.
        return None


def _outcome(reference: Any) -> Outcome:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        return Outcome(kind="raised", reason=last_line(error))
    except ray.exceptions.RayError as error:
        return Outcome(kind="died", reason=f"Ray lost its node or worker ({type(error).__name__})")
