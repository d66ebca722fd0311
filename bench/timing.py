"""The peers' clock and arguments, as timing.R has them."""

import sys
import time
from collections.abc import Callable

Work = Callable[[], object]


def argument(name: str) -> str:
    return dict(word.split("=", 1) for word in reversed(sys.argv[1:]))[name]


def milliseconds(work: Work, wait: Work, seconds: float) -> float:
    def loop(seconds: float) -> float:
        kept: list[object] = [None]
        rounds = 0
        start = time.perf_counter()
        while True:
            batch = rounds // 4 + 1
            for _ in range(batch):
                kept[0] = work()
                wait()
            rounds += batch
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return 1000 * elapsed / rounds

    loop(0)
    loop(seconds / 2)
    return loop(seconds)
