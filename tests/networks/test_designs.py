"""The transformer's settings, from a call, the command line and a sweep to a folder and back."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import mixedstate as ms
from mixedstate.cli import main
from mixedstate.experiments.run import pipeline
from mixedstate.experiments.sweep import entry
from mixedstate.experiments.sweep.worker import attempt
from mixedstate.networks.architectures.table import build
from mixedstate.networks.training.loop import Trainer

SMALL = {"width": 16, "layers": 1, "context": 4, "steps": 20}
MODERN = {"positions": "rotary", "norm": "rms", "mlp": "gated", "start": True}
TOKENS = np.random.default_rng(0).integers(3, size=(5, 4))


class Mine(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.embed, self.head = nn.Embedding(3, width), nn.Linear(width, 3)

    def forward(self, tokens):
        return self.head(self.embed(tokens))


@pytest.fixture(autouse=True)
def undrawn(monkeypatch, tmp_path):
    monkeypatch.setattr(ms.Run, "draw", lambda run: (run.path / "report.html").touch())
    monkeypatch.chdir(tmp_path)


def test_a_modern_transformer_learns_resumes_and_is_reloaded(monkeypatch):
    settings = SMALL | MODERN | {"steps": 200, "weight_decay": 0.01}
    unbroken, advance = ms.run("mess3", out="unbroken", **settings), Trainer.advance
    assert unbroken.results.loss.share < 0.01 and unbroken.results.network.start_token == 3

    def interrupt(trainer):
        if trainer.step == 3:
            raise KeyboardInterrupt
        return advance(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "SAVE_SECONDS", 0)
        patch.setattr(Trainer, "advance", interrupt)
        ms.run("mess3", out="broken", **settings)
    ms.run("mess3", out="broken", **settings)
    network = ms.load_run("broken").network()
    assert torch.equal(network(TOKENS), unbroken.network()(TOKENS))
    assert network.attention(TOKENS)["block1"].shape == (5, 4, 5, 5)
    assert ms.intervene(unbroken, kind="patch", count=50).future.effect > 0.5
    for other in ({"positions": "learned"}, {"start": False}, {"weight_decay": 0}):
        with pytest.raises(ms.InputError, match="a different run"):
            ms.run("mess3", out="broken", **settings | other)


def test_defaults_are_no_part_of_a_run_s_identity():
    defaults = {
        "positions": "learned",
        "norm": "layer",
        "mlp": "relu",
        "start": False,
        "weight_decay": 0,
        "head_size": None,
    }
    run = ms.run("mess3", **SMALL)
    assert ms.run("mess3", **SMALL, **defaults).path == run.path
    assert not any(json.dumps(key) in (run.path / "config.json").read_text() for key in defaults)
    assert {key: getattr(run.config, key) for key in defaults} == defaults


def test_the_command_takes_the_settings_and_sites():
    flags = "--positions none --mlp none --norm rms --start --heads 3 --head-size 2 --weight-decay 0.1"
    sizes = [f"--{key}={value}" for key, value in SMALL.items()]
    assert main(["run", "mess3", *flags.split(), *sizes, "--sites", "final_norm", "block1.mid", "--out", "run"]) == 0
    run = ms.load_run("run")
    assert list(run.results.sites) == ["block1.mid", "final_norm"] and run.record["training"]["weight_decay"] == 0.1
    # embedding, two norms, queries, keys and values, their mix, and the output
    assert run.results.network.parameters == 4 * 16 + 2 * 16 + 17 * 18 + 7 * 16 + 17 * 4
    assert "block1.mid" in run.network().activations(TOKENS)


def test_without_positions_one_layer_sees_no_order():
    for positions in ("none", "rotary", "learned"):
        first, second = build("transformer", 3, 4, layers=1, positions=positions)([[0, 1, 1, 2], [1, 1, 0, 2]])[:, -1]
        assert torch.allclose(first, second, atol=1e-5) == (positions == "none")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"network": "gru", key: value}, f"{key} is a setting of the transformer") for key, value in MODERN.items()),
        ({"network": "lstm", "head_size": 4}, "head_size is a setting of the transformer"),
        ({"network": Mine(), "sites": ["embed"], "norm": "rms"}, "norm is for the built-in"),
        ({"network": Mine(), "sites": ["embed"], "start": True}, "start_token"),
        ({"start_token": 3}, "start=True"),
        ({"start": 3}, "start is 3"),
        ({"positions": "alibi"}, "'learned', 'rotary' or 'none'"),
        ({"positions": "rotary", "width": 12}, "even head_size"),
        ({"head_size": 10**6}, "parameters"),
        ({"weight_decay": -1}, "weight_decay is -1"),
        ({"weight_decay": 1000}, "erase the weights"),
        ({"sites": ["block5.mid"]}, "block5.mid"),
        ({"network": "gru", "sites": ["block1.mid"]}, "block1.mid"),
    ],
)
def test_what_does_not_apply_is_refused(tmp_path, settings, message):
    with pytest.raises(ms.InputError, match=message):
        ms.run("mess3", **settings)
    assert not list(tmp_path.iterdir())


def test_networks_without_attention_say_so():
    for network in (build("gru", 3, 4), ms.wrap(Mine(), ["embed"])):
        with pytest.raises(ms.InputError, match=r"(gru|Mine) has no attention"):
            network.attention(TOKENS)


@pytest.fixture
def no_workers(monkeypatch):
    """Jobs reach `attempt` as JSON, as they do in a worker, without the cost of starting one."""
    monkeypatch.setattr(entry, "draw_sweep", lambda *_: None)
    monkeypatch.setattr(
        entry.Workers, "run", lambda _, jobs, __: [attempt(job) for job in json.loads(json.dumps(jobs))]
    )


def test_a_sweep_varies_the_design(no_workers):
    done = ms.sweep({"process": "mess3", "positions": ["learned", "rotary"], "sites": ["block1.mid"]} | SMALL)
    assert list(done.cells) == [f"mess3, transformer, positions {name}" for name in ("learned", "rotary")]
    assert next(iter(done.runs)) == "mess3-transformer-steps=20-context=4-width=16-layers=1-seed0"
    assert all(list(run.results.sites) == ["block1.mid"] for run in done.runs.values())


def test_a_sweep_from_python_takes_modules(no_workers):
    mine = [ms.wrap(Mine(), ["embed"]), {"wide": ms.wrap(Mine(8), ["embed"])}]
    grid = {"process": "mess3", "network": ["rnn", *mine], "context": 3, "steps": 4}
    done = ms.sweep(grid)
    assert not done.failures and list(done.cells) == ["mess3, rnn", "mess3, Mine", "mess3, wide"]
    assert [row["parameters"] for row in done.rows[1:]] == [6 * width + 3 for width in (4, 8)]
    with pytest.raises(ms.InputError, match="cannot be sent to Slurm"):
        ms.sweep(grid, slurm=True)
    for named in ("os:getcwd", {"mine": "os:getcwd"}):
        with pytest.raises(ms.InputError, match="network is"):
            ms.sweep(grid | {"network": named})
