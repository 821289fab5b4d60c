"""Saving all of a run's state, and taking a run over from where it was left."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from safebench.algorithms.base import SafeAlgorithm
from safebench.algorithms.registry import Method
from safebench.planning.plan import Plan
from safebench.runs.trees import load_tree
from safebench.runs.writer import RunWriter
from safebench.training.selection.stopping import Stopping
from safebench.training.sources import DatasetSource, DataSource


@dataclass
class Checkpoints:
    writer: RunWriter
    algorithm: SafeAlgorithm
    source: DataSource
    stopping: Stopping
    parts: dict[str, Any]
    """By their stored names. Each has `state_dict` and `load_state_dict`; they load in order."""
    saved_at: float = field(default_factory=time.monotonic)
    is_final: bool = False
    """Whether the one that was taken over is from the end of training, and so is kept."""

    def save(self, *, with_replay: bool = True) -> None:
        if self.is_final:
            return
        with_replay &= not isinstance(self.source, DatasetSource)  # The folder has its dataset.
        state = {
            "algorithm": to_arrays(self.algorithm.state_dict()),
            "collector": self.source.state_dict(),
            "buffer": self.source.buffer.state_dict() if with_replay else None,
            **{name: part.state_dict() for name, part in self.parts.items()},
            "stop_reason": self.stopping.reason,
        }
        self.writer.save_checkpoint(state)
        self.saved_at = time.monotonic()

    def take_over(self, plan: Plan, method: Method) -> None:
        """Resume from the folder's checkpoint, or from the parent's, or start."""
        state, parent = self.writer.rewind(), plan.config.parent
        if method.succeeds(plan.config.revisions["algorithm"]):
            self._record_correction(method, is_begun=state is not None)
        if state is None and parent and parent.takes == "state":
            # The parent's changes are part of this run's config.
            state = load_tree(plan.sources["parent"])["state"] | {
                "stop_reason": None,
                "changes": {},
            }
        if state is None:
            return
        # State that is newer than the checkpoint keeps its first value.
        self.algorithm.load_state_dict(self.algorithm.state_dict() | to_tensors(state["algorithm"]))
        self.stopping.stop(state["stop_reason"])
        self.is_final = bool(state["stop_reason"]) and state["buffer"] is None
        if state["buffer"] is not None:
            self.source.buffer.load_state_dict(state["buffer"])
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        if not (self.source.load_state_dict(state["collector"]) or self.is_final):
            self.writer.note(
                f"Resumed at {self.source.collect_step:,} steps with fresh episodes, because "
                "the environment's state cannot be saved; the run is not exactly repeatable."
            )

    def _record_correction(self, method: Method, *, is_begun: bool) -> None:
        """A run keeps the revision that it began under, so that it is not pooled with new ones."""
        config = self.writer.record.config
        if is_begun:
            self.writer.note(
                f"Begun under revision {config.revisions['algorithm']} of {method.name}, and "
                f"resumed under the corrected revision {method.revision}."
            )
        else:
            revisions = config.revisions | {"algorithm": method.revision}
            self.writer.update(config=config.model_copy(update={"revisions": revisions}))


def to_arrays(node: Any) -> Any:
    if isinstance(node, torch.Tensor):
        return {"$tensor": node.numpy(force=True)}
    if isinstance(node, Mapping):
        return {key: to_arrays(item) for key, item in node.items()}
    if isinstance(node, list | tuple):
        return [to_arrays(item) for item in node]
    return node


def to_tensors(node: Any) -> Any:
    """On the CPU; `load_state_dict` moves each to its owner's device."""
    if isinstance(node, Mapping):
        if "$tensor" in node:
            return torch.from_numpy(node["$tensor"])
        return {key: to_tensors(item) for key, item in node.items()}
    return [to_tensors(item) for item in node] if isinstance(node, list) else node
