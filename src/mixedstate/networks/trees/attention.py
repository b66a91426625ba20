"""Causal attention on a forest of short prefixes, in which each node reads its own ancestors and nothing else."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mixedstate.networks.trees.lanes import add_multiple, dot
from mixedstate.process.kernels import kernel


@kernel
def _forward(lanes: Any, qkv: Any, lineage: Any, scale: Any, weights: Any, mixed: Any) -> None:
    size, width = len(lanes), qkv.shape[2] * len(lanes)
    for node in range(len(qkv)):
        count = lineage[node, 0]
        for head in range(qkv.shape[2]):
            query, own = 3 * width * node + size * head, width * node + size * head
            top, total = qkv.dtype.type(-np.inf), qkv.dtype.type(0)
            for at in range(count):
                key = 3 * width * lineage[node, 1 + at] + width + size * head
                weights[node, head, at] = score = scale * dot(lanes, qkv, query, qkv, key)
                top = max(top, score)
            for at in range(count):
                weights[node, head, at] = weight = np.exp(weights[node, head, at] - top)
                total += weight
            for at in range(count):
                value = 3 * width * lineage[node, 1 + at] + 2 * width + size * head
                weights[node, head, at] = weight = weights[node, head, at] / total
                add_multiple(lanes, mixed, own, qkv, value, weight)


@kernel
def _backward(lanes: Any, qkv: Any, lineage: Any, scale: Any, weights: Any, mixed: Any, given: Any, found: Any) -> None:
    """With g the gradient of a node's output, that of a score is weight * g . (value - output)."""
    size, width = len(lanes), qkv.shape[2] * len(lanes)
    for node in range(len(qkv)):
        for head in range(qkv.shape[2]):
            query, own = 3 * width * node + size * head, width * node + size * head
            mean = dot(lanes, given, own, mixed, own)
            for at in range(lineage[node, 0]):
                key, weight = 3 * width * lineage[node, 1 + at] + width + size * head, weights[node, head, at]
                pull = weight * scale * (dot(lanes, given, own, qkv, key + width) - mean)
                add_multiple(lanes, found, query, qkv, key, pull)
                add_multiple(lanes, found, key, qkv, query, pull)
                add_multiple(lanes, found, key + width, given, own, weight)


class TreeAttention(torch.autograd.Function):
    """qkv [node, 3, head, d] -> [node, head, d]. A row of `lineage` is a count, then that many nodes to attend to."""

    @staticmethod
    def forward(context: Any, qkv: Tensor, lineage: np.ndarray, scale: float) -> Tensor:
        values = qkv.detach().contiguous().numpy()
        nodes, _, heads, size = values.shape
        weights, mixed = np.empty((nodes, heads, lineage.shape[1]), values.dtype), np.zeros_like(values[:, 0])
        context.arguments = (0,) * size, values, lineage, values.dtype.type(scale), weights, mixed
        _forward(*context.arguments)
        return torch.from_numpy(mixed)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, given: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        found = np.zeros_like(context.arguments[1])
        _backward(*context.arguments, given.contiguous().numpy(), found)
        return torch.from_numpy(found), None, None
