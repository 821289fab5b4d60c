"""How a setting is declared: once, with its default, bounds, help, search range and idleness.

Put this in a method's settings class, with its help as the string on the next line:

    alpha_lr: Changeable[Float] = setting(1e-3, gt=0, tune=Around(3), idle={"tune_alpha": False})
"""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import Field, model_validator
from pydantic.fields import FieldInfo

from safebench.common.parsing import Declared

T = TypeVar("T")
Changeable = Annotated[T, "changeable"]
"""Marks a setting that is read afresh at each update, so that a live run can change it."""
SET = "set"
"""In `idle`, any value but null."""


@dataclass(frozen=True)
class Around:
    """From the default over `factor` to the default times `factor`, on a log scale.

    A default of 0 or None means that the mechanism is off, and then it is not searched.
    """

    factor: float


@dataclass(frozen=True)
class Between:
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class OneOf:
    choices: tuple[Any, ...]

    def __contains__(self, value: Any) -> bool:
        return value in self.choices


Range = Around | Between | OneOf


@dataclass(frozen=True)
class Use:
    search: Range | None = None
    is_usually_searched: bool = False
    near_one: bool = False
    idle: Mapping[str, Any] = field(default_factory=dict, hash=False)


def setting(
    default: Any,
    *,
    tune: Range | None = None,
    on_request: Range | None = None,
    near_one: bool = False,
    idle: Mapping[str, Any] | None = None,
    **bounds: Any,
) -> Any:
    """The tuner searches the range `tune` by itself, and `on_request` where a suite names it.

    A few dozen trials can explore about a dozen settings, so only those that matter most have
    `tune`. With neither, as for a plain field, the range has each choice, or is a factor of 3.
    With `near_one`, what matters is the horizon 1 / (1 - x), so a log scale is that of 1 - x.
    The setting has no effect while another, or a fact of the run, has its value in `idle`.
    """
    declared, search = Field(default, **bounds), tune or on_request
    declared.metadata.append(Use(search, bool(tune), near_one, idle or {}))
    return declared


class SettingsGroup(Declared):
    """A subclass changes what it inherits through these tables, or by declaring a setting anew."""

    defaults: ClassVar[dict[str, Any]] = {}
    """New defaults, on every task."""
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    """A user's defaults by family of tasks. Those of the built-in methods are in presets.yaml."""
    fixed: ClassVar[set[str]] = set()
    """Those that mean nothing to it. They keep their default, and are not offered or recorded."""
    unused: ClassVar[dict[str, str]] = {}
    """Those that it accepts, so that a suite can give them to all methods, with the reason."""

    @classmethod
    @functools.cache
    def offered(cls) -> dict[str, FieldInfo]:
        fixed = {name for each in cls.__mro__ for name in vars(each).get("fixed", ())}
        return {name: each for name, each in cls.model_fields.items() if name not in fixed}

    @classmethod
    def changeable(cls) -> list[str]:
        return [name for name, each in cls.offered().items() if "changeable" in each.metadata]

    @classmethod
    def first_values(cls) -> dict[str, Any]:
        """The defaults, before any preset."""
        return {k: cls._new_defaults().get(k, f.get_default()) for k, f in cls.offered().items()}

    @classmethod
    @functools.cache
    def use_of(cls, name: str) -> Use:
        marks = (mark for each in cls.declarations(name, "metadata") for mark in each)
        use = next((mark for mark in marks if isinstance(mark, Use)), Use())
        kind = cls.model_fields[name].annotation
        choices = get_args(kind) if get_origin(kind) is Literal else (False, True) * (kind is bool)
        return replace(use, search=use.search or (OneOf(choices) if choices else Around(3)))

    @classmethod
    def idle(cls, values: Mapping[str, Any]) -> dict[str, str]:
        """Each setting that has no effect, with the reason. `values` also has the run's facts."""
        found = {}
        for name in cls.offered():
            for switch, off in cls.use_of(name).idle.items():
                if values.get(switch) is not None if off == SET else values.get(switch, SET) == off:
                    found[name] = f"{switch} is {off}"
        return found | {k: v for c in cls.__mro__ for k, v in vars(c).get("unused", {}).items()}

    @classmethod
    def from_record(cls, recorded: Mapping[str, Any]) -> Self:
        """A record keeps the settings that have since been removed, as part of its identity."""
        return cls.from_user({k: v for k, v in recorded.items() if k in cls.offered()}, "setting")

    def as_json(self) -> dict[str, Any]:
        """As a run records them."""
        return self.model_dump(mode="json", include=set(self.offered()))

    @classmethod
    @functools.cache
    def _new_defaults(cls) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for each in reversed(cls.__mro__):
            values = {k: v for k, v in values.items() if k not in inspect.get_annotations(each)}
            values |= vars(each).get("defaults", {})
        return values

    @model_validator(mode="before")
    @classmethod
    def _with_new_defaults(cls, given: Any) -> Any:
        return cls._new_defaults() | given if isinstance(given, dict) else given
