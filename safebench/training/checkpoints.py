"""Saving all of a run's state, and taking a run over from where it was left."""

import time
from collections.abc import Mapping
from typing import Any

from safebench.data.collector import CostCollector
from safebench.evaluation.provenance import describe_stretch
from safebench.runs.trees import load_tree
from safebench.training.device import describe_machine
from safebench.training.session import Session
from safebench.training.tensor_tree import to_arrays, to_tensors


class Checkpoints:
    """`parts` have `state_dict` and `load_state_dict`, and are loaded in their order."""

    def __init__(self, session: Session, collector: CostCollector, **parts: Any) -> None:
        self._session, self._collector, self._parts = session, collector, parts
        self._saved_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._session.options.checkpoint_seconds

    def save(self, *, with_replay: bool = True) -> None:
        state = {
            "algorithm": to_arrays(self._session.algorithm.state_dict()),
            "collector": self._collector.state_dict(),
            "buffer": self._collector.buffer.state_dict() if with_replay else None,
            **{name: part.state_dict() for name, part in self._parts.items()},
        }
        self._session.writer.save_checkpoint(state)
        self._saved_at = time.monotonic()

    def take_over(self) -> None:
        """Resume from the folder's checkpoint, or from the parent's, or start; and record it."""
        session, writer, parent = self._session, self._session.writer, self._session.config.parent
        state = writer.rewind()
        if session.method.succeeds(session.config.revisions["algorithm"]):
            self._record_correction(is_begun=state is not None)
        if state is None and parent and parent.takes == "state":
            state = load_tree(session.plan.sources["parent"])["state"]
            state["tally"]["counts"]["stop_reason"] = None
            state["steering"] = {}  # The parent's changes are part of this run's config.
        if state is not None:
            self._load(state)
        env_steps, device = self._collector.collect_step, session.algorithm.device
        machine, threads = describe_machine(device), session.options.threads
        versions = session.simulator.versions()
        stretch = describe_stretch(env_steps, device.type, machine, threads, versions)
        writer.update(status="running", error=None, stretches=[*writer.record.stretches, stretch])
        session.heartbeat.env_steps = env_steps

    def _record_correction(self, *, is_begun: bool) -> None:
        """A run keeps the revision that it began under, so that it is not pooled with new ones."""
        writer, config, method = self._session.writer, self._session.config, self._session.method
        if is_begun:
            writer.note(
                f"Begun under revision {config.revisions['algorithm']} of {method.name}, and "
                f"resumed under the corrected revision {method.revision}."
            )
        else:
            revisions = config.revisions | {"algorithm": method.revision}
            writer.update(config=config.model_copy(update={"revisions": revisions}))

    def _load(self, state: Mapping[str, Any]) -> None:
        self._session.algorithm.load_state_dict(to_tensors(state["algorithm"]))
        if state["buffer"] is not None:
            self._collector.buffer.load_state_dict(state["buffer"])
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        if not self._collector.load_state_dict(state["collector"]):
            self._session.writer.note(
                f"Resumed at {self._collector.collect_step:,} steps with fresh episodes, because "
                "the environment's state cannot be saved; the run is not exactly repeatable."
            )
