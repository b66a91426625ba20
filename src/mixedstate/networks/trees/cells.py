"""One position of torch's recurrent layers, forward and backward, with the gates in torch's order.

`driven` is W_ih x + b_ih and `recurrent` is W_hh h + b_hh. They and `gates` are [node, gate, width], and `state` is
[hidden state or cell, node, width]. A parent may be the row after the last node, which is the state before any token.
A name that begins with `d_` is the gradient of that array. Backward, `d_state` of the nodes is complete on entry.
"""

from math import factorial
from typing import Any

import numpy as np

from mixedstate.process.kernels import kernel

_ONE, _HALF, _FLAT = np.float32(1), np.float32(0.5), np.float32(9)
# Lambert's continued fraction for tanh x: the odd terms of a Bessel polynomial, over its even terms.
_ORDER = 13
_TERMS = np.array([2**k * factorial(2 * _ORDER - k) / factorial(k) / factorial(_ORDER - k) for k in range(_ORDER + 1)])
_POWERS = (_TERMS / _TERMS[0]).astype(np.float32)


@kernel
def tanh(x: Any) -> Any:
    """Within 4e-7. Unlike the C library's, it can be vectorised."""
    x = -_FLAT if x < -_FLAT else x
    x = _FLAT if x > _FLAT else x
    odd, even = _POWERS[_ORDER], _POWERS[_ORDER - 1]
    for done in range(1, _ORDER // 2 + 1):
        odd, even = odd * (x * x) + _POWERS[_ORDER - 2 * done], even * (x * x) + _POWERS[_ORDER - 1 - 2 * done]
    return x * odd / even


@kernel
def _sigmoid(x: Any) -> Any:
    return _HALF + _HALF * tanh(_HALF * x)


@kernel
def _rnn(first: int, last: int, parents: Any, recurrent: Any, gates: Any, state: Any, driven: Any) -> None:
    for node in range(first, last):
        parent = parents[node]
        for at in range(state.shape[2]):
            state[0, node, at] = tanh(driven[node, 0, at] + recurrent[parent, 0, at])


@kernel
def _rnn_back(first: int, last: int, parents: Any, recurrent: Any, gates: Any, state: Any, *gradients: Any) -> None:
    d_recurrent, d_driven, d_state = gradients
    for node in range(first, last):
        parent = parents[node]
        for at in range(state.shape[2]):
            d_driven[node, 0, at] = pull = d_state[0, node, at] * (_ONE - state[0, node, at] * state[0, node, at])
            d_recurrent[parent, 0, at] += pull


@kernel
def _gru(first: int, last: int, parents: Any, recurrent: Any, gates: Any, state: Any, driven: Any) -> None:
    for node in range(first, last):
        parent, width = parents[node], state.shape[2]
        for gate in range(2):
            for at in range(width):
                gates[node, gate, at] = _sigmoid(driven[node, gate, at] + recurrent[parent, gate, at])
        for at in range(width):
            gates[node, 2, at] = tanh(driven[node, 2, at] + gates[node, 0, at] * recurrent[parent, 2, at])
        for at in range(width):
            state[0, node, at] = gates[node, 2, at] + gates[node, 1, at] * (state[0, parent, at] - gates[node, 2, at])


@kernel
def _gru_back(first: int, last: int, parents: Any, recurrent: Any, gates: Any, state: Any, *gradients: Any) -> None:
    d_recurrent, d_driven, d_state = gradients
    for node in range(first, last):
        parent, width = parents[node], state.shape[2]
        for at in range(width):
            pull, keep, new = d_state[0, node, at], gates[node, 1, at], gates[node, 2, at]
            d_driven[node, 1, at] = pull * (_ONE - keep) * keep * (state[0, parent, at] - new)
            d_driven[node, 2, at] = pull * (_ONE - keep) * (_ONE - new * new)
        for at in range(width):
            reset = gates[node, 0, at]
            d_driven[node, 0, at] = d_driven[node, 2, at] * reset * (_ONE - reset) * recurrent[parent, 2, at]
        for at in range(width):
            d_state[0, parent, at] += d_state[0, node, at] * gates[node, 1, at]
        for at in range(width):
            d_recurrent[parent, 2, at] += d_driven[node, 2, at] * gates[node, 0, at]
        for gate in range(2):
            for at in range(width):
                d_recurrent[parent, gate, at] += d_driven[node, gate, at]


@kernel
def _lstm(first: int, last: int, parents: Any, recurrent: Any, gates: Any, state: Any, driven: Any) -> None:
    for node in range(first, last):
        parent, width = parents[node], state.shape[2]
        for gate in (0, 1, 3):
            for at in range(width):
                gates[node, gate, at] = _sigmoid(driven[node, gate, at] + recurrent[parent, gate, at])
        for at in range(width):
            gates[node, 2, at] = tanh(driven[node, 2, at] + recurrent[parent, 2, at])
        for at in range(width):
            state[1, node, at] = gates[node, 1, at] * state[1, parent, at] + gates[node, 0, at] * gates[node, 2, at]
        for at in range(width):
            state[0, node, at] = gates[node, 3, at] * tanh(state[1, node, at])


@kernel
def _lstm_back(first: int, last: int, parents: Any, recurrent: Any, gates: Any, state: Any, *gradients: Any) -> None:
    d_recurrent, d_driven, d_state = gradients
    for node in range(first, last):
        parent, width = parents[node], state.shape[2]
        for at in range(width):
            pull, shown, squashed = d_state[0, node, at], gates[node, 3, at], tanh(state[1, node, at])
            d_driven[node, 3, at] = pull * shown * (_ONE - shown) * squashed
            d_state[1, node, at] += pull * shown * (_ONE - squashed * squashed)
        for at in range(width):
            pull, enter, new = d_state[1, node, at], gates[node, 0, at], gates[node, 2, at]
            d_driven[node, 0, at] = pull * enter * (_ONE - enter) * new
            d_driven[node, 2, at] = pull * enter * (_ONE - new * new)
        for at in range(width):
            pull, keep = d_state[1, node, at], gates[node, 1, at]
            d_driven[node, 1, at] = pull * keep * (_ONE - keep) * state[1, parent, at]
            d_state[1, parent, at] += pull * keep
        for gate in range(4):
            for at in range(width):
                d_recurrent[parent, gate, at] += d_driven[node, gate, at]


CELLS = {"RNN_TANH": (_rnn, _rnn_back), "GRU": (_gru, _gru_back), "LSTM": (_lstm, _lstm_back)}  # by torch's `mode`
