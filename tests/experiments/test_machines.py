"""Other people's machines: clusters, containers, Windows, and file systems without locks."""

import errno
import io
import os
import runpy
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numba
import pytest
import torch
from joblib.externals.loky.backend import context
from threadpoolctl import threadpool_info, threadpool_limits

import mixedstate as ms
from mixedstate.experiments import folders
from mixedstate.experiments.run.progress import Monitor
from mixedstate.experiments.settings import Settings
from mixedstate.experiments.sweep import pool, slurm
from mixedstate.networks.devices import computing
from mixedstate.probes.regression.threads import blas_threads_for
from mixedstate.process.kernels import in_parallel


@pytest.mark.skipif(os.name == "nt", reason="the stand-ins for Slurm are shell scripts")
@pytest.mark.parametrize(
    ("config", "options", "size"),
    [
        ("MaxArraySize            = 1001", {}, 1000),
        ("MaxArraySize = 1001\nSchedulerParameters = bf_continue,max_array_tasks=30", {}, 30),
        ("MaxArraySize = 1001", {"array_size": "7", "time": "30"}, 7),
        ("MaxArraySize = 0", {}, 1),
    ],
)
def test_ten_thousand_runs_fit_in_one_array(tmp_path, monkeypatch, config, options, size):
    for name in ("sbatch", "srun", "squeue", "scontrol"):
        reply = {"sbatch": "Submitted batch job 5", "scontrol": config}.get(name, "")
        (tmp_path / name).write_text(f"#!/bin/sh\necho {shlex.quote(reply)}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    done = []
    monkeypatch.setattr(slurm, "attempt", lambda job: done.append(job["path"]))
    slurm.run_on_slurm(lambda: [{"path": n} for n in range(10_000)], options, tmp_path / "logs", lambda: None)
    script = next((tmp_path / "logs").glob("*.sh")).read_text()
    assert "--ntasks-per-node=1\n" in script and "--requeue\n" in script
    assert f"--array=0-{size - 1}%" in script if size > 1 else "--array" not in script
    from submitit.core.utils import DelayedSubmission

    for file in (tmp_path / "logs").glob("*_submitted.pkl"):
        DelayedSubmission.load(file).result()
    assert sorted(done) == list(range(10_000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = true", "seed is True"),
        ("[parameters]\nx = 0.1\nseed = [0, 1]", "Settings go above"),
        ("[slurm]\ntime = 5\nseed = [0, 1]", r"seed is under \[slurm\]. Settings go above"),
        ("[slurm]\nmem = 4", "with its unit"),
        ("[slurm]\nexclude = [1]", "one word"),
        ("[slurm]\npartition = true", "one word"),
        ('wandb = "C:\\Users"', "use / in paths"),
    ],
)
def test_a_sweep_file_is_not_misread(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(f'process = "mess3"\n{text}')
    with pytest.raises(ms.InputError, match=message):
        ms.sweep(tmp_path / "grid.toml", tmp_path / "out")


def test_a_worker_leaves_standard_input_free():
    """On Windows, importing NumPy waits for any thread that is reading standard input."""
    program = """
import os, sys
from mixedstate.experiments.sweep import worker
def attempt(job):
    print(job, os.path.samestat(os.fstat(0), os.stat(os.devnull)), file=sys.stderr, flush=True)
worker.attempt = attempt
worker.serve()
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], bufsize=0, **pipes) as worker:
        worker.stdin.write(b"{}\n")
        assert worker.stdout.readline().isspace() and worker.stderr.readline().split() == [b"{}", b"True"]


def test_a_run_that_is_open_in_weights_and_biases_is_left_alone(tmp_path, monkeypatch, request):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true", "CONSOLE": "off"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    import wandb

    request.addfinalizer(wandb.teardown)
    with wandb.init(project="mine", dir=tmp_path) as mine:
        ms.run("even", "rnn", out=tmp_path / "run", width=4, layers=1, context=3, steps=2, wandb="ours")
        assert wandb.run is mine
        wandb.log({"afterwards": 1})
    (theirs,), (ours,) = (folder.glob("wandb/offline-run-*/*.wandb") for folder in (tmp_path, tmp_path / "run/.wandb"))
    assert b"afterwards" in theirs.read_bytes() and b"heldout_rmse" not in theirs.read_bytes()
    assert b"heldout_rmse" in ours.read_bytes()


def test_the_open_run_of_an_agent_is_not_shared(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(run=SimpleNamespace(sweep_id="abc")))
    with pytest.raises(ms.InputError, match="yours is open"):
        Monitor("even", Settings(wandb="ours"), False)


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(folders, "LEASE_SECONDS", 1.0)


def test_without_locks_a_job_that_died_on_another_node_does_not_block_its_folder(no_locks, tmp_path):
    with folders.locked(tmp_path):
        left = {file: file.read_text() for file in tmp_path.iterdir()}
        with pytest.raises(ms.InputError, match="Another program"), folders.locked(tmp_path):
            pass
    assert any(os.uname().nodename in text for text in left.values())
    for file, text in left.items():
        file.write_text(text.replace(os.uname().nodename, "another-node"))
    with folders.locked(tmp_path):
        assert folders.is_vacant(tmp_path)


def test_kernels_run_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (blocked := tmp_path / "__pycache__").touch()  # unlike permissions, a file in a folder's place stops root too
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    source = tmp_path / "kernels.py"
    source.write_text("from mixedstate.process.kernels import kernel\n@kernel\ndef double(x):\n    return 2 * x\n")
    double = runpy.run_path(str(source))["double"]
    assert double(2) == 4 and double.stats.cache_path is None
    blocked.unlink()
    assert runpy.run_path(str(source))["double"].stats.cache_path


@pytest.fixture
def quota(monkeypatch):
    """A container that may use a core and a half of a machine's 64."""
    exists = os.path.exists
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max" or exists(path))
    monkeypatch.setattr(context, "open", lambda _: io.StringIO("150000 100000\n"), raising=False)


def test_workers_and_threads_keep_to_a_containers_quota(quota, monkeypatch, request):
    assert pool.count_workers(["cpu"], None) == 2

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(8)
    with computing():
        assert torch.get_num_threads() == 2

    with threadpool_limits(8, "blas"), blas_threads_for(10**4):
        assert min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas") == 2

    threads = set()
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(
        "mixedstate.process.kernels.ThreadPoolExecutor", lambda n: threads.add(n) or ThreadPoolExecutor(n)
    )
    in_parallel(lambda _: None, 1000, 1e12)
    assert threads == {2}
