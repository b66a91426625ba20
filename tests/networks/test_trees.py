"""The compiled layers on a forest, against torch's own on whole sequences."""

import copy

import numpy as np
import pytest
import torch

from mixedstate.networks.architectures.table import build
from mixedstate.networks.prefixes import Prefixes
from mixedstate.networks.trees.cells import tanh


def forests(length=6):
    words = np.unique(np.random.default_rng(0).integers(3, size=(40, length)), axis=0).repeat(2, 0)
    return (Prefixes(words, torch.device("cpu"), share) for share in (True, False))


@pytest.mark.parametrize("size", [1, 5, 16])
def test_attention_is_torchs(size):
    (shared, plain), random = forests(), np.random.default_rng(0)
    qkv = torch.tensor(random.normal(size=(len(shared), 3, 2, size)), requires_grad=True)
    ours = shared.attend(qkv, 0.4)
    theirs = shared.pick(plain.spread(plain.attend(shared.spread(qkv).flatten(0, 1), 0.4)))
    pull = torch.tensor(random.normal(size=ours.shape))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(output, qkv, pull)[0] for output in (ours, theirs)))


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
@pytest.mark.parametrize(("length", "width"), [(1, 3), (6, 19)])
def test_recurrent_layers_and_their_gradients_are_torchs(kind, length, width):
    (shared, _), random = forests(length), np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        layer = kind(4, width)
    inputs, pull = (torch.tensor(random.normal(size=(len(shared), size))) for size in (4, width))
    exact, inputs = copy.deepcopy(layer).double(), (5 * inputs).requires_grad_()  # some gates saturate
    ours, theirs = shared.recur(layer, inputs.float()), shared.pick(exact(shared.spread(inputs))[0])
    assert "Tree" in type(ours.grad_fn).__name__
    torch.testing.assert_close(ours.double(), theirs, atol=3e-6, rtol=0)
    gradients = (
        [part.double() for part in torch.autograd.grad(output, [inputs, *module.parameters()], pull.to(output))]
        for output, module in ((ours, layer), (theirs, exact))
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_long_sampled_sequences_get_the_kernels_and_a_users_batch_gets_torchs_layers(kind):
    network, calls = build(kind, 3, 40, width=8, layers=1), []
    network.layers[0].register_forward_hook(lambda *_: calls.append(1))
    tokens = np.random.default_rng(0).integers(3, size=(5, 40))
    prefixes = Prefixes(tokens, network.device, share=False)
    ours = prefixes.spread(network.trace(prefixes)[0]).transpose(0, 1)
    assert not calls
    torch.testing.assert_close(ours, network(tokens))
    assert calls


def test_tanh_is_within_round_off_and_keeps_nan():
    points = np.r_[np.linspace(-12, 12, 20_001), -1e30, 1e30, np.inf, np.nan].astype(np.float32)
    np.testing.assert_allclose([tanh(x) for x in points], np.tanh(points.astype(float)), atol=4e-7, rtol=0)
