"""What a GPU would show, on a fake second device, and torch's flags."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import mixedstate as ms
from mixedstate.experiments.run import pipeline
from mixedstate.networks.adapters import opening
from mixedstate.networks.architectures.table import build
from mixedstate.networks.devices import choose_device
from mixedstate.networks.evaluation import Capture
from mixedstate.networks.training.loop import Trainer
from mixedstate.networks.training.recipes import choose_recipe

TINY = {"context": 4, "steps": 4}
aten = torch.ops.aten


class Mine(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(3, 8), nn.GRU(8, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, tokens):
        return self.head(self.gru(self.embed(tokens))[0])


class MakesCpuTensors(Mine):
    def forward(self, tokens):
        return super().forward(tokens) + torch.zeros(3)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(pipeline.Run, "draw", lambda _: None)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def as_the_gpu(monkeypatch):
    """Under "auto", the fake device is found."""
    monkeypatch.setattr(opening, "choose_device", lambda name: choose_device("lazy" if name == "auto" else name))


def test_the_fake_device_is_strict(second_device):
    with second_device():
        here, there = torch.ones(2), torch.tensor([1.0, 2.0], device="lazy")
        for mix in (lambda: here + there, lambda: torch.cat([here, there]), lambda: here[there.long() - 1]):
            with pytest.raises(RuntimeError, match="same device"):
                mix()
        with pytest.raises((RuntimeError, TypeError)):
            np.asarray(there)
        assert (there[torch.tensor([1, 0])] * torch.tensor(2)).cpu().numpy().tolist() == [4, 2]


@pytest.mark.parametrize(
    ("network", "settings"),
    [
        ("transformer", {"width": 8, "layers": 1}),
        ("lstm", {"width": 8, "layers": 1, "targets": "sampled", "batch": 8}),
        ("gru", {"width": 8, "layers": 1, "recipe": "paper", "batch": 8}),
        (Mine, {"sites": ["gru"]}),
    ],
)
def test_a_run_on_another_device_is_the_run_on_the_cpu(second_device, tmp_path, network, settings):
    network = network if isinstance(network, str) else network()
    settings = TINY | {"rate": 1e-4} | settings
    expected = ms.run("mess3", network, out=tmp_path / "cpu", device="cpu", **settings)
    with second_device() as device:
        found = ms.run("mess3", network, out=tmp_path / "other", device="lazy", **settings)
    assert aten.exp_ in device.seen
    assert_allclose(found.results.loss.excess, expected.results.loss.excess, rtol=1e-3)
    assert_allclose(found.results.probe.heldout_rmse, expected.results.probe.heldout_rmse, rtol=0.05)


@pytest.mark.parametrize("optimizer", ["soap", "adam"])
def test_a_run_resumes_on_another_device(second_device, tmp_path, monkeypatch, optimizer):
    settings = {"width": 8, "layers": 1, "context": 4, "steps": 30, "optimizer": optimizer}
    expected = ms.run("mess3", "rnn", out=tmp_path / "unbroken", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "SAVE_SECONDS", -1e6)
        patch.setattr(pipeline.Monitor, "trained", lambda *_: sys.exit())  # at step 25
        with pytest.raises(SystemExit):
            ms.run("mess3", "rnn", out=tmp_path / "run", **settings)
    assert (tmp_path / "run" / "resume.safetensors").exists()
    with second_device() as device:
        found = ms.run("mess3", "rnn", out=tmp_path / "run", device="lazy", **settings)
    assert aten.exp_ in device.seen
    assert_allclose(found.results.loss.excess, expected.results.loss.excess, rtol=1e-2)


@pytest.fixture(scope="module", params=["transformer", "lstm"])
def trained(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return ms.run("mess3", request.param, out=out, width=8, layers=1, context=5, steps=30)


def test_probing_on_another_device(second_device, trained, tmp_path):
    network = trained.network()
    with second_device() as device:
        found = ms.probe("mess3", network, context=5, device="lazy", out=tmp_path)
    assert aten.addmm in device.seen and network.device.type == "cpu"
    assert_allclose(found.results.probe.heldout_rmse, trained.results.probe.heldout_rmse, rtol=0.05)


def test_probing_a_module_with_a_start_token_on_another_device(second_device, tmp_path):
    module, options = Mine(), {"sites": ["gru"], "start_token": 2, "context": 6}
    expected = ms.probe("even", module, out=tmp_path / "cpu", **options)
    with second_device() as device:
        found = ms.probe("even", module, device="lazy", out=tmp_path / "other", **options)
    assert aten.addmm in device.seen
    assert_allclose(found.results.loss.excess, expected.results.loss.excess, rtol=1e-4)


def test_interventions_on_another_device(second_device, trained):
    expected = ms.intervene(trained, kind="patch", count=32)
    with second_device() as device:
        found = ms.intervene(trained, kind="patch", count=32, network=trained.network().to("lazy"))
    assert aten.addmm in device.seen
    assert_allclose(*([row["after"] for row in result.rows] for result in (found, expected)), atol=1e-3)


def test_a_module_that_makes_cpu_tensors_trains_on_the_cpu(second_device, as_the_gpu, tmp_path):
    with second_device() as device:
        with pytest.raises(ms.InputError, match=r"fails on lazy:0.*set device to cpu"):
            ms.run("mess3", MakesCpuTensors(), sites=["gru"], device="lazy", out=tmp_path / "run", **TINY)
        assert not (tmp_path / "run").exists()
        with pytest.warns(UserWarning, match="Using cpu"):
            assert ms.run("mess3", MakesCpuTensors(), sites=["gru"], out=tmp_path / "run", **TINY).finished
        assert aten.exp_ not in device.seen
        assert opening.device_for(ms.wrap(Mine(), ["gru"]), "auto").type == "lazy"


def test_a_gpu_that_cannot_compute_is_passed_over_unless_it_is_named(monkeypatch):
    def ones(*shape, device):
        if device.startswith("cuda"):
            raise torch.AcceleratorError(f"CUDA error on {device}: no kernel image is available\nSearch for ...")
        return torch.zeros(shape)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.warns(UserWarning, match=r"Using the CPU.*cuda:1: no kernel image"):
        assert choose_device("auto", worker=3).type == "cpu"
    with pytest.raises(ms.InputError, match=r"no kernel image is available\)"):
        choose_device("cuda")


@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee"),  # the older flag is then unreadable
    ],
)
def test_tf32_is_off_during_training_and_evaluation_and_flags_are_left_as_found(request, monkeypatch, choose):
    backends, during = torch.backends, set()
    request.addfinalizer(partial(backends._set_fp32_precision_state, backends._get_fp32_precision_state()))
    process, network = ms.catalog.mess3(), build("gru", 3, 3, width=4, layers=1)
    trainer = Trainer(network, process.contexts(3), choose_recipe("fast", process, "gru", 3, 4), 0)
    capture = Capture(network, process.contexts(3))
    kinds = (backends.cudnn.rnn, backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul)
    network.output.register_forward_hook(lambda *_: during.update(kind.fp32_precision for kind in kinds))
    choose()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    before = backends._get_fp32_precision_state()
    trainer.advance(), list(capture.read([]))
    assert during == {"ieee"} and backends._get_fp32_precision_state() == before
