"""The built-in algorithms by name. Looking one up imports no torch; `load` does."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from safebench import user_code
from safebench.algorithms.on_policy import settings as on
from safebench.algorithms.settings import Settings
from safebench.errors import UsageError, unknown_name
from safebench.parsing import spelling

if TYPE_CHECKING:
    from safebench.algorithms.base import SafeAlgorithm


@dataclass(frozen=True)
class Method:
    name: str
    location: str
    """`module:Class` under `safebench.algorithms`, or the user's own reference."""
    settings: type[Settings]
    summary: str
    single_constraint: bool = False
    discrete_actions: bool = True
    revision: str = "1"
    """Raised whenever the method's results change, so that old runs are never reused."""
    file: Path | None = None

    def load(self) -> "type[SafeAlgorithm]":
        if self.name not in METHODS:
            return user_code.load(self.location, self.file)
        module, _, name = self.location.partition(":")
        return getattr(importlib.import_module(f"safebench.algorithms.{module}"), name)


METHODS = {
    method.name: method
    for method in (
        Method("ppo", "on_policy.ppo:PPO", on.PPOSettings, "PPO; ignores cost"),
        Method("ppo-lag", "on_policy.ppo_lag:PPOLag", on.PPOLagSettings, "PPO, PID multiplier"),
    )
}


def find_method(name: str, base: Path | None = None) -> Method:
    """A built-in by any spelling, or a user's class, whose code then runs."""
    if user_code.split_reference(name) is None:
        for method in METHODS.values():
            if spelling(method.name) == spelling(name):
                return method
        raise unknown_name("algorithm", name, METHODS)
    file = user_code.file_of(name, base)
    algorithm = user_code.load(name, file)
    settings = getattr(algorithm, "settings_class", None)
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise UsageError(
            f"{name} is not an algorithm: derive it from a class in safebench.extend, "
            "as docs/extending.md shows."
        )
    return Method(
        name=user_code.portable_name(name),
        location=name,
        settings=settings,
        summary=(algorithm.__doc__ or "").partition("\n")[0],
        single_constraint=algorithm.single_constraint,
        discrete_actions=algorithm.discrete_actions,
        revision=user_code.revision_of(name, file),
        file=file,
    )
