"""Text from users and their files, and text for them."""

import codecs


def decoded(content: bytes, errors: str = "strict") -> str:
    """UTF-8 with or without its mark, or the UTF-16 that some Windows programs save."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors)


def printable(text: str) -> str:
    """On one line, without control characters, which could drive a terminal or reorder text."""
    return "".join(char if char.isprintable() else " " for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
