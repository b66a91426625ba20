"""The transformer of App. E.2: learned positions, a norm before each sub-layer, a ReLU network."""

import torch
from torch import Tensor, nn

from mixedstate.networks.base import Edit, Network
from mixedstate.networks.prefixes import Prefixes


class Block(nn.Module):
    def __init__(self, width: int, heads: int, head_width: int, hidden: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, head_width
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * heads * head_width)
        self.mix = nn.Linear(heads * head_width, width)
        self.feed_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, hidden)
        self.activation: nn.Module = nn.ReLU()
        self.down = nn.Linear(hidden, width)

    def forward(self, stream: Tensor, prefixes: Prefixes) -> Tensor:  # stream: [node, width]
        qkv = self.qkv(self.attention_norm(stream)).view(-1, 3, self.heads, self.head_width)
        stream = stream + self.mix(prefixes.attend(qkv, self.head_width**-0.5))
        return stream + self.down(self.activation(self.up(self.feed_norm(stream))))


class Transformer(Network):
    """Sites: `embedding`, each block's output (`block1`, ...), and the `final_norm`."""

    def __init__(
        self, symbols: int, window: int, width: int, layers: int, heads: int, head_width: int, hidden: int
    ) -> None:
        super().__init__()
        self.symbols, self.window = symbols, window
        self.embedding = nn.Embedding(symbols, width)
        self.position = nn.Embedding(window, width)
        self.blocks = nn.ModuleList(Block(width, heads, head_width, hidden) for _ in range(layers))
        self.final_norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, symbols)

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        sites: dict[str, Tensor] = {}

        def visit(site: str, values: Tensor) -> Tensor:
            sites[site] = edit(site, values, slice(0, len(values))) if edit else values
            return sites[site]

        stream = visit("embedding", self.embedding(prefixes.tokens) + self.position(prefixes.positions))
        for number, block in enumerate(self.blocks, 1):
            stream = visit(f"block{number}", block(stream, prefixes))
        return self.output(visit("final_norm", self.final_norm(stream))), sites

    @torch.no_grad()
    def initialise(self, generator: torch.Generator, fast: bool) -> None:
        """The authors' weights are normal with deviation 0.8/sqrt(width). The fast recipe's start smaller."""
        import os, json
        K = json.loads(os.environ.get("K", "{}"))
        deviation = 0.8 * self.embedding.embedding_dim**-0.5
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                gains = {"qkv": K.get("qs", .4), "up": K.get("us", .4), "mix": K.get("rs", .12), "down": K.get("rs", .12), "output": 0.0, "embedding": K.get("es", 1), "position": K.get("ps", 1)} if fast else {}
                module.weight.normal_(0, deviation, generator=generator).mul_(gains.get(name.split(".")[-1], 1))
            if isinstance(module, nn.Linear):
                module.bias.zero_()
