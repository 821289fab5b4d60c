"""Text from users and their files, and text for them."""

import codecs
import functools
import logging
import math
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")
COMPILING = "Compiling the fast engine. This takes some seconds, and later runs reuse the result."


def decoded(content: bytes, errors: str = "strict") -> str:
    """UTF-8 with or without its mark, or the UTF-16 that some Windows programs save."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors)


def printable(text: str) -> str:
    """On one line, without control characters, which could drive a terminal or reorder text."""
    return "".join(char if char.isprintable() else " " for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def printable_record(record: logging.LogRecord) -> bool:
    """A filter for a logger whose warnings quote users' names."""
    record.msg, record.args = printable_lines(record.getMessage()), ()
    return True


def say(line: str) -> None:
    """Tell the user something that is not a command's result."""
    print(printable(line), file=sys.stderr, flush=True)


@functools.cache
def warn_once(text: str) -> None:
    logging.getLogger("safebench").warning(text)


def without_formulas(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.

    Where it splits rows at semicolons or tabs, a cell can start in the middle of the text.
    """
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(numbers: Iterable[float]) -> str:
    return " and ".join(f"{number:g}" for number in numbers)


def in_even_parts(items: Sequence[T], most: int) -> list[list[T]]:
    """As few parts as have room for them, with no short one left over."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [list(items[start:][:size]) for start in range(0, len(items), size)]


def slug(text: str) -> str:
    """Letters, digits and hyphens. If anything had to go, a checksum keeps it distinct."""
    plain = re.sub("[^A-Za-z0-9]+", "-", text).strip("-")[:70]
    return plain if plain == text else f"{plain}-{zlib.crc32(text.encode(errors='replace')):08x}"
