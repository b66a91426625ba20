"""What every benchmark shares: a timer, a memory gauge and the table of results."""

import ctypes
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# A small launcher: a child's peak memory starts from its parent's, so the benchmark must not be the parent.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
open(sys.argv[1], "w").write(f"{seconds} {peak}")
sys.exit(code)
"""

COMMAND = str(Path(sys.executable).with_name("mixedstate"))


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _launched(record: Path, arguments: Sequence[object]) -> list[str]:
    return [sys.executable, "-c", _LAUNCHER, str(record), *map(str, arguments)]


def command(*arguments: object) -> tuple[float, int]:
    """Run a program to its end. Returns its wall time in seconds and its peak memory in bytes."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder) / "record"
        subprocess.run(_launched(record, arguments), check=True, stdout=subprocess.DEVNULL)
        wall, peak = record.read_text().split()
    return float(wall), int(peak)


def in_turns(*lines: Sequence[object], turns: Sequence[float]) -> list[tuple[float, int]]:
    """As `command` for several programs, which have the whole machine for so many seconds in turn.

    A shared machine's speed can halve within minutes. Programs that take turns meet the same changes. It needs POSIX.
    """
    running: dict[int, psutil.Popen] = {}
    times, peaks = [0.0] * len(lines), {}
    with tempfile.TemporaryDirectory() as folder:
        while len(peaks) < len(lines):
            for at in set(range(len(lines))) - peaks.keys():
                record, start = Path(folder, str(at)), time.perf_counter()
                if at not in running:
                    running[at] = psutil.Popen(_launched(record, lines[at]), stdout=subprocess.DEVNULL)
                _signal(running[at], signal.SIGCONT)
                try:
                    if status := running[at].wait(turns[at]):
                        raise subprocess.CalledProcessError(status, str(lines[at]))
                    peaks[at] = int(record.read_text().split()[1])
                except psutil.TimeoutExpired:
                    _signal(running[at], signal.SIGSTOP)
                times[at] += time.perf_counter() - start
    return [(took, peaks[at]) for at, took in enumerate(times)]


def _signal(launcher: psutil.Popen, number: int) -> None:
    for program in launcher.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            program.send_signal(number)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table, as the manual shows it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)


def added_memory(work: Callable[[], object]) -> tuple[float, int]:
    """The wall time of one call, and how far it raised this program's memory, in bytes. It needs Linux."""

    def status(field: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before = status("VmRSS:")
    return seconds(work, 1), max(status("VmHWM:") - before, 0)
