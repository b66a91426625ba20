"""A network as a plain function on arrays, for code that knows nothing of torch."""

from collections.abc import Callable

import numpy as np
import torch

from mixedstate.networks.base import Network


def predictor_of(network: Network) -> Callable[[np.ndarray], np.ndarray]:
    """Tokens [batch, position] -> the probabilities of the next token, [batch, position, symbol]."""

    @torch.no_grad()
    def predict(tokens: np.ndarray) -> np.ndarray:
        return network(tokens).cpu().double().softmax(-1).numpy()

    return predict
