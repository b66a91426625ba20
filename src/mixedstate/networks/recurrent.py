"""The recurrent networks of App. E.2: stacked LSTM, GRU or tanh layers over one-hot tokens."""

import torch
from torch import Tensor, nn

from mixedstate.networks.base import Edit, Network
from mixedstate.networks.prefixes import Prefixes

LAYERS: dict[str, type[nn.LSTM | nn.GRU | nn.RNN]] = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


class Recurrent(Network):
    """Sites: the one-hot `input`, and each layer's hidden state (`layer1`, ...), without an LSTM's cell."""

    def __init__(self, kind: str, symbols: int, width: int, layers: int) -> None:
        super().__init__()
        self.symbols, self.width = symbols, width
        self.layers = nn.ModuleList(LAYERS[kind](width if at else symbols, width) for at in range(layers))
        self.output = nn.Linear(width, symbols)

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        values = nn.functional.one_hot(prefixes.tokens, self.symbols).to(self.output.weight.dtype)
        sites = {"input": edit("input", values, slice(0, len(values))) if edit else values}
        values = sites["input"]
        for number, layer in enumerate(self.layers, 1):
            site = f"layer{number}"
            if edit or prefixes.shared > 0.75:
                values = _by_level(layer, site, values, prefixes, edit)
            else:  # one call on whole sequences beats many small ones, though it repeats shared prefixes
                values = prefixes.pick(layer(prefixes.spread(values))[0])
            sites[site] = values
        return self.output(values), sites

    @torch.no_grad()
    def initialise(self, generator: torch.Generator, fast: bool) -> None:
        """The authors' weights are torch's: uniform within 1/sqrt(width)."""
        import os, json
        K = json.loads(os.environ.get("K", "{}"))
        for name, parameter in self.named_parameters():
            parameter.uniform_(-(self.width**-0.5), self.width**-0.5, generator=generator)
            if fast:
                if name.startswith("output"): parameter.mul_(K.get("os", 0))
                elif name.startswith("layers.0.weight_ih"): parameter.mul_(K.get("i0", 1))
                elif "weight_ih" in name: parameter.mul_(K.get("ig", 1))
                elif "weight_hh" in name: parameter.mul_(K.get("hg", 1))
                else: parameter.mul_(K.get("bg", 1))


def _by_level(layer: nn.Module, site: str, inputs: Tensor, prefixes: Prefixes, edit: Edit | None) -> Tensor:
    """Take one step from each node's parent, a position at a time."""
    outputs: list[Tensor] = []
    cell = None
    for nodes, parents in prefixes.levels:
        state: Tensor | tuple[Tensor, Tensor] | None = None
        if parents is not None:
            hidden = outputs[-1].index_select(0, parents)[None]
            state = hidden if cell is None else (hidden, cell.index_select(1, parents))
        output, state = layer(inputs[None, nodes], state)
        cell = state[1] if isinstance(state, tuple) else None
        outputs.append(edit(site, output[0], nodes) if edit else output[0])
    return torch.cat(outputs)
