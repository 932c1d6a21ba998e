"""Long work on all cores, with progress."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

T, R = TypeVar("T"), TypeVar("R")


def map_threads(
    function: Callable[[T], R], items: Sequence[T], label: str, unit: str = "frame"
) -> list[R]:
    """Map in order. Threads do, since the work is in OpenCV and NumPy, which release the GIL."""
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(tqdm(pool.map(function, items), label, len(items), unit=unit))
    finally:
        # After an error or Ctrl-C, what has not begun is dropped.
        pool.shutdown(cancel_futures=True)
