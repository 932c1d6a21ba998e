"""Settings of the whole process, which only our own commands may change."""

import ctypes
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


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


@contextmanager
def stopping_on(*names: str) -> Iterator[threading.Event]:
    """Within the block the named signals set the event. A second one ends the process as usual."""
    stop = threading.Event()
    before = {}
    for number in signal.Signals:  # Windows has no SIGHUP.
        is_under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if number.name in names and not is_under_nohup:
            before[number] = signal.getsignal(number)

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        stop.set()
        restore()

    for number in before:
        signal.signal(number, handle)
    try:
        yield stop
    finally:
        restore()


def tell(message: str) -> None:
    """To standard error. A closed terminal, or a log on a full disk, must not end a run."""
    from tqdm import tqdm

    with suppress(OSError):
        tqdm.write(message, sys.stderr)
