"""The paper's four networks, by name."""

import torch

from mixedstate.networks.recurrent import Recurrent
from mixedstate.networks.transformer import Transformer


def build(
    kind: str,
    symbols: int,
    window: int,
    *,
    width: int = 64,
    layers: int = 4,
    heads: int = 4,
    seed: int = 0,
    fast: bool = False,
) -> Transformer | Recurrent:
    """An untrained network of App. E.2. `fast` gives it the fast recipe's starting weights."""
    with torch.random.fork_rng(devices=[]):  # torch's layers draw from the global generator when made
        network = (
            Transformer(symbols, window, width, layers, heads, width // heads, 4 * width)
            if kind == "transformer"
            else Recurrent(kind, symbols, width, layers)
        )
    network.initialise(torch.Generator().manual_seed(seed), fast)
    return network
