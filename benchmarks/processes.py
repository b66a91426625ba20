"""Likelihood and sampling against hmmlearn and NumPy, and the memory of a tree of ten million contexts.

Our times include checking the tokens. hmmlearn runs in its faster, "scaling" mode.
"""

import sys

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from measure import command, seconds, table

import mixedstate as ms


def against_hmmlearn(states, symbols, length):
    random = np.random.default_rng(0)
    peer = CategoricalHMM(states, n_features=symbols, implementation="scaling")
    peer.startprob_ = random.dirichlet(np.ones(states))
    peer.transmat_ = random.dirichlet(np.ones(states), states)
    peer.emissionprob_ = random.dirichlet(np.ones(symbols), states)
    process = ms.from_hmm(peer.startprob_, peer.transmat_, peer.emissionprob_)
    word = process.sample(1, length)[0]
    column, short = word[:, None], word[:8]
    np.testing.assert_allclose(process.log_probability(word), peer.score(column))
    jobs = {
        f"likelihood of {length:,} tokens": (lambda: process.log_probability(word), lambda: peer.score(column)),
        "likelihood of 8 tokens": (lambda: process.log_probability(short), lambda: peer.score(column[:8])),
        "sampling 10,000 tokens": (lambda: process.sample(1, 10_000), lambda: peer.sample(10_000)),
    }
    for job, (ours, theirs) in jobs.items():
        yield (f"{states} states, {symbols} symbols: {job}", "hmmlearn", seconds(ours, 7), seconds(theirs, 7), 2)


def numpy_sample(process, count, length, random):
    """The whole batch at once, one position at a time."""
    beliefs, tokens = np.tile(process.initial, (count, 1)), np.empty((count, length), np.int64)
    rows, readout = np.arange(count), process.next_token_matrix
    for position in range(length):
        laws = beliefs @ readout
        drawn = (random.random((count, 1)) > laws.cumsum(1)[:, :-1]).sum(1)
        beliefs = np.einsum("bi,bij->bj", beliefs, process.transitions[drawn]) / laws[rows, drawn, None]
        tokens[:, position] = drawn
    return tokens


def against_numpy(length):
    process, random = ms.catalog.bloch_walk(), np.random.default_rng(0)
    ours = seconds(lambda: process.sample(128, length, random), 200)
    theirs = seconds(lambda: numpy_sample(process, 128, length, random), 200)
    return f"Bloch Walk: sampling 128 x {length}", "NumPy loop", ours, theirs, 10


def tree_memory(name, depth):
    """Peak memory beyond that of a program which builds a tiny tree."""
    contexts = getattr(ms.catalog, name)().contexts(depth)
    returned = sum(value.nbytes for value in vars(contexts).values() if isinstance(value, np.ndarray))
    program = f"import mixedstate as ms; ms.catalog.{name}().contexts({{}})"
    (idle, base), (wall, peak) = (command(sys.executable, "-c", program.format(n)) for n in (2, depth))
    return (
        f"{name}, depth {depth}",
        f"{len(contexts):,}",
        wall - idle,
        returned // 10**6,
        (peak - base) / returned,
        peak / returned,
    )


if __name__ == "__main__":
    sizes = [(3, 3, 1_000_000), (64, 4, 100_000), (200, 400, 10_000)]
    rows = [row for size in sizes for row in against_hmmlearn(*size)] + [against_numpy(n) for n in (9, 256)]
    table(
        ["Job", "Peer", "Ours (ms)", "Peer (ms)", "Times as fast", "Target"],
        [(job, peer, ours * 1e3, theirs * 1e3, theirs / ours, target) for job, peer, ours, theirs, target in rows],
    )
    table(
        ["Tree", "Contexts", "Seconds", "Arrays (MB)", "Added memory / arrays", "Peak / arrays (target 2)"],
        [tree_memory("bloch_walk", 12), tree_memory("frdn", 23)],
    )
