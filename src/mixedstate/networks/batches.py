"""Training batches. Each is an unbiased estimate of the mean next-token cross-entropy over positions."""

from dataclasses import dataclass

import numpy as np
import torch

from mixedstate.networks.prefixes import Prefixes, cover
from mixedstate.process.contexts import Contexts
from mixedstate.process.ghmm import GHMM


@dataclass(frozen=True)
class Batch:
    prefixes: Prefixes
    weights: np.ndarray  # [node]; they sum to 1 on average
    next_token: np.ndarray  # [node, symbol]: the true distribution
    sampled: np.ndarray | None = None  # [node]: the token that came next, when that is the target


class SampledBatches:
    """Independent sequences from the process."""

    def __init__(self, process: GHMM, depth: int, size: int, exact: bool, device: torch.device) -> None:
        self._process, self._depth, self._size = process, depth, size
        self._exact, self._device = exact, device

    def __call__(self, random: np.random.Generator) -> Batch:
        tokens = self._process.sample(self._size, self._depth + 1, seed=random)
        prefixes = Prefixes(tokens[:, :-1], self._device, share=False)
        truth = self._process.next_tokens(tokens[:, :-1]).swapaxes(0, 1).reshape(len(prefixes), -1)
        weights = np.full(len(prefixes), 1 / len(prefixes))
        return Batch(prefixes, weights, truth, None if self._exact else tokens[:, 1:].T.ravel())


class TreeBatches:
    """Leaves of the context tree, one from each of `size` equal slices of it, with their prefixes shared.

    A leaf is drawn in proportion to the root of its probability and weighted back, because rare contexts
    are the last to be learned.
    """

    def __init__(self, contexts: Contexts, size: int, device: torch.device) -> None:
        self._contexts, self._size, self._device = contexts, size, device
        probabilities = contexts.probabilities[contexts.offsets[-2] :]
        chances = np.sqrt(probabilities)
        chances /= chances.sum()
        self._edges = np.cumsum(chances)[:-1]
        self._weights = probabilities / (np.maximum(chances, 1e-300) * size * contexts.depth)

    def __call__(self, random: np.random.Generator) -> Batch:
        leaves = np.searchsorted(
            self._edges, (np.arange(self._size) + random.random(self._size)) / self._size
        )
        prefixes, rows = cover(self._contexts, leaves, self._device)
        weights = np.bincount(prefixes.paths.ravel(), np.tile(self._weights[leaves], prefixes.depth))
        return Batch(prefixes, weights, self._contexts.next_token[rows])
