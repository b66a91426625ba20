"""What a run measures beside the probe, each against a plain computation of its own."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

import mixedstate as ms
from mixedstate.experiments.analyses.attention import _decay, _slowest_mode
from mixedstate.experiments.analyses.vary_one import vary_one
from mixedstate.networks.base import Network

MESS3 = ms.catalog.mess3(0.15, 0.6)


def last_token(tokens):
    return np.eye(3)[tokens]


def parity(tokens):
    return tokens.cumsum(1) % 2


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    targets = {"last": last_token, "parity": parity, "constrained": "constrained"}
    sites = ["block1.mid", "final_norm"]
    design = {"width": 24, "layers": 1, "heads": 1, "context": 7, "steps": 400}
    return ms.run(MESS3, out=tmp_path_factory.mktemp("analyses"), sites=sites, probe_for=targets, **design)


@pytest.fixture
def undrawn(monkeypatch, tmp_path):
    monkeypatch.setattr(ms.Run, "draw", lambda _: None)
    monkeypatch.chdir(tmp_path)


def test_the_stored_probe_decodes_new_tokens(run):
    tokens = MESS3.sample(200, 7, seed=5)
    decoded = ms.load_run(run.path).decode(tokens)
    error = np.sqrt(np.square(decoded - MESS3.beliefs(tokens))[:, 5:].sum(-1).mean())
    assert decoded.shape == (200, 7, 3) and error == pytest.approx(run.results.probe.heldout_rmse, rel=0.3)
    assert np.allclose(run.decode(activations=run.network().activations(tokens)), decoded)
    assert np.allclose(run.decode("abc"), run.decode([[0, 1, 2]]))
    with pytest.raises(ms.InputError, match="reads 48 columns"):
        run.decode(activations=np.zeros((2, 5)))


def test_a_target_gets_the_controls_of_the_beliefs(run):
    last, odd = run.results["targets"]["last"], run.results["targets"]["parity"]
    assert last.controls["last_1"].heldout_r2 > 0.9999 and last.heldout_r2 > 0.95
    assert max(odd.heldout_r2, *(control.heldout_r2 for control in odd.controls.values())) < 0.2
    assert {"untrained", "last_4", "next_token"} <= odd.controls.keys()
    assert (run.path / "targets.png").exists() and "parity" in repr(run)


def test_attention_makes_constrained_beliefs_and_the_end_bayesian_ones(run):
    middle, end = run.results.sites.values()
    assert middle["constrained"].heldout_r2 > middle["beliefs"].heldout_r2
    assert end["constrained"].heldout_r2 < end["beliefs"].heldout_r2
    assert run.results.attention.decay["block1"] == pytest.approx(0.55, abs=0.1)


def test_the_history_ends_at_the_final_network(run):
    first, *_, last = run.results.history
    assert 1 - last.heldout_r2["beliefs"] == pytest.approx(1 - run.results.probe.heldout_r2, rel=0.05)
    assert last.heldout_r2["last"] > 0.95 and last.heldout_r2["parity"] < 0.2
    assert last.dimensions == {site: found.dimensions for site, found in run.results.dimensions.sites.items()}
    assert min(first.references, key=first.references.get) == "unigram"
    assert min(last.references, key=last.references.get) == "ideal"
    assert last.references["ideal"] == pytest.approx(run.results.loss.excess, rel=1e-3)


def test_loss_by_position_is_beside_the_myopic_entropy(run):
    assert np.allclose(run.results.loss.optimal_by_position, ms.myopic_entropy(MESS3, 7, np.e)[1:])


def test_another_function_of_the_same_name_is_another_run(tmp_path, undrawn):
    tiny = {"network": "rnn", "width": 4, "layers": 1, "context": 3, "steps": 2}
    ms.run(MESS3, out=tmp_path / "a", probe_for={"f": parity}, **tiny)
    with pytest.raises(ms.InputError, match="probe_for is"):
        ms.run(MESS3, out=tmp_path / "a", probe_for={"f": last_token}, **tiny)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (parity, "needs a name"),
        ({"f": lambda tokens: tokens[:, ::-1]}, "reads later tokens"),
        ({"f": lambda tokens: tokens[:, 0]}, r"shape \[batch, position, k\]"),
        ({"f": lambda tokens: np.where(tokens == 2, np.nan, 0)}, "not finite after"),
        ({"beliefs": parity}, "another name"),
        ("posterior", "no mixture or product"),
        ("parity", "cannot use 'parity'"),
    ],
)
def test_a_faulty_target_is_refused_before_training(tmp_path, targets, message):
    with pytest.raises(ms.InputError, match=message):
        ms.run(MESS3, out=tmp_path / "run", probe_for=targets, context=4)
    assert not (tmp_path / "run").exists()


def test_distances_and_dimensions_of_saved_activations_match_brute_force(undrawn):
    process, random = ms.catalog.rrxor(), np.random.default_rng(0)
    tokens = process.sample(150, 8, seed=1)
    beliefs = process.beliefs(tokens)
    values = np.tanh(4 * beliefs @ random.normal(size=(5, 3))) * [1, 3, 0.1]
    results = ms.probe(process, activations=values, tokens=tokens, probe_for={"parity": parity}).results
    inputs, wanted = np.c_[np.ones(1200), values.reshape(-1, 3)], beliefs.reshape(-1, 5)
    read = pdist(inputs @ np.linalg.lstsq(inputs, wanted)[0])
    for key, rows in {"beliefs_r2": wanted, "next_token_r2": process.next_tokens(tokens).reshape(-1, 2)}.items():
        assert results["distances"][key] == pytest.approx(np.corrcoef(read, pdist(rows))[0, 1] ** 2, abs=1e-4)
    variances = np.linalg.eigvalsh(np.cov(values.reshape(-1, 3).T))[::-1]
    (spectrum,) = results.dimensions.sites.values()
    assert np.allclose(spectrum.cumulative, variances.cumsum() / variances.sum(), atol=1e-4)
    assert "parity" in results.targets


def test_their_split_within_a_sequence(undrawn):
    tokens, random = MESS3.sample(4, 800, seed=0), np.random.default_rng(0)
    beliefs = MESS3.beliefs(tokens)
    own_codes = np.einsum("spk,skw->spw", beliefs, random.normal(size=(4, 3, 2)))  # each sequence has its own
    probe = ms.probe(MESS3, activations=own_codes, tokens=tokens).results.probe
    assert probe.within_sequence_r2 > 0.9999 and probe.heldout_r2 < 0.8


@pytest.mark.parametrize(("x", "mode"), [(0.15, 0.55), (0.5, -0.5)])
def test_the_predicted_decay(x, mode):
    assert _slowest_mode(ms.catalog.mess3(x, 0.6)) == pytest.approx(mode)
    weights = abs(mode) ** np.arange(8)
    assert _decay([weights * (np.arange(8) % 2), 3 * weights * (1 - np.arange(8) % 2)]) == pytest.approx(abs(mode))


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 2])
def test_vary_one_measures_the_angle_between_two_factors(angle):
    class Digits(Network):
        symbols, device = 4, torch.device("cpu")

        def trace(self, prefixes):
            first, second = prefixes.tokens // 2, prefixes.tokens % 2
            values = torch.stack([first + second * np.cos(angle), second * np.sin(angle)], -1)
            return torch.zeros(len(values), 4), {"site": values}

    found = vary_one(Digits(), ["site"], ms.product(["even", "golden_mean"]), 6, 0)["site"]
    assert np.allclose(found, [[1, np.cos(angle) ** 2], [np.cos(angle) ** 2, 1]], atol=1e-5)
