"""The recurrent networks of App. E.2: stacked LSTM, GRU or tanh layers over one-hot tokens."""

from functools import partial

import torch
from torch import Tensor, nn

from mixedstate.networks.base import Edit, Network
from mixedstate.networks.prefixes import Prefixes

LAYERS: dict[str, type[nn.LSTM | nn.GRU | nn.RNN]] = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}

# The fast recipe's starting weights as multiples of the paper's, by the first of these in a parameter's name.
# A one-hot input meets one weight where a hidden state meets 64, so the first layer's start larger.
_FAST_GAINS = {"output": 0.0, "layers.0.weight_ih": 12.0, "weight_ih": 1.5, "weight_hh": 0.3, "bias": 0.3}


class Recurrent(Network):
    """Sites: the one-hot `input`, and each layer's hidden state (`layer1`, ...), without an LSTM's cell."""

    thread_safe = stepwise = True

    def __init__(self, kind: str, symbols: int, width: int = 64, layers: int = 4, relu: bool = False, **_: int) -> None:
        super().__init__()
        self.symbols, self.width = symbols, width
        layer = partial(nn.RNN, nonlinearity="relu") if relu else LAYERS[kind]
        self.layers = nn.ModuleList(layer(width if at else symbols, width) for at in range(layers))
        self.output = nn.Linear(width, symbols)

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        values = nn.functional.one_hot(prefixes.tokens, self.symbols).to(self.output.weight.dtype)
        sites = {"input": edit("input", values, slice(0, len(values))) if edit else values}
        values = sites["input"]
        for number, layer in enumerate(self.layers, 1):
            site = f"layer{number}"
            assert isinstance(layer, nn.RNNBase)
            values = _by_level(layer, site, values, prefixes, edit) if edit else prefixes.recur(layer, values)
            sites[site] = values
        return self.output(values), sites

    @torch.no_grad()
    def initialise(self, generator: torch.Generator, fast: bool) -> None:
        """The authors' weights are torch's: uniform within 1/sqrt(width)."""
        for name, parameter in self.named_parameters():
            gain = next(gain for part, gain in _FAST_GAINS.items() if part in name) if fast else 1
            parameter.uniform_(-(self.width**-0.5), self.width**-0.5, generator=generator).mul_(gain)

    def rate_scales(self) -> dict[Tensor, float]:
        """Recurrent layers bear a higher rate than a transformer's, and the token weights a higher one still."""
        scales: dict[Tensor, float] = dict.fromkeys(self.layers.parameters(), 1.4)
        return (
            scales | dict.fromkeys(self.output.parameters(), 2.0) | {self.get_parameter("layers.0.weight_ih_l0"): 8.0}
        )


def _by_level(layer: nn.Module, site: str, inputs: Tensor, prefixes: Prefixes, edit: Edit) -> Tensor:
    """Take one step from each node's parent, and edit the result, a position at a time."""
    outputs: list[Tensor] = []
    cell = None
    for nodes, parents in prefixes.levels:
        state: Tensor | tuple[Tensor, Tensor] | None = None
        if parents is not None:
            hidden = outputs[-1].index_select(0, parents)[None]
            state = hidden if cell is None else (hidden, cell.index_select(1, parents))
        output, state = layer(inputs[None, nodes], state)
        cell = state[1] if isinstance(state, tuple) else None
        outputs.append(edit(site, output[0], nodes))
    return torch.cat(outputs)
