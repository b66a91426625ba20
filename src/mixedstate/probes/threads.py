"""Threads for many mid-sized factorisations.

NumPy and SciPy each bring a BLAS whose idle threads spin against the other's, so on a probe's matrices one
thread each is two to four times as fast. Independent factorisations then share the cores.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_LARGE = 2048  # columns, past which BLAS's own threads win
Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> tuple[ThreadpoolController, int]:
    controller = ThreadpoolController().select(user_api="blas")
    return controller, max((library["num_threads"] for library in controller.info()), default=1)


def blas_threads_for(columns: int) -> AbstractContextManager[Any]:
    """Within this context only, BLAS has the threads that suit a probe of this width."""
    return _blas()[0].limit(limits=1 if columns <= _LARGE else None)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item], columns: int) -> list[Result]:
    if not 100 < columns <= _LARGE:
        return list(map(work, items))
    with ThreadPoolExecutor(_blas()[1]) as pool:
        return list(pool.map(work, items))
