"""A recurrent layer on a forest: each node takes one step from its parent, and each position is one matrix product."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mixedstate.networks.trees.cells import CELLS


class TreeRecurrence(torch.autograd.Function):
    """W_ih x + b_ih [node, gates * width] -> the hidden states [node, width], in float32.

    Position p has the nodes from `starts[p]`, and the parent of a first token is the number of nodes.
    """

    @staticmethod
    def forward(
        context: Any, driven: Tensor, weight: Tensor, bias: Tensor, mode: str, parents: np.ndarray, starts: list[int]
    ) -> Tensor:
        nodes, width = len(driven), weight.shape[1]
        recurrent, gates = driven.new_empty(nodes + 1, len(weight)), torch.empty_like(driven)
        state = driven.new_empty(1 + (mode == "LSTM"), nodes + 1, width)
        recurrent[-1], state[:, -1] = bias, 0
        arrays = parents, _by_gate(recurrent, width), _by_gate(gates, width), state.numpy()
        given, turned = _by_gate(driven, width), weight.T.contiguous()
        for (first, last), hidden, out in zip(
            pairwise(starts), *_by_position(starts, state[0], recurrent), strict=True
        ):
            CELLS[mode][0](first, last, *arrays, given)
            if last < nodes:
                torch.addmm(bias, hidden, turned, out=out)
        context.kept = arrays, mode, starts
        context.save_for_backward(weight)
        return torch.from_numpy(arrays[-1][0, :-1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, given: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (arrays, mode, starts), (weight,), (nodes, width) = context.kept, context.saved_tensors, given.shape
        d_recurrent, d_driven = given.new_zeros(nodes + 1, len(weight)), given.new_empty(nodes, len(weight))
        d_state = given.new_empty(arrays[-1].shape)
        d_state[0, :-1], d_state[0, -1], d_state[1:] = given, 0, 0
        gradients = _by_gate(d_recurrent, width), _by_gate(d_driven, width), d_state.numpy()
        levels = zip(pairwise(starts), *_by_position(starts, d_state[0], d_recurrent), strict=True)
        for (first, last), d_hidden, pulled in reversed(list(levels)):
            if last < nodes:
                d_hidden.addmm_(pulled, weight)
            CELLS[mode][1](first, last, *arrays, *gradients)
        d_weight = d_recurrent[: starts[-2]].T @ torch.from_numpy(arrays[-1][0, : starts[-2]])
        return d_driven, d_weight, d_recurrent[: starts[-2]].sum(0) + d_recurrent[-1], None, None, None


def _by_gate(values: Tensor, width: int) -> np.ndarray:
    return values.detach().numpy().reshape(len(values), -1, width)


def _by_position(starts: list[int], *tensors: Tensor) -> list[Sequence[Tensor]]:
    return [tensor.tensor_split(starts[1:])[:-1] for tensor in tensors]
