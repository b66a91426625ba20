"""A batch of sequences seen as a forest, so that a prefix which they share is computed once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
import torch
from torch import Tensor, nn

from mixedstate.networks.devices import upload
from mixedstate.networks.trees.attention import TreeAttention
from mixedstate.networks.trees.cells import CELLS
from mixedstate.networks.trees.recurrence import TreeRecurrence
from mixedstate.process.contexts import Contexts

SHORT = 12  # tokens, up to which attention is cheaper node by node even if few are shared


class Prefixes:
    """The prefixes ("nodes") of `sequences` [sequence, position], numbered position by position.

    With `share`, a sequence reuses the nodes that it has in common with the one before it, so sorted
    sequences give each distinct prefix once. Without, node = position * count + sequence.
    `labels` are compared in place of the tokens, to keep apart equal prefixes that will be edited differently.
    A `plain` batch is a user's, and goes through torch's own layers, so that hooks and second derivatives work.
    """

    def __init__(
        self,
        sequences: np.ndarray,
        device: torch.device,
        share: bool = True,
        labels: np.ndarray | None = None,
        plain: bool = False,
    ) -> None:
        self.device, self.share, self.plain = device, share, plain
        self.count, self.context_length = sequences.shape
        self.array = sequences
        self.new = np.ones((self.context_length, self.count), bool)  # [position, sequence]: a node starts here
        if share:
            labels = sequences if labels is None else labels
            self.new[:, 1:] = np.logical_or.accumulate(labels[1:] != labels[:-1], axis=1).T
        self._slots = np.flatnonzero(self.new)
        self.paths = np.cumsum(self.new).reshape(self.new.shape) - 1  # [position, sequence] -> node
        self.shared = 1 - len(self) / self.new.size  # the part of the positions that need no work
        # Working on nodes, rather than on whole sequences, pays for trees that are bushy and not deep.
        self.bushy = self.shared > 0.6 and self.context_length <= 32

    def __len__(self) -> int:
        return len(self._slots)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return upload(np.array(array, np.int64, order="C"), self.device)

    @cached_property
    def sequences(self) -> Tensor:
        """[sequence, position]"""
        return self._tensor(self.array)

    @cached_property
    def tokens(self) -> Tensor:
        """[node]: the last token."""
        return self._tensor(self.array.T[self.new])

    @cached_property
    def positions(self) -> Tensor:
        """[node]: the length less one."""
        return self._tensor(self._slots // self.count)

    @cached_property
    def levels(self) -> list[tuple[slice, Tensor | None]]:
        """For each position, its nodes, and the place of each one's parent among those of the one before."""
        spans = list(starmap(slice, pairwise(self._starts)))
        later = [(nodes, self._tensor(self._parents[nodes] - before.start)) for before, nodes in pairwise(spans)]
        return [(spans[0], None), *later]

    @cached_property
    def _indices(self) -> Sequence[Tensor]:
        """Each node's place among all positions, and each position's node."""
        return self._tensor(np.concatenate([self._slots, self.paths.ravel()])).split([len(self), self.new.size])

    def pick(self, values: Tensor) -> Tensor:
        """[position, sequence, width] -> [node, width]"""
        values = values.flatten(0, 1)
        return values.index_select(0, self._indices[0]) if self.shared else values

    def spread(self, values: Tensor) -> Tensor:
        """[node, width] -> [position, sequence, width]"""
        if self.shared:
            values = values.index_select(0, self._indices[1])
        return values.unflatten(0, (self.context_length, self.count))

    def attend(self, qkv: Tensor, scale: float) -> Tensor:
        """Each node's attention over itself and its ancestors: [node, 3, head, d] -> [node, head * d]."""
        if (
            (self.bushy or (self.shared and self.context_length <= SHORT))
            and qkv.is_cpu
            and qkv.dtype in (torch.float32, torch.float64)
        ):
            return TreeAttention.apply(qkv, self._lineage, scale).flatten(1)
        q, k, v = self.spread(qkv).permute(2, 1, 3, 0, 4)  # each [sequence, head, position, d]
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale)
        return self.pick(mixed.permute(2, 0, 1, 3).flatten(2))

    def recur(self, layer: nn.RNNBase, inputs: Tensor) -> Tensor:
        """One of torch's single recurrent layers: [node, width] -> each node's hidden state."""
        if not self.plain and inputs.is_cpu and inputs.dtype == torch.float32 and layer.mode in CELLS:
            weight_ih, weight_hh, bias_ih, bias_hh = layer.all_weights[0]
            driven = nn.functional.linear(inputs, weight_ih, bias_ih)
            return TreeRecurrence.apply(driven, weight_hh, bias_hh, layer.mode, self._parents, self._starts)
        return self.pick(layer(self.spread(inputs))[0])

    @cached_property
    def _starts(self) -> list[int]:
        """The first node of each position, and then the number of nodes."""
        return [*self.paths[:, 0].tolist(), len(self)]

    @cached_property
    def _parents(self) -> np.ndarray:
        """[node]. That of a first token is the number of nodes."""
        return np.r_[np.full(self._starts[1], len(self)), self.paths[:-1][self.new[1:]]].astype(np.uint32)

    @cached_property
    def _lineage(self) -> np.ndarray:
        """[node, 1 + position]: its length, and then the nodes of a sequence that passes through it."""
        positions, sequences = np.divmod(self._slots, self.count)
        return np.column_stack([positions + 1, self.paths.T[sequences]]).astype(np.uint32, order="C")


def lineage(contexts: Contexts, leaves: np.ndarray) -> np.ndarray:
    """[position, leaf]: the contexts that lead to the given ones of full length."""
    rows = np.empty((contexts.depth, len(leaves)), np.int64)
    rows[-1] = leaves + contexts.offsets[-2]
    for at in range(contexts.depth - 1, 0, -1):
        rows[at - 1] = contexts.parents[rows[at]]
    return rows


def cover(contexts: Contexts, leaves: np.ndarray, device: torch.device) -> tuple[Prefixes, np.ndarray]:
    """The forest above some full-length contexts, and the row of `contexts` that each of its nodes is."""
    rows = lineage(contexts, leaves)
    prefixes = Prefixes(contexts.tokens[rows].T, device, share=contexts.sequences is None)
    return prefixes, rows[prefixes.new]


def sweep(
    contexts: Contexts, device: torch.device, nodes: int, leaves: np.ndarray | None = None
) -> Iterator[tuple[Prefixes, np.ndarray, np.ndarray]]:
    """All contexts (or those above `leaves`), about `nodes` at a time.

    Yields a forest, its rows, and a mask of the rows that no earlier forest held.
    """
    total = int(contexts.offsets[-1] - contexts.offsets[-2])
    if leaves is None:
        leaves, nodes_per_leaf = np.arange(total), len(contexts.lengths) / total
    else:
        nodes_per_leaf = contexts.depth / 2
    seen = np.zeros(len(contexts.lengths), bool)
    size = max(1, int(nodes / nodes_per_leaf))
    for start in range(0, len(leaves), size):
        prefixes, rows = cover(contexts, leaves[start : start + size], device)
        yield prefixes, rows, ~seen[rows]
        seen[rows] = True
