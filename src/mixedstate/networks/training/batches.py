"""Training batches. Each is an unbiased estimate of the mean next-token cross-entropy over positions.

A step makes its random draws once. Each of its parts then turns a slice of them into a batch, and their losses add up.
"""

from dataclasses import dataclass

import numpy as np
import torch

from mixedstate.networks.prefixes import SHORT, Prefixes, cover
from mixedstate.process.contexts import Contexts
from mixedstate.process.ghmm import GHMM


@dataclass(frozen=True)
class Batch:
    prefixes: Prefixes
    weights: np.ndarray  # [node]; those of a whole step sum to 1 on average
    next_token: np.ndarray  # [node, symbol]: the true distribution
    sampled: np.ndarray | None = None  # [node, symbol]: the weight of the tokens that came next, if they are the target


class SampledBatches:
    """Independent sequences from the process. Short ones share their prefixes."""

    def __init__(self, process: GHMM, exact: bool, device: torch.device) -> None:
        self._process, self._exact, self._device = process, exact, device

    def draw(self, size: int, context_length: int, random: np.random.Generator) -> np.ndarray:
        """[sequence, position], with one more token than the network reads."""
        tokens = self._process.sample(size, context_length + 1, seed=random)
        return tokens[np.lexsort(tokens.T[SHORT::-1])]

    def batch(self, tokens: np.ndarray, size: int) -> Batch:
        """Some of the `size` sequences of a draw."""
        prefixes = Prefixes(tokens[:, :-1], self._device, share=tokens.shape[1] <= SHORT)
        truth = self._process.next_tokens(tokens[:, :-1]).swapaxes(0, 1)[prefixes.new]
        nodes, weight = prefixes.paths.ravel(), 1 / (size * prefixes.context_length)
        weights = np.bincount(nodes) * weight
        if self._exact:
            return Batch(prefixes, weights, truth)
        counts = np.bincount(nodes * truth.shape[1] + tokens[:, 1:].T.ravel(), minlength=truth.size)
        return Batch(prefixes, weights, truth, counts.reshape(truth.shape) * weight)


class TreeBatches:
    """Leaves of the context tree, one from each of `size` equal slices of it, with their prefixes shared.

    A leaf is drawn in proportion to the root of its probability and weighted back, because rare contexts
    are the last to be learned.
    """

    def __init__(self, contexts: Contexts, device: torch.device) -> None:
        self._contexts, self._device = contexts, device
        roots = np.sqrt(contexts.probabilities[contexts.offsets[-2] :])
        self._edges = np.cumsum(roots / roots.sum())[:-1]
        self._weights = roots * roots.sum() / contexts.depth

    def draw(self, size: int, _context_length: int, random: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self._edges, (np.arange(size) + random.random(size)) / size)

    def batch(self, leaves: np.ndarray, size: int) -> Batch:
        prefixes, rows = cover(self._contexts, leaves, self._device)
        weights = np.bincount(prefixes.paths.ravel(), np.tile(self._weights[leaves] / size, prefixes.context_length))
        return Batch(prefixes, weights, self._contexts.next_token[rows])
