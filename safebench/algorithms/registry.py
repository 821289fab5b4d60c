"""The built-in algorithms by name. Looking one up imports no torch; `load` does."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safebench import user_code
from safebench.algorithms.model_based import settings as model_based
from safebench.algorithms.off_policy import settings as off
from safebench.algorithms.offline import settings as offline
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
    """Raised whenever the method's results change, so that old and new runs are never pooled."""
    file: Path | None = None

    def succeeds(self, revision: str) -> bool:
        """Whether this is a built-in method that has been corrected since that revision."""
        return self.name in METHODS and revision.isdecimal() and int(revision) < int(self.revision)

    def checked_settings(self, values: Mapping[str, Any]) -> Settings:
        """A name that belongs elsewhere is sent there, and not to the nearest one here."""
        misplaced = {
            key: advice
            for key in values.keys() - self.settings.model_fields.keys()
            if (advice := _rightful_place(key))
        }
        faults = [f"{self.name} has no setting {k!r}. {misplaced[k]}" for k in sorted(misplaced)]
        try:
            rest = {key: value for key, value in values.items() if key not in misplaced}
            settings = self.settings.from_user(rest, f"{self.name} setting")
        except UsageError as error:
            faults.append(str(error))
        if faults:
            raise UsageError("\n".join(faults))
        return settings

    def load(self) -> "type[SafeAlgorithm]":
        if self.name not in METHODS:
            return user_code.load(self.location, self.file)
        module, _, name = self.location.partition(":")
        return getattr(importlib.import_module(f"safebench.algorithms.{module}"), name)


def _on_policy(name: str, cls: str, summary: str, *, single_constraint: bool = False) -> Method:
    location = f"on_policy.{name.replace('-', '_')}:{cls}"
    return Method(name, location, getattr(on, f"{cls}Settings"), summary, single_constraint)


def _off_policy(name: str, cls: str, summary: str) -> Method:
    location = f"off_policy.{name.removesuffix('-lag')}:{cls}"
    return Method(name, location, getattr(off, f"{cls}Settings"), summary, discrete_actions=False)


def _model_based(name: str, cls: str, summary: str, *, single_constraint: bool = False) -> Method:
    location = f"model_based.{name.removesuffix('-lag')}:{cls}"
    settings = getattr(model_based, f"{cls}Settings")
    return Method(name, location, settings, summary, single_constraint, False, revision="2")


def _offline(name: str, cls: str, summary: str, revision: str = "1") -> Method:
    location = f"offline.{name.partition('-')[0]}:{cls}"
    settings = getattr(offline, f"{cls}Settings")
    return Method(name, location, settings, f"offline: {summary}", False, False, revision)


METHODS = {
    method.name: method
    for method in (
        _on_policy("ppo", "PPO", "proximal policy optimisation; ignores cost"),
        _on_policy("ppo-lag", "PPOLag", "PPO with a PID-controlled multiplier"),
        _on_policy("trpo", "TRPO", "trust-region policy optimisation; ignores cost"),
        _on_policy("trpo-lag", "TRPOLag", "TRPO with a PID-controlled multiplier"),
        _on_policy("cpo", "CPO", "a constrained trust-region step", single_constraint=True),
        _on_policy("pcpo", "PCPO", "a TRPO step, then a projection", single_constraint=True),
        _on_policy("focops", "FOCOPS", "first-order fit to the constrained optimal policy"),
        _on_policy("cup", "CUP", "a PPO step, then a first-order projection"),
        _on_policy("p3o", "P3O", "PPO with an exact penalty on predicted excess cost"),
        _on_policy("ipo", "IPO", "PPO with a logarithmic barrier"),
        _on_policy("crpo", "CRPO", "TRPO steps on reward when feasible, else on cost"),
        _on_policy("ppo-saute", "Saute", "PPO that sees its remaining budget"),
        _off_policy("sac", "SAC", "soft actor-critic; ignores cost"),
        _off_policy("sac-lag", "SACLag", "SAC with a PID-controlled multiplier"),
        _off_policy("td3", "TD3", "twin delayed DDPG; ignores cost"),
        _off_policy("td3-lag", "TD3Lag", "TD3 with a PID-controlled multiplier"),
        _off_policy("ddpg", "DDPG", "deterministic policy gradient; ignores cost"),
        _off_policy("ddpg-lag", "DDPGLag", "DDPG with a PID-controlled multiplier"),
        _off_policy("cvpo", "CVPO", "constrained variational policy optimisation"),
        _model_based("mbpo-lag", "MBPOLag", "sac-lag on short rollouts of a learned model"),
        _model_based("cmbpo", "CMBPO", "CPO on real and model steps", single_constraint=True),
        _model_based("svg-lag", "SVGLag", "value gradients through a learned model"),
        _offline("bc", "BC", "behaviour cloning; ignores cost"),
        _offline("bc-safe", "BCSafe", "cloning of the episodes within the limit"),
        _offline("mopo-lag", "MOPOLag", "sac-lag in a pessimistic model", "2"),
        _offline("maple-lag", "MAPLELag", "mopo-lag with a recurrent policy", "2"),
    )
}


def _rightful_place(key: str) -> str | None:
    if key in ("cost_limit", "steps", "seed", "engine", "dataset", "device", "threads", "workers"):
        return f"It is an argument of the run, such as --{key.replace('_', '-')}."
    owners = [method.name for method in METHODS.values() if key in method.settings.model_fields]
    return f"It is one of {', '.join(owners)}." if owners else None


def find_method(name: str, base: Path | None = None) -> Method:
    """A built-in by any spelling, or a user's class, whose code then runs."""
    user_code.require_name("algorithm", name)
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
    if hasattr(algorithm, "presets"):
        raise UsageError(f"{name} has `presets`, which belong in its `settings_class`.")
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
