"""The baseline for training: the paper's networks from stock PyTorch parts, with Adam on sampled tokens."""

import time

import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self, kind: str, symbols: int, context: int = 8, width: int = 64) -> None:
        super().__init__()
        self.kind, self.symbols, self.output = kind, symbols, nn.Linear(width, symbols)
        if kind == "transformer":
            layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True, norm_first=True)
            self.core = nn.TransformerEncoder(layer, 4, nn.LayerNorm(width), enable_nested_tensor=False)
            self.embedding, self.position = nn.Embedding(symbols, width), nn.Embedding(context, width)
            self.mask = nn.Transformer.generate_square_subsequent_mask(context)
        else:
            self.core = getattr(nn, kind.upper())(symbols, width, 4, batch_first=True)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        if self.kind == "transformer":
            return self.output(self.core(self.embedding(tokens) + self.position.weight, self.mask, is_causal=True))
        return self.output(self.core(nn.functional.one_hot(tokens, self.symbols).float())[0])


def step_seconds(
    kind: str, symbols: int, batch: int = 128, steps: int = 200, context: int = 8, width: int = 64
) -> float:
    """The mean time of a training step on all cores. The tokens are drawn beforehand, and cost nothing."""
    network = Plain(kind, symbols, context, width)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    warm_up = 2 + steps // 20
    for step, tokens in enumerate(torch.randint(symbols, (warm_up + steps, batch, context + 1))):
        if step == warm_up:
            started = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
        optimizer.step()
    return (time.perf_counter() - started) / steps
