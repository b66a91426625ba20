"""What every network offers: logits and activations, on plain batches and on forests of prefixes."""

import copy
from collections.abc import Callable, Collection, Sequence

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor, nn

from mixedstate._base.checks import as_array
from mixedstate._base.errors import InputError
from mixedstate.networks.devices import computing
from mixedstate.networks.prefixes import Prefixes
from mixedstate.networks.spec import NetworkSpec

# (site, activations [node, width], the nodes that they belong to) -> the activations to continue with
Edit = Callable[[str, Tensor, slice], Tensor]

LONG_CONTEXT = 64  # tokens, from which the fast recipe trains a built-in network on shorter sequences first


class Network(nn.Module):
    """A causal model of sequences over `symbols` tokens that reads at most `window` of them."""

    symbols: int
    window: int | None = None
    spec: NetworkSpec
    nodes_at_once = 2048  # how many contexts to evaluate together; this many keep a small network in cache
    thread_safe = False  # whether several threads may run it at once
    stepwise = False  # whether it computes one position after another

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """Logits [node, symbol], and activations {site: [node, width]} in depth order."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, tokens: npt.ArrayLike | Tensor) -> Tensor:
        """[batch, position] -> the logits of the next token, [batch, position, symbol]."""
        prefixes = self.prefixes(tokens)
        return prefixes.spread(self.trace(prefixes)[0]).transpose(0, 1).contiguous()

    @torch.no_grad()
    def activations(self, tokens: npt.ArrayLike | Tensor) -> dict[str, Tensor]:
        """[batch, position] -> {site: [batch, position, width]}, in depth order."""
        prefixes = self.prefixes(tokens)
        with computing():
            sites = self.trace(prefixes)[1]
        return {site: prefixes.spread(values).transpose(0, 1) for site, values in sites.items()}

    def widths(self) -> dict[str, int]:
        """The width of each site, in depth order."""
        return {site: values.shape[-1] for site, values in self.activations([[0]]).items()}

    def with_sites(self, sites: Collection[str]) -> Network:
        """The network, with the same weights, and with those of these sites that it has only on request."""
        return self

    @torch.no_grad()
    def attention(self, tokens: npt.ArrayLike | Tensor) -> dict[str, Tensor]:
        """[batch, position] -> {"block1": [batch, head, query, key], ...}. A start token is query and key 0.

        Raises:
            InputError: If the network has no attention, or none that can be read.
        """
        with computing():
            patterns = self.patterns(self.prefixes(tokens))
        if not patterns:
            raise InputError(
                f"{self.spec.name} has no attention that can be read. Use a built-in transformer, or one from "
                "TransformerLens or Hugging Face."
            )
        return {f"block{number}": pattern for number, pattern in enumerate(patterns, 1)}

    def patterns(self, prefixes: Prefixes) -> list[Tensor]:
        """Each attention layer's weights, [sequence, head, query, key]."""
        return []

    def prefixes(self, tokens: npt.ArrayLike | Tensor) -> Prefixes:
        """Check a plain batch of tokens, and number its positions."""
        array = as_array(tokens)
        if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "iu":
            raise InputError(
                f"Tokens must be integers of shape [batch, position], not {array.dtype} of shape "
                f"{list(array.shape)}. For one word, pass [process.encode(word)]."
            )
        outside = (array < 0) | (array >= self.symbols)
        if outside.any():
            sequence, position = np.argwhere(outside)[0]
            raise InputError(
                f"Token {array[sequence, position]} (sequence {sequence}, position {position}) is outside "
                f"the network's vocabulary. Use tokens 0 to {self.symbols - 1}."
            )
        self.check_length(array.shape[1])
        return Prefixes(array, self.device, share=False, plain=True)

    def check_length(self, length: int) -> None:
        if self.window is not None and length > self.window:
            raise InputError(
                f"Sequences of {length} tokens are longer than the network's window of {self.window}. "
                f"Use at most {self.window}."
            )

    def rate_scales(self) -> dict[Tensor, float]:
        """The parameters that the fast recipe's optimiser moves at another rate, and by what factor."""
        return {}

    def cut_after(self, sites: Sequence[str]) -> None:
        """Drop the layers that these sites do not need, where that saves much. The logits may then be wrong."""

    def skip_to(self, site: str) -> Network:
        """Itself, or for an `edit` that supplies all of this site, a twin that does no work before it."""
        return self

    def untrained(self, seed: int) -> Network:
        """A network of the same design with random weights."""
        blank = copy.deepcopy(self).cpu()
        blank.initialise(torch.Generator().manual_seed(seed), fast=False)
        return blank.to(self.device)

    def initialise(self, generator: torch.Generator, fast: bool) -> None:
        """Draw the paper's starting weights, or the fast recipe's."""
        raise NotImplementedError
