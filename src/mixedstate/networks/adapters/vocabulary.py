"""Networks whose token ids are not the process's: a start token, or a vocabulary of their own."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from mixedstate._base.errors import InputError
from mixedstate.networks.base import Edit, Network
from mixedstate.networks.prefixes import Prefixes


class Translated(Network):
    """A network with a vocabulary of its own, seen through a process's tokens.

    Its predictions are renormalised over the process's symbols.
    """

    def __init__(self, network: Network, vocabulary: Sequence[int], start_token: int | None) -> None:
        super().__init__()
        self.network, self.vocabulary, self.start_token = network, np.array(vocabulary), start_token
        self.symbols, self.nodes_at_once = len(vocabulary), network.nodes_at_once
        self.thread_safe = network.thread_safe
        self.spec = network.spec.replace(start_token=start_token, vocabulary=self.vocabulary.tolist())
        self._in_order = list(vocabulary) == list(range(self.symbols))
        self._skip = int(start_token is not None)
        self.window = network.window and network.window - self._skip

    @property
    def module(self) -> Any:
        """The user's own module, if the network is one."""
        return self.network.module

    def _translate(self, prefixes: Prefixes) -> Prefixes:
        tokens = self.vocabulary[prefixes.array]
        padded = np.pad(tokens, ((0, 0), (self._skip, 0)), constant_values=self.start_token or 0)
        labels = np.pad(prefixes.paths.T, ((0, 0), (self._skip, 0)))
        return Prefixes(padded, self.device, prefixes.share, labels, prefixes.plain)

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        inner = self._translate(prefixes)
        first = int(inner.paths[self._skip, 0])  # the nodes after the start token's are those of `prefixes`
        shifted = edit and (lambda site, values, at: edit(site, values, slice(at.start - first, at.stop - first)))
        logits, sites = self.network.trace(inner, shifted)
        return self._own(logits[first:]), {site: values[first:] for site, values in sites.items()}

    def _own(self, logits: Tensor) -> Tensor:
        return logits[:, : self.symbols] if self._in_order else logits[:, self.vocabulary]

    def patterns(self, prefixes: Prefixes) -> list[Tensor]:
        return self.network.patterns(self._translate(prefixes))

    def with_sites(self, sites: Collection[str]) -> Network:
        inner = self.network.with_sites(sites)
        return self if inner is self.network else type(self)(inner, self.vocabulary.tolist(), self.start_token)

    def rate_scales(self) -> dict[Tensor, float]:
        return self.network.rate_scales()

    def cut_after(self, sites: Sequence[str]) -> None:
        self.network.cut_after(sites)

    def untrained(self, seed: int) -> Network:
        return type(self)(self.network.untrained(seed), self.vocabulary.tolist(), self.start_token)


def symbol_ids(
    symbols: int, start_token: int | None, vocabulary: Sequence[int] | None, size: int | None = None
) -> list[int]:
    """A network's id for each symbol, among its `size` tokens. By default they are all but the start, in order."""
    starts = [] if start_token is None else [start_token]
    size = size or (symbols + len(starts) if vocabulary is None else max([*vocabulary, *starts]) + 1)
    ids = [token for token in range(size) if token != start_token] if vocabulary is None else list(vocabulary)
    if outside := [token for token in ids + starts if token not in range(size)]:
        raise InputError(f"The network has no token {outside[0]!r}. Use ids 0 to {size - 1}.")
    if len(ids) != symbols or len(set(ids)) != symbols:
        raise InputError(
            f"The network's vocabulary has {len(set(ids))} tokens{' and a start' * len(starts)}, and the process "
            f"has {symbols} symbols. If one is a start token, give its id as start_token; otherwise give each "
            "symbol's id as vocabulary, or check the process."
        )
    return ids
