"""Values as people type them, and the frozen, validated records that they end up in."""

import inspect
import re
from collections.abc import Mapping
from decimal import Decimal, localcontext
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from safebench.common.errors import UsageError, unknown_name

_NUMBER = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([kKM]?)")
_SCALE = {"": 1, "k": 1_000, "K": 1_000, "M": 1_000_000}
_LONGEST_NUMBER = 100
_NULLS = {"", "~", "null", "none"}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*([.,]\d+)?")


class MaybeThousands(float):
    """A number such as `100.000`. It is 100 as a quantity, but as a count it may be 100000."""

    def doubt(self) -> str:
        return (
            f"{self:.3f} is ambiguous, since its point may separate thousands; "
            f"write {self * 1000:.0f} or {self:g}"
        )


def thousands_separator(text: str) -> str | None:
    """The mark that may be grouping the digits of `60,000` or `1.024.000`."""
    match = _THOUSANDS.fullmatch(text.strip())
    return match[1] if match else None


def as_number(value: Any) -> Any:
    """Turn `1e6`, `1_000_000` or `1M` into a number; anything else comes back as it was."""
    match = _NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None
    if match is None:
        return value
    with localcontext(prec=len(value)):  # The default of 28 digits would round a 128-bit seed.
        number = Decimal(match[1].replace("_", "")) * _SCALE[match[2]]
    if thousands_separator(value) and number == int(number):
        return MaybeThousands(number)
    written_whole = "." not in match[1] or bool(match[2])
    return int(number) if written_whole and number == int(number) else float(number)


def as_value(text: str) -> Any:
    """What a word without quotes means, in a suite or on the command line."""
    if len(text) > _LONGEST_NUMBER:
        return text
    return None if (word := text.lower()) in _NULLS else _FLAGS.get(word, as_number(text))


def _strict_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return as_number(value)


def _count(value: Any) -> Any:
    if isinstance(number := _strict_number(value), MaybeThousands):
        raise ValueError(number.doubt())
    return number


def as_list(value: Any) -> list[Any]:
    """A single value where a list is expected stands for a list of one."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays.
    return list(value) if isinstance(value, list | tuple) else [value]


def require_plain_commas(text: str) -> None:
    """In a list as it was typed, `64,64` is plain. `0,05` and `1,500, 2,500` are not."""
    joined = re.findall(r"(?<![\w.])\d+,\d+(?![\w.])", text)
    if joined and (re.search(r"\d,0\d", text) or re.search(r"\d\s*,\s+[-+.\d]", text)):
        raise UsageError(
            f"{joined[0]} is ambiguous, since a comma separates items. Write decimals with a "
            "point, thousands with no mark, and a space after each comma of a list."
        )


def _as_items(value: Any) -> list[Any]:
    if isinstance(value, str):
        require_plain_commas(value)
        return [item.strip() for item in value.split(",") if item.strip()]
    return as_list(value)


T = TypeVar("T")
Int = Annotated[int, BeforeValidator(_count)]
Seed = Annotated[Int, Field(ge=0, lt=2**32)]
Float = Annotated[float, BeforeValidator(_strict_number)]
Items = Annotated[tuple[T, ...], BeforeValidator(_as_items)]


def spelling(name: str) -> str:
    """What `PPO-Lag`, `PPOLag` and `ppo_lag` have in common."""
    return re.sub(r"[-_\s]", "", name).lower()


class Declared(BaseModel):
    """Named values, each declared once with its default, range and help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def from_user(cls, values: Mapping[str, Any], kind: str) -> Self:
        """Validate `values`. The error has one line per fault; `kind` names what a key is."""
        try:
            return cls.model_validate({str(k).replace("-", "_"): v for k, v in values.items()})
        except ValidationError as error:
            faults = [cls._describe(fault, kind) for fault in error.errors()]
            raise UsageError("\n".join(faults)) from None

    @classmethod
    def declarations(cls, name: str, part: str) -> list[Any]:
        """That part of a field, in each class that declares the field, with the nearest first."""
        owners = (each for each in cls.__mro__ if name in inspect.get_annotations(each))
        return [getattr(c.model_fields[name], part) for c in owners if issubclass(c, BaseModel)]

    @classmethod
    def _describe(cls, fault: Mapping[str, Any], kind: str) -> str:
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        reason = reason.removesuffix(".")
        if not fault["loc"]:
            return f"{reason}."
        key = fault["loc"][0]
        if fault["type"] == "extra_forbidden":
            words = str(key).replace("_", " ")
            for name, field in cls.model_fields.items():
                if " " in words and words in (field.description or ""):
                    return f"unknown {kind} {key!r}. Did you mean {name!r}?"
            return str(unknown_name(kind, key, cls.model_fields))
        if fault["type"] == "missing":
            return f"{kind} {key!r} is required."
        return f"{kind} {key!r} cannot be {fault['input']!r}: {reason}."
