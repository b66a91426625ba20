"""A transformer with a norm before each sub-layer. Its defaults are App. E.2's: learned positions, LayerNorm, ReLU."""

import copy
import math
from collections.abc import Callable, Collection
from functools import partial

import torch
from torch import Tensor, nn

from mixedstate.networks.architectures.rotary import Rotary
from mixedstate.networks.base import LONG_CONTEXT, Edit, Network
from mixedstate.networks.prefixes import Prefixes

Activation = Callable[[], nn.Module]

_NORMS: dict[str, Callable[..., nn.Module]] = {"layer": nn.LayerNorm, "rms": nn.RMSNorm, "none": nn.Identity}
# The fast recipe's starting weights as multiples of the paper's, by the end of a layer's name.
_FAST_GAINS = {"embedding": 1.7, "position": 0.85, "mix": 0.16, "feed.1": 0.26, "feed.3": 0.22, "output": 0.0}
_FAST_ATTENTION_GAINS = (0.55, 0.55, 0.15)  # queries, keys and values
# Its rates likewise. What writes to the stream moves slowly, or the stream grows tenfold and buries rare features.
_FAST_RATES = {"embedding": 1.4, "position": 1.4, "qkv": 1.8, "mix": 0.28, "feed.1": 1.1, "feed.3": 0.25, "output": 2.0}
_FAST_VECTOR_RATE = 0.75


def _by_ending(table: dict[str, float], name: str) -> float:
    return next((value for end, value in table.items() if name.endswith(end)), 1.0)


def _waves(window: int, width: int) -> Tensor:
    """[position, width]: sines and cosines of unit variance, so that what is learned at one position suits the next."""
    rates = torch.logspace(math.log10(0.8 * math.pi), math.log10(math.pi / 2 / window), (width + 1) // 2)
    angles = torch.arange(window)[:, None] * rates
    return 2**0.5 * torch.cat([angles.sin(), angles.cos()], 1)[:, :width]


class Gate(nn.Module):
    """The activation of the first half of the features, times the second half."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, features: Tensor) -> Tensor:
        gates, values = features.chunk(2, -1)
        return self.activation(gates) * values


def _feed_forward(mlp: str, norm: nn.Module, width: int, hidden: int, activation: Activation | None) -> nn.Sequential:
    if mlp == "gated":  # SwiGLU by default, and without biases, as in Llama
        gate = Gate((activation or nn.SiLU)())
        return nn.Sequential(norm, nn.Linear(width, 2 * hidden, bias=False), gate, nn.Linear(hidden, width, bias=False))
    return nn.Sequential(norm, nn.Linear(width, hidden), (activation or nn.ReLU)(), nn.Linear(hidden, width))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int, norm: nn.Module, feed: nn.Sequential | None) -> None:
        super().__init__()
        self.heads, self.head_size = heads, head_size
        self.attention_norm = norm
        self.qkv = nn.Linear(width, 3 * heads * head_size)
        self.mix = nn.Linear(heads * head_size, width)
        self.feed = feed

    def _project(self, stream: Tensor, prefixes: Prefixes, rotary: Rotary | None) -> Tensor:
        """[node, width] -> [node, query, key or value, head, d]"""
        qkv = self.qkv(self.attention_norm(stream)).view(-1, 3, self.heads, self.head_size)
        return qkv if rotary is None else rotary(qkv, prefixes.positions)

    def forward(
        self, stream: Tensor, prefixes: Prefixes, rotary: Rotary | None, between: Callable[[Tensor], Tensor] | None
    ) -> Tensor:
        stream = stream + self.mix(prefixes.attend(self._project(stream, prefixes, rotary), self.head_size**-0.5))
        stream = between(stream) if between else stream
        return stream if self.feed is None else stream + self.feed(stream)

    def pattern(self, stream: Tensor, prefixes: Prefixes, rotary: Rotary | None) -> Tensor:
        """[sequence, head, query, key], which the fused attention of `forward` never forms."""
        queries, keys, _ = prefixes.spread(self._project(stream, prefixes, rotary)).permute(2, 1, 3, 0, 4)
        scores = queries @ keys.mT * self.head_size**-0.5
        return (scores + scores.new_full(scores.shape[2:], -torch.inf).triu(1)).softmax(-1)


class Transformer(Network):
    """Sites: `embedding`, each block's output (`block1`, ...), and the `final_norm`.

    The stream between attention and the feed-forward layer (`block1.mid`, ...) is a site only if it is asked for.
    The keyword-only arguments are for checkpoints from elsewhere; `affine` says whether the norms have weights.
    """

    thread_safe = True

    def __init__(
        self,
        symbols: int,
        window: int,
        width: int = 64,
        layers: int = 4,
        heads: int = 4,
        head_size: int | None = None,
        positions: str = "learned",
        norm: str = "layer",
        mlp: str = "relu",
        *,
        hidden: int | None = None,
        activation: Activation | None = None,
        affine: bool = True,
    ) -> None:
        super().__init__()
        self.symbols, self.window, self.norm = symbols, window, norm
        self._asked: frozenset[str] = frozenset()
        head_size, hidden = head_size or width // heads, hidden or 4 * width
        make_norm = partial(_NORMS[norm], width, eps=1e-5, elementwise_affine=affine)
        self.embedding = nn.Embedding(symbols, width)
        self.position = nn.Embedding(window, width) if positions == "learned" else None
        self.rotary = Rotary(window, head_size) if positions == "rotary" else None
        self.blocks = nn.ModuleList()
        for _ in range(layers):
            feed = None if mlp == "none" else _feed_forward(mlp, make_norm(), width, hidden, activation)
            self.blocks.append(Block(width, heads, head_size, make_norm(), feed))
        self.final_norm = make_norm()
        self.output = nn.Linear(width, symbols)

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        sites: dict[str, Tensor] = {}

        def visit(site: str, values: Tensor) -> Tensor:
            sites[site] = edit(site, values, slice(0, len(values))) if edit else values
            return sites[site]

        stream = self.embedding(prefixes.tokens)  # [node, width]
        stream = visit("embedding", stream if self.position is None else stream + self.position(prefixes.positions))
        for number, block in enumerate(self.blocks, 1):
            between = partial(visit, mid) if (mid := f"block{number}.mid") in self._asked else None
            stream = visit(f"block{number}", block(stream, prefixes, self.rotary, between))
        return self.output(visit("final_norm", self.final_norm(stream))), sites

    def patterns(self, prefixes: Prefixes) -> list[Tensor]:
        sites, patterns = self.trace(prefixes)[1], []
        for number, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            patterns.append(block.pattern(sites[f"block{number}" if number else "embedding"], prefixes, self.rotary))
        return patterns

    def with_sites(self, sites: Collection[str]) -> Network:
        if not (new := {site for site in sites if site.endswith(".mid")} - self._asked):
            return self
        twin = copy.copy(self)
        twin._asked = self._asked | new
        return twin

    @torch.no_grad()
    def initialise(self, generator: torch.Generator, fast: bool) -> None:
        """The authors' weights are normal with deviation 0.8/sqrt(width), and their biases zero."""
        deviation = 0.8 * self.embedding.embedding_dim**-0.5
        for name, module in self.named_modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                gain = _by_ending(_FAST_GAINS, name) if fast else 1
                module.weight.normal_(0, deviation, generator=generator).mul_(gain)
            if isinstance(module, nn.Linear) and module.bias is not None:
                module.bias.zero_()
            if isinstance(module, nn.LayerNorm | nn.RMSNorm):
                module.reset_parameters()
            if fast and isinstance(module, nn.Linear) and name.endswith("qkv"):
                module.weight.view(3, -1).mul_(torch.tensor(_FAST_ATTENTION_GAINS)[:, None])
        if fast and self.position and len(self.position.weight) >= LONG_CONTEXT:
            self.position.weight.copy_(_waves(*self.position.weight.shape) * deviation * _FAST_GAINS["position"])

    def rate_scales(self) -> dict[Tensor, float]:
        return {
            p: _by_ending(_FAST_RATES, name.removesuffix(".weight")) if p.dim() > 1 else _FAST_VECTOR_RATE
            for name, p in self.named_parameters()
            if p is not self.output.bias
        }

    def skip_to(self, site: str) -> Network:
        ends = {f"block{number}": number for number in range(1, len(self.blocks) + 1)}
        if not (skipped := (ends | {"final_norm": len(self.blocks)}).get(site)):
            return self
        twin = copy.copy(self)
        twin._modules = self._modules | {"blocks": nn.ModuleList([_Skipped()] * skipped + list(self.blocks)[skipped:])}
        return twin


class _Skipped(nn.Module):
    def forward(self, stream: Tensor, *_: object) -> Tensor:
        return stream
