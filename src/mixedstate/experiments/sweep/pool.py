"""Runs side by side on one machine.

Workers are plain subprocesses, so one that is killed fails only its own run, and a script that calls
`sweep` needs no `__main__` guard.
"""

import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

from mixedstate._base.checks import whole_number
from mixedstate._base.cores import usable_cores
from mixedstate.networks.devices import choose_device, gpu_count

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# glibc otherwise returns each step's memory to the system, and takes it back page by page.
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TOP_PAD_": str(2**26)}
_RUNS_PER_GPU = 4  # networks this small leave a GPU mostly idle


def count_workers(devices: Iterable[str], asked: int | None) -> int:
    """Those asked for, or by default one for each core or four for each GPU. An unusable device is an error."""
    on_gpu = "cuda" in {choose_device(name).type for name in devices}
    if asked is not None:
        return whole_number("workers", asked, 1)
    return usable_cores(_RUNS_PER_GPU * gpu_count()) if on_gpu else usable_cores()


class Workers:
    """Up to `count` programs that share out the cores and the GPUs. They start when needed, and last until exit."""

    def __init__(self, count: int) -> None:
        self._count, self._waiting = count, deque[Mapping[str, Any]]()
        self._started: list[subprocess.Popen[bytes]] = []
        self._alive: dict[int, subprocess.Popen[bytes]] = {}
        self._threads, self._environment = ThreadPoolExecutor(count), _ALLOCATOR | os.environ

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.clear()
        for worker in self._started:
            worker.kill()
        self._threads.shutdown()
        for worker in self._started:
            worker.communicate()

    def run(self, jobs: Sequence[Mapping[str, Any]], finished: Callable[[], None]) -> None:
        """Attempt every job."""
        count = min(self._count, len(jobs))
        self._environment |= dict.fromkeys(_THREAD_SETTINGS, str(max(usable_cores() // count, 1)))
        self._share(jobs, range(count), finished)

    def help_with(self, jobs: Sequence[Mapping[str, Any]]) -> None:
        """Attempt jobs that are not worth starting a program for, on those that are running, if there are several."""
        if len(self._alive) > 1:
            self._share(jobs, list(self._alive), lambda: None)

    def _share(self, jobs: Sequence[Mapping[str, Any]], slots: Iterable[int], finished: Callable[[], None]) -> None:
        def serve(slot: int) -> None:
            with suppress(IndexError):
                while job := self._waiting.popleft():
                    worker = self._alive.pop(slot, None) or self._start()
                    assert worker.stdin and worker.stdout
                    with suppress(OSError):  # the worker has died, which Windows reports as an invalid argument
                        worker.stdin.write(json.dumps({**job, "worker": slot}).encode() + b"\n")
                    if worker.stdout.readline():
                        self._alive[slot] = worker
                    finished()

        self._waiting.extend(jobs)
        list(self._threads.map(serve, slots))

    def _start(self) -> subprocess.Popen[bytes]:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "mixedstate.experiments.sweep.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=self._environment,
            # Ctrl-C goes to the sweep alone, which stops its workers: on POSIX, and on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._started.append(worker)
        return worker
