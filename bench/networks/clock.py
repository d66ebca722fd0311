"""Timing, as common.R does it."""

import statistics
import time
from collections.abc import Callable


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """The median of at least three calls that fill `seconds`, after two to warm up."""
    times: list[float] = []
    while seconds > 0 and (len(times) < 5 or sum(times[2:]) < seconds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:] or [float("nan")])
