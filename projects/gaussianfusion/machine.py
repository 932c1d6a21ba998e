"""Making good use of the machine: all of its cores, and its memory."""

import contextlib
import ctypes
import functools
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from gaussianfusion.errors import UserError

T = TypeVar("T")
R = TypeVar("R")


def map_on_all_cores(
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


def tune_process() -> None:
    """Settings for a process that is ours alone. Call it before NumPy is imported."""
    # Our NumPy matrices are tiny, and idle BLAS threads spin on the cores that torch needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # glibc hands each big array back to the kernel and faults it in again, which takes a fifth
    # of a training step on a CPU. Only huge ones still go back, since their holes waste gigabytes.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        for size in (1 << 25, 1 << 27):  # Older versions refuse the second.
            libc.mallopt(mmap_threshold, size)
        libc.mallopt(trim_threshold, -1)


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(internal_api="openblas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """What `tune_process` does for OpenBLAS, for a while, in a process that is not ours."""
    with _thread_pools().limit(limits=1):
        yield


def find_device(name: str | None) -> Any:
    """The torch device of this name; by default a GPU, if there is one."""
    import torch

    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError):
        count = torch.cuda.device_count()
        choices = ", ".join(["cpu", *(f"cuda:{index}" for index in range(count))])
        raise UserError(f"No device {name!r} can be used here. Choose among: {choices}.") from None
