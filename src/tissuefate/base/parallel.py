"""Threads for kernels that release the GIL."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_this_thread = threading.local()


def cores() -> int:
    """The cores that this process may use: all that it is allowed on, or ``OMP_NUM_THREADS`` if that is fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, int(asked))) if asked.isdigit() else allowed


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply ``function`` to each item on all cores, keeping the order. A nested call stays on its own thread."""
    work = list(items)
    if len(work) < 2 or _is_alone():
        return [function(item) for item in work]
    context = copy_context()
    with _workers(cores()) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), work))


@contextmanager
def meanwhile(job: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Run ``job`` on one other thread during the block, which gets a function that waits for its result."""
    if _is_alone():
        yield cache(job)
        return
    with _workers(1) as pool:
        yield pool.submit(copy_context().run, job).result


def _is_alone() -> bool:
    return cores() == 1 or getattr(_this_thread, "is_worker", False)


@contextmanager
def _workers(count: int) -> Iterator[ThreadPoolExecutor]:
    with (
        _threaded_libraries(len(sys.modules)).limit(limits=1),
        ThreadPoolExecutor(count, initializer=setattr, initargs=(_this_thread, "is_worker", True)) as pool,
    ):
        yield pool


@lru_cache(maxsize=1)
def _threaded_libraries(modules: int) -> ThreadpoolController:
    """Finding BLAS and OpenMP takes longer than many a job, and only an import can bring another."""
    return ThreadpoolController()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item on another thread, while the caller works on the one before."""
    if cores() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        following: Any = partial(copy_context().run, next, items, None)
        coming = pool.submit(following)
        while (item := coming.result()) is not None:
            coming = pool.submit(following)
            yield item


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run unlike jobs on all cores, and give their results in order."""
    return thread_map(lambda job: job(), jobs)


def blocks(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into runs of at most ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def kernel(function: Function) -> Function:
    """Compile a hot loop on first use, cached on disk. What it calls must share its file, or the cache goes stale."""
    import numba

    # NaN marks "not measured", so the fast-math flags that assume finite values are left off.
    jit: Any = partial(numba.njit, function, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})
    with suppress(RuntimeError):
        return jit(cache=True)
    # Neither the install nor the home can be written to, as in a container.
    with suppress(OSError, RuntimeError):
        numba.config.CACHE_DIR = str(_own_temporary_folder())  # type: ignore[attr-defined]
        return jit(cache=True)
    return jit()


def _own_temporary_folder() -> Path:
    """The same in each of this user's processes. The cache is code that gets run, so nobody else may write there."""
    folder = Path(tempfile.gettempdir(), f"tissuefate-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if (found := folder.lstat()).st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(folder)
    return folder
