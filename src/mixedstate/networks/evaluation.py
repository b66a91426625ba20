"""A network on all the contexts of a process: its loss and its activations, each context computed once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mixedstate.networks.base import Network
from mixedstate.networks.prefixes import sweep
from mixedstate.process.contexts import Contexts


def divergence(truth: np.ndarray, logits: Tensor) -> np.ndarray:
    """KL(truth || softmax(logits)) for each row, in nats: the cross-entropy less its least possible value.

    It is taken in float64, since a trained network's is below float32's round-off of the loss.
    """
    p = torch.tensor(truth)
    logs = logits.detach().cpu().double().log_softmax(-1)
    return torch.where(p > 0, p * (p.log() - logs), 0).sum(-1).numpy()


class Capture:
    """One pass of a network over contexts, or over those above some `leaves`.

    Iterating yields (rows of `contexts`, {site: [row, width]}) and fills in `divergences` on the way.
    """

    def __init__(self, network: Network, contexts: Contexts, leaves: np.ndarray | None = None) -> None:
        network.check_length(contexts.depth)
        self._network, self._contexts, self._leaves = network, contexts, leaves
        self.divergences = np.zeros(len(contexts.lengths))

    def __iter__(self) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        for rows, fresh, sites in self._traces():
            yield rows, {site: values.cpu().float().numpy()[fresh] for site, values in sites.items()}

    def _traces(self) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, Tensor]]]:
        network, contexts = self._network, self._contexts
        for prefixes, rows, fresh in sweep(contexts, network.device, network.nodes_at_once, self._leaves):
            with torch.no_grad():
                logits, sites = network.trace(prefixes)
            self.divergences[rows] = divergence(contexts.next_token[rows], logits)
            yield rows[fresh], fresh, sites


def excess_by_position(network: Network, contexts: Contexts) -> np.ndarray:
    """[position]: the network's expected loss less the ideal observer's, in nats."""
    capture = Capture(network, contexts)
    for _ in capture._traces():
        pass
    return np.bincount(contexts.lengths - 1, contexts.probabilities * capture.divergences)
