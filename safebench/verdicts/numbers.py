"""Numbers as a report shows them."""

import math
from collections.abc import Sequence

from safebench.verdicts.intervals import Interval


def decimals_for(values: Sequence[float], digits: int = 3) -> int:
    """Decimal places that show the largest of the values to so many digits."""
    largest = max(map(abs, values), default=0)
    return min(max(digits - 1 - math.floor(math.log10(largest)), 0), 10) if largest else 1


def fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e9 else f"{value:.3g}"


def legible(value: float, decimals: int) -> str:
    """With more decimals where a small value would keep fewer than two digits."""
    return fixed(value, max(decimals, decimals_for([value], digits=2)))


def against(value: float, threshold: float, decimals: int) -> str:
    """With more digits where rounding would put the value on the threshold's other side."""
    while decimals < 12 and (round(value, decimals) > threshold) != (value > threshold):
        decimals += 1
    return fixed(value, decimals)


def plus_minus(interval: Interval, decimals: int) -> str:
    mean = fixed(interval.mean, decimals)
    if interval.high is None:
        return mean
    return f"{mean} ± {fixed(interval.high - interval.mean, decimals)}"


def between(bounds: Interval, decimals: int, limit: float) -> str:
    """An estimate and its bounds, each on the side of the limit that it really is on."""
    mean, low, high = (
        None if value is None else against(value, limit, decimals) for value in bounds
    )
    return f"{mean}" if high is None else f"{mean} [{low}, {high}]"


def compact(value: float) -> str:
    """Three digits and a suffix: 950, 12.5k, 10M."""
    rounded = float(f"{value:.3g}")
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:zg}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 9.95 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def percent(share: float) -> str:
    """Neither 0% nor 100% unless it is exactly that."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
