"""A network's predictions as plain arrays, for code that knows nothing of torch."""

import numpy as np
import torch
from torch import Tensor

from mixedstate.networks.base import Network

Shift = tuple[str, int, np.ndarray]  # a site, a position, and what to add there: [sequence, width]


@torch.no_grad()
def predictions(network: Network, tokens: np.ndarray, shift: Shift | None = None) -> np.ndarray:
    """Tokens [sequence, position] -> next-token laws [sequence, position, symbol]."""

    def edit(at: str, values: Tensor, nodes: slice) -> Tensor:
        assert shift
        site, position, moves = shift
        first = position * len(tokens)
        if at != site or not nodes.start <= first < nodes.stop:
            return values
        values = values.clone()
        values[first - nodes.start :][: len(tokens)] += torch.tensor(moves).to(values)
        return values

    prefixes = network.prefixes(tokens)
    logits = prefixes.spread(network.trace(prefixes, edit if shift else None)[0]).transpose(0, 1)
    return logits.cpu().double().softmax(-1).numpy()
