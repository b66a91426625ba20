"""Where a network runs, and torch's settings while it does."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from mixedstate._base.cores import usable_cores
from mixedstate._base.errors import InputError

# TF32 keeps three digits, and the probe resolves six. The two older flags are set too, since torch refuses to read
# them while they disagree with the newer ones.
_FULL_PRECISION = {
    "float32_matmul_precision": "highest",
    "cudnn_allow_tf32": False,
    **{f"{backend}.{kind}": "ieee" for backend in ("cuda", "mkldnn") for kind in ("matmul", "conv", "rnn")},
}


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


def choose_device(name: str, worker: int | None = None) -> torch.device:
    """The named device. "auto" is a CUDA GPU if it can compute, else the CPU. Numbered workers take GPUs in turn."""
    if name == "auto":
        try:
            return choose_device("cuda" if torch.cuda.is_available() else "cpu", worker)
        except InputError as error:
            warnings.warn(f"Using the CPU. {error}", stacklevel=2)
            return torch.device("cpu")
    if name == "cuda" and worker is not None and gpu_count():
        name = f"cuda:{worker % gpu_count()}"
    try:
        ones = torch.ones(2, 2, device=name)
        (ones @ ones).cpu()  # a GPU that is listed may still be full, taken, or too old for this build of torch
    except (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError) as error:
        raise InputError(f"The device {name!r} cannot be used ({first_line(error)}). Set device to cpu.") from None
    return ones.device


def upload(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array as a tensor, which on the CPU shares its memory. A GPU's queue is not waited for."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def gpu_count() -> int:
    return torch.cuda.device_count()


def usable_threads() -> int:
    """torch's own count ignores a container's quota."""
    return usable_cores(torch.get_num_threads())


def one_thread_each(count: int) -> ThreadPoolExecutor:
    """Up to `count` workers, for use within `computing(1)`. Each computes what a single core would, bit for bit."""
    return ThreadPoolExecutor(min(count, usable_threads()), initializer=torch.get_num_threads)  # which applies it


@contextmanager
def computing(threads: int | None = None) -> Iterator[None]:
    """Within this context only, torch has `threads` (by default the usable ones), and a GPU's float32 is full."""
    with ExitStack() as undo:
        if (threads := threads or usable_threads()) != torch.get_num_threads():  # a change empties oneDNN's cache
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        if torch.cuda.is_initialized():
            # The public getters hide which flags are inherited, so only torch's own snapshot restores them exactly.
            backends = torch.backends
            found, unreadable = backends._get_fp32_precision_state(), backends._FP32_PRECISION_INCONSISTENT
            undo.callback(backends._set_fp32_precision_state, found)
            backends._set_fp32_precision_state({k: v for k, v in _FULL_PRECISION.items() if found[k] != unreadable})
        yield
