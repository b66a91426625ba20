import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import mixedstate as ms
from mixedstate.networks.adapters.vocabulary import Translated
from mixedstate.networks.architectures.table import build
from mixedstate.networks.devices import choose_device
from mixedstate.networks.evaluation import Capture, divergence
from mixedstate.networks.training.batches import SampledBatches, TreeBatches
from mixedstate.process.contexts import sequence_contexts

KINDS = ["transformer", "lstm", "gru", "rnn"]
CPU = torch.device("cpu")


def padded_words(contexts):
    words = [contexts.process.encode(word) for word in contexts.words()]
    return np.array([np.pad(word, (0, contexts.depth - len(word))) for word in words])


@pytest.mark.parametrize("kind", [*KINDS, "modern"])
@pytest.mark.parametrize("sampled", [False, True])
def test_the_tree_agrees_with_the_plain_forward_pass(kind, sampled):
    process = ms.catalog.moon()
    contexts = sequence_contexts(process, process.sample(70, 7)) if sampled else process.contexts(7)
    if kind == "modern":
        inner = build("transformer", 4, 8, width=16, layers=2, positions="rotary", norm="rms", mlp="gated")
        network = Translated(inner, range(3), 3).with_sites(["block2.mid"])
    else:
        network = build(kind, 3, 7, width=16, layers=2)
    network.nodes_at_once = 300
    capture = Capture(network, contexts)
    rows, values = map(np.concatenate, zip(*capture.read(list(capture.widths)), strict=True))
    assert sorted(rows) == list(range(len(contexts)))

    tokens, last = padded_words(contexts), (np.arange(len(contexts)), contexts.lengths - 1)
    plain = torch.cat(list(network.activations(tokens).values()), -1)[last]
    assert_allclose(values, plain[rows], atol=1e-5)
    assert_allclose(capture.predictions.divergences, divergence(contexts.next_token, network(tokens)[last]), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_sites_are_the_papers(kind):
    widths = build(kind, 4, 8).widths()
    assert list(widths.values()) == ([64] * 6 if kind == "transformer" else [4] + [64] * 4)


def test_the_transformer_is_torchs_own():
    network = build("transformer", 5, 6, width=16, layers=1, heads=2)
    block = network.blocks[0]
    layer = nn.TransformerEncoderLayer(16, 2, 64, dropout=0, batch_first=True, norm_first=True)
    layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.weight, block.qkv.bias
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.mix, block.feed[1], block.feed[3]
    sites = network.activations(np.random.default_rng(0).integers(5, size=(3, 6)))
    expected = layer(sites["embedding"], nn.Transformer.generate_square_subsequent_mask(6))
    assert_allclose(sites["block1"], expected.detach(), atol=1e-5)


def test_building_leaves_the_global_generator_alone_and_follows_the_seed():
    before = torch.get_rng_state()
    first, same, other = (build("gru", 2, 8, seed=seed).output.weight for seed in (1, 1, 2))
    assert torch.equal(before, torch.get_rng_state())
    assert torch.equal(first, same) and not torch.equal(first, other)


@pytest.mark.parametrize("source", ["tree", "exact", "sampled"])
def test_every_batch_has_the_expected_gradient_of_the_true_loss(source):
    process = ms.catalog.moon()
    contexts = process.contexts(3)
    table = np.random.default_rng(1).normal(size=(3, 3, 3))  # a linear functional of [position, token, next]
    truth = contexts.probabilities @ (table[contexts.lengths - 1, contexts.tokens] * contexts.next_token).sum(1) / 3
    batches = TreeBatches(contexts, CPU) if source == "tree" else SampledBatches(process, source == "exact", CPU)
    estimates = []
    for step in range(3000):
        batch = batches.batch(batches.draw(5, 3, np.random.default_rng(step)), 5)
        targets = batch.weights[:, None] * batch.next_token if batch.sampled is None else batch.sampled
        estimates.append((table[batch.prefixes.positions, batch.prefixes.tokens] * targets).sum())
    assert abs(np.mean(estimates) - truth) < 4 * np.std(estimates) / 3000**0.5 < 0.03


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([[0, 7]], "Token 7"),
        ([[0, -1]], "Token -1"),
        ([0, 1], "shape"),
        ([[0] * 9], "window of 8"),
        ([[0.5]], "integers"),
    ],
)
def test_bad_tokens_are_named(tokens, message):
    with pytest.raises(ms.InputError, match=message):
        build("transformer", 2, 8, width=8, layers=1)(tokens)


def test_an_absent_device_is_named():
    with pytest.raises(ms.InputError, match="cuda:99"):
        choose_device("cuda:99")
