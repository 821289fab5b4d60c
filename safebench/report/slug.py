"""Names for files, LaTeX labels and the page's addresses."""

import re
import zlib


def slug(text: str) -> str:
    """Letters, digits and hyphens. If anything had to go, a checksum keeps it distinct."""
    plain = re.sub("[^A-Za-z0-9]+", "-", text).strip("-")[:70]
    return plain if plain == text else f"{plain}-{zlib.crc32(text.encode(errors='replace')):08x}"
