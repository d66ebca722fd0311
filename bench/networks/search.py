"""NumPy's side of search.R. Usage: search.py FOLDER

For each number of queries, this prints the time of the quicker of two searches: with all the scores at
once, and by blocks.
"""

import importlib
import sys
from functools import partial
from pathlib import Path
from typing import Any

from clock import median_ms

np = importlib.import_module("numpy")

COUNT, WIDTH, BEST = 1_000_000, 384, 10


def nearest(embeddings: Any, queries: Any, block: int) -> Any:
    all_scores, all_ids = [], []
    for first in range(0, len(embeddings), block):
        scores = queries @ embeddings[first : first + block].T
        ids = np.argpartition(scores, -BEST)[:, -BEST:]
        all_scores.append(np.take_along_axis(scores, ids, 1))
        all_ids.append(ids + first)
    order = np.argsort(-np.hstack(all_scores))[:, :BEST]
    return np.take_along_axis(np.hstack(all_ids), order, 1).T


def main(folder: Path) -> None:
    random = np.random.default_rng(1)
    embeddings = random.standard_normal((COUNT, WIDTH), np.float32)
    np.save(folder / "embeddings.npy", embeddings)
    for count in (1, 100):
        queries = random.standard_normal((count, WIDTH), np.float32)
        searches = [partial(nearest, embeddings, queries, block) for block in (32768, COUNT)]
        np.savez(folder / f"{count}.npz", queries=queries, nearest=searches[0]())
        print(count, f"{min(median_ms(search, 2) for search in searches):.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
