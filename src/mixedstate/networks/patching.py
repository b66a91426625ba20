"""A network's predictions after its activations are moved at one site and one position."""

import numpy as np
import torch
from torch import Tensor

from mixedstate.networks.base import Network


@torch.no_grad()
def predictions(
    network: Network, tokens: np.ndarray, site: str, position: int, shifts: np.ndarray | None
) -> np.ndarray:
    """Next-token laws [sequence, position, symbol], with `shifts` [sequence, width] added at the site."""
    prefixes, first = network.prefixes(tokens), position * len(tokens)

    def edit(at: str, values: Tensor, nodes: slice) -> Tensor:
        if at != site or shifts is None or not nodes.start <= first < nodes.stop:
            return values
        values = values.clone()
        values[first - nodes.start :][: len(tokens)] += torch.tensor(shifts).to(values)
        return values

    logits = prefixes.spread(network.trace(prefixes, edit)[0]).transpose(0, 1)
    return logits.cpu().double().softmax(-1).numpy()
