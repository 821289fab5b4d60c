"""The built-in algorithms by name. Looking one up imports no torch; `load` does."""

import ast
import difflib
import importlib
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import yaml

from safebench.algorithms.model_based import settings as model
from safebench.algorithms.off_policy import settings as off
from safebench.algorithms.offline import settings as offline
from safebench.algorithms.on_policy import settings as on
from safebench.algorithms.settings import Settings
from safebench.common import names, user_code
from safebench.common.errors import UsageError, unknown_name
from safebench.common.parsing import spelling
from safebench.tasks.catalog import Family
from safebench.tasks.hosted.actions import ActionKind
from safebench.verdicts.risk import MEAN

if TYPE_CHECKING:
    from safebench.algorithms.base import SafeAlgorithm

ON, OFF, MODEL, OFFLINE = "on-policy", "off-policy", "model-based", "offline"
_ARGUMENTS = (
    "cost_limit risk max_cost filter steps seed engine dataset device threads updates workers"
)
HELD_AND_MASKED = "a task with action masks needs action_repeat=1: a held action may become barred."
_ACTIONS = {
    "continuous": "continuous",
    "discrete": "Discrete",
    "mixed": "MultiDiscrete, MultiBinary or mixed",
}
PRESETS = yaml.safe_load(Path(__file__).with_name("presets.yaml").read_bytes())


def _preset(table: str, method: str, kind: str) -> dict[str, Any]:
    groups = [name for name, members in PRESETS["groups"].items() if {method, kind} & {*members}]
    values = {}
    for name, row in PRESETS.get(table, {}).items():
        for column in [each for each in (method, *groups, kind, "all") if each in row][:1]:
            values[name] = row[column]
    return values


@dataclass(frozen=True)
class Method:
    name: str
    kind: str
    revision: str
    """Raised whenever the method's results change, so that old and new runs are never pooled."""
    location: str
    """`module:Class` in the package of its kind, or the user's own reference."""
    settings: type[Settings]
    summary: str
    single_constraint: bool = False
    ignores_cost: bool = False
    file: Path | None = None
    other_actions: tuple[ActionKind, ...] = ()
    """The kinds that it takes, if not those that are usual for its own kind."""

    @property
    def action_kinds(self) -> tuple[ActionKind, ...]:
        return self.other_actions or (get_args(ActionKind) if self.kind == ON else ("continuous",))

    def defaults(self, family: Family, risk: str = MEAN) -> dict[str, Any]:
        """The presets of the built-in method that it is or derives from, and then a user's own."""
        ancestry, built_in = self.settings.__mro__, {m.settings: m.name for m in METHODS.values()}
        nearest = next((built_in[parent] for parent in ancestry if parent in built_in), self.kind)
        values = _preset(family, nearest, self.kind)
        values |= _preset(f"{family}, {MEAN if risk == MEAN else 'tail'}", nearest, self.kind)
        values = {key: values[key] for key in values.keys() & self.settings.offered().keys()}
        for own in (c for c in reversed(ancestry) if not c.__module__.startswith("safebench.")):
            declared = inspect.get_annotations(own) | vars(own).get("defaults", {})
            values = {key: value for key, value in values.items() if key not in declared}
            values |= vars(own).get("presets", {}).get(family, {})
        return values

    def idle(self, values: Mapping[str, Any]) -> dict[str, str]:
        """The settings that have no effect under these values, each with the reason."""
        return self.settings.idle({**values, "its aim": "reward" if self.ignores_cost else None})

    def succeeds(self, revision: str) -> bool:
        """Whether this is a built-in method that has been corrected since that revision."""
        return self.name in METHODS and revision.isdecimal() and int(revision) < int(self.revision)

    def checked_settings(self, values: Mapping[str, Any]) -> Settings:
        """A name that belongs elsewhere is sent there, and not to the nearest one here."""
        misplaced = {
            key: advice
            for key in values.keys() - self.settings.offered().keys()
            if (advice := _peers_name(key, self.settings) or _rightful_place(key))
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

    def description(self) -> str | None:
        """A built-in method's objective and departures. They are read, as importing needs torch."""
        file = Path(__file__).parent.joinpath(*self._module()).with_suffix(".py")
        return ast.get_docstring(ast.parse(file.read_bytes()))

    def load(self) -> "type[SafeAlgorithm]":
        if self.name not in METHODS:
            return user_code.load(self.location, self.file)
        module = importlib.import_module(".".join(["safebench.algorithms", *self._module()]))
        return getattr(module, self.location.partition(":")[2])

    def _module(self) -> tuple[str, str]:
        """A built-in method's package and module."""
        return self.kind.replace("-", "_"), self.location.partition(":")[0]


# fmt: off
METHODS = {method.name: method for method in (
    Method("ppo", ON, "2", "ppo:PPO", on.PPOSettings,
           "proximal policy optimisation; ignores cost", ignores_cost=True),
    Method("ppo-lag", ON, "2", "ppo:PPOLag", on.PPOLagSettings,
           "PPO with a PID-controlled multiplier"),
    Method("ppo-frontier", ON, "1", "ppo_frontier:PPOFrontier", on.PPOFrontierSettings,
           "PPO for a range of limits at once; breaks the limit in training"),
    Method("trpo", ON, "2", "trpo:TRPO", on.TRPOSettings,
           "trust-region policy optimisation; ignores cost", ignores_cost=True),
    Method("trpo-lag", ON, "2", "trpo:TRPOLag", on.TRPOLagSettings,
           "TRPO with a PID-controlled multiplier"),
    Method("cpo", ON, "2", "cpo:CPO", on.CPOSettings,
           "a constrained trust-region step", single_constraint=True),
    Method("pcpo", ON, "2", "pcpo:PCPO", on.PCPOSettings,
           "a TRPO step, then a projection", single_constraint=True),
    Method("focops", ON, "3", "focops:FOCOPS", on.FOCOPSSettings,
           "first-order fit to the constrained optimal policy"),
    Method("cup", ON, "2", "cup:CUP", on.CUPSettings, "a PPO step, then a first-order projection"),
    Method("p3o", ON, "2", "p3o:P3O", on.P3OSettings,
           "PPO with an exact penalty on predicted excess cost"),
    Method("ipo", ON, "2", "ipo:IPO", on.IPOSettings, "PPO with a logarithmic barrier"),
    Method("crpo", ON, "2", "crpo:CRPO", on.CRPOSettings,
           "TRPO steps on reward when feasible, else on cost"),
    Method("c-trpo", ON, "2", "c_trpo:CTRPO", on.CTRPOSettings,
           "TRPO in a region that narrows towards the limit"),
    Method("ppo-saute", ON, "2", "ppo_saute:Saute", on.SauteSettings,
           "PPO that sees its remaining budget"),
    Method("sac", OFF, "2", "sac:SAC", off.SACSettings,
           "soft actor-critic; ignores cost", ignores_cost=True,
           other_actions=("continuous", "discrete")),
    Method("sac-lag", OFF, "2", "sac:SACLag", off.SACLagSettings,
           "SAC with a PID-controlled multiplier", other_actions=("continuous", "discrete")),
    Method("td3", OFF, "2", "td3:TD3", off.TD3Settings,
           "twin delayed DDPG; ignores cost", ignores_cost=True),
    Method("td3-lag", OFF, "2", "td3:TD3Lag", off.TD3LagSettings,
           "TD3 with a PID-controlled multiplier"),
    Method("td3-frontier", OFF, "1", "td3_frontier:TD3Frontier", off.TD3FrontierSettings,
           "TD3 for a range of limits at once; breaks the limit in training"),
    Method("ddpg", OFF, "2", "td3:DDPG", off.DDPGSettings,
           "deterministic policy gradient; ignores cost", ignores_cost=True),
    Method("ddpg-lag", OFF, "2", "td3:DDPGLag", off.DDPGLagSettings,
           "DDPG with a PID-controlled multiplier"),
    Method("cvpo", OFF, "2", "cvpo:CVPO", off.CVPOSettings,
           "constrained variational policy optimisation"),
    Method("wcsac", OFF, "2", "wcsac:WCSAC", off.WCSACSettings,
           "SAC that weighs the worst cases of future cost"),
    Method("cal", OFF, "2", "cal:CAL", off.CALSettings,
           "SAC with an upper bound on cost and an augmented multiplier"),
    Method("fcsrl", OFF, "2", "fcsrl:FCSRL", off.FCSRLSettings,
           "td3-lag on an encoding that predicts the cost to come"),
    Method("mbpo-lag", MODEL, "3", "mbpo:MBPOLag", model.MBPOLagSettings,
           "sac-lag on short rollouts of a learned model"),
    Method("cmbpo", MODEL, "3", "cmbpo:CMBPO", model.CMBPOSettings,
           "CPO on real and model steps", single_constraint=True),
    Method("svg-lag", MODEL, "3", "svg:SVGLag", model.SVGLagSettings,
           "value gradients through a learned model"),
    Method("bc", OFFLINE, "1", "bc:BC", offline.BCSettings,
           "behaviour cloning; ignores cost", ignores_cost=True),
    Method("bc-safe", OFFLINE, "1", "bc:BCSafe", offline.BCSafeSettings,
           "cloning of the episodes within the limit"),
    Method("bcq-lag", OFFLINE, "2", "bcq:BCQLag", offline.BCQLagSettings,
           "small shifts of the dataset's actions, with a multiplier"),
    Method("cpq", OFFLINE, "1", "cpq:CPQ", offline.CPQSettings,
           "Q-learning in which unseen actions count as unsafe"),
    Method("caps", OFFLINE, "1", "caps:CAPS", offline.CAPSSettings,
           "switches between a bold and a safe policy, under any limit", single_constraint=True),
    Method("mopo-lag", OFFLINE, "3", "mopo:MOPOLag", offline.MOPOLagSettings,
           "sac-lag in a pessimistic model"),
    Method("maple-lag", OFFLINE, "3", "maple:MAPLELag", offline.MAPLELagSettings,
           "mopo-lag with a recurrent policy"),
)}
# fmt: on


def named_actions(kinds: Iterable[ActionKind]) -> str:
    return ", ".join(_ACTIONS[kind] for kind in kinds)


def require_actions(method: str, takes: Sequence[ActionKind], kind: ActionKind) -> None:
    if kind not in takes:
        able = (each for each in ("ppo-lag", "sac-lag") if kind in METHODS[each].action_kinds)
        raise UsageError(
            f"{method} cannot take this task's {_ACTIONS[kind]} actions. Use {' or '.join(able)}, "
            "or another on-policy method."
        )


def _peers_name(key: str, settings: type[Settings]) -> str | None:
    """OmniSafe's keys are nested, as in `algo_cfgs.target_kl`."""
    last = spelling(key.replace(":", ".").rpartition(".")[2])
    if ours := names.OPTIONS.get(last):
        return f"Here that is the argument {ours}."
    if ours := names.SETTINGS.get(last):
        lacking = "" if ours in settings.offered() else ", which this method does not have"
        return f"Here that is {ours!r}{lacking}."
    return None


def _unknown_method(name: str) -> UsageError:
    """A longer name than `ppo` is a variant of it, and most likely one that heeds cost."""
    if ours := names.METHODS.get(spelling(name)):
        return UsageError(f"{name!r} is another library's name. Did you mean {ours!r}?")
    for blind in difflib.get_close_matches(name.lower(), METHODS, n=1, cutoff=0.5):
        if METHODS[blind].ignores_cost and len(name) > len(blind):
            heeding = next(each for each in METHODS if each.startswith(f"{blind}-"))
            return UsageError(
                f"unknown algorithm {name!r}. Did you mean {heeding!r}? Plain {blind} ignores cost."
            )
    return unknown_name("algorithm", name, METHODS)


def _rightful_place(key: str) -> str | None:
    if key in _ARGUMENTS.split():
        return f"It is an argument of the run, such as --{key.replace('_', '-')}."
    owners = [method.name for method in METHODS.values() if key in method.settings.offered()]
    return f"It is one of {', '.join(owners)}." if owners else None


def find_method(given: str | type, base: Path | None = None) -> Method:
    """A built-in by any spelling or by its class, or a user's class, whose code then runs."""
    name = user_code.name_of("algorithm", given)
    if name.startswith("safebench.algorithms."):
        name = next((m.name for m in METHODS.values() if name.endswith(f".{m.location}")), name)
    if user_code.split_reference(name) is None:
        for method in METHODS.values():
            if spelling(method.name) == spelling(name):
                return method
        raise _unknown_method(name)
    file = user_code.file_of(name, base)
    algorithm = user_code.load(name, file)
    settings = getattr(algorithm, "settings_class", None)
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise UsageError(
            f"{name} is not an algorithm: derive it from a class in safebench.extend, "
            "as docs/extending.md shows. A fixed controller goes to `safebench score`."
        )
    if hasattr(algorithm, "presets"):
        raise UsageError(f"{name} has `presets`, which belong in its `settings_class`.")
    for family in settings.presets.keys() - get_args(Family):
        raise unknown_name(f"family of tasks in the presets of {name}:", family, get_args(Family))
    kinds = {
        offline.OfflineSettings: OFFLINE,
        model.ModelSettings: MODEL,
        off.OffPolicySettings: OFF,
    }
    return Method(
        name=user_code.portable_name(name),
        kind=next((kind for parent, kind in kinds.items() if issubclass(settings, parent)), ON),
        revision=user_code.revision_of(name, file),
        location=name,
        settings=settings,
        summary=(algorithm.__doc__ or "").partition("\n")[0],
        single_constraint=algorithm.single_constraint,
        ignores_cost=algorithm.ignores_cost,
        file=file,
        other_actions=algorithm.action_kinds,
    )
