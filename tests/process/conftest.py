"""What the tests of processes share: random models, and a reference that multiplies every word out."""

import itertools

import numpy as np
import pytest

from mixedstate.process.ghmm import GHMM


@pytest.fixture(scope="session")
def random_hmm():
    def make(seed, states=None, symbols=None, density=0.5, start=True):
        """An irreducible HMM with many zeros, so that many words are impossible."""
        random = np.random.default_rng(seed)
        states, symbols = states or random.integers(2, 6), symbols or random.integers(2, 4)
        shape = (symbols, states, states)
        weights = random.integers(1, 10, shape) * (random.random(shape) < density)
        weights[random.integers(symbols, size=states), range(states), np.roll(range(states), 1)] += 1
        initial = random.dirichlet(np.ones(states)) if start else None
        return GHMM(weights / weights.sum((0, 2))[:, None], initial)

    return make


@pytest.fixture(scope="session")
def all_words():
    def enumerate_words(process, depth):
        """{word: initial @ T[word]} for every word of up to `depth` tokens, shorter and earlier first."""
        vectors = {(): process.initial}
        for length in range(1, depth + 1):
            for word in itertools.product(range(len(process.symbols)), repeat=length):
                vectors[word] = vectors[word[:-1]] @ process.transitions[word[-1]]
        return vectors

    return enumerate_words
