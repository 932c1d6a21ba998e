"""Sharing work among the cores."""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gaussianfusion.errors import LimitError, UserError


def map_on_all_cores[T, R](
    function: Callable[[T], R], items: Iterable[T], count: int, label: str, threads: bool = False
) -> Iterator[R]:
    """Map `count` items in order, with progress. Items are drawn only as workers need them.

    Threads suit work that is mostly inside OpenCV. Otherwise each core gets a process, and the
    function and the items must pickle.
    """
    # Imported here, because the command line imports this module before it answers --help.
    import joblib
    from tqdm import tqdm

    jobs = max(1, min(joblib.cpu_count(), count // (1 if threads else 2)))
    backend = "threading" if threads else "loky"
    pool = joblib.Parallel(jobs, backend, return_as="generator", max_nbytes=None)
    yield from tqdm(pool(map(joblib.delayed(function), items)), label, count)


def prefetched[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Map items in order. Each of `threads` threads works at most two results ahead."""
    with ThreadPoolExecutor(threads) as pool:
        coming: deque[Future[R]] = deque()
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > 2 * threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def readable[T, R](read: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """As `prefetched`, but an item whose file is bad is reported and left out."""
    from tqdm import tqdm

    def attempt(item: T) -> R | UserError:
        try:
            return read(item)
        except LimitError:
            raise
        except UserError as error:
            return error

    for result in prefetched(attempt, items, threads):
        if isinstance(result, UserError):
            tqdm.write(f"Skipped. {result}", sys.stderr)
        else:
            yield result


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(internal_api="openblas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """What `tune_process` does for OpenBLAS, for a while, in a process that is not ours."""
    with _thread_pools().limit(limits=1):
        yield
