"""Checkpoints from elsewhere: TransformerLens state dicts, and the authors' recurrent networks."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mixedstate.networks.base import Network
from mixedstate.networks.recurrent import Recurrent
from mixedstate.networks.storage import read_weights
from mixedstate.networks.transformer import Block, Transformer

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "gelu_new": lambda: nn.GELU("tanh"),
    "silu": nn.SiLU,
}
_NORMS = ("LN", "LNPre", "none")


def _lens_views(network: Transformer) -> Iterator[tuple[str, Tensor]]:
    """Each of HookedTransformer's parameters as a view of ours. It serves both loading and export."""

    def norm(name: str, module: nn.Module) -> Iterator[tuple[str, Tensor]]:
        if isinstance(module, nn.LayerNorm) and module.elementwise_affine:
            yield from ((f"{name}.w", module.weight), (f"{name}.b", module.bias))

    yield from (("embed.W_E", network.embedding.weight), ("pos_embed.W_pos", network.position.weight))
    for number, block in enumerate(network.blocks):
        assert isinstance(block, Block)
        at, heads = f"blocks.{number}", (block.heads, block.head_width)
        yield from norm(f"{at}.ln1", block.attention_norm)
        for part, letter in enumerate("QKV"):
            yield f"{at}.attn.W_{letter}", block.qkv.weight.view(3, *heads, -1)[part].mT  # [head, width, d]
            yield f"{at}.attn.b_{letter}", block.qkv.bias.view(3, *heads)[part]
        yield from ((f"{at}.attn.W_O", block.mix.weight.T.unflatten(0, heads)), (f"{at}.attn.b_O", block.mix.bias))
        if block.feed is not None:
            yield from norm(f"{at}.ln2", block.feed[0])
            for name, layer in (("in", block.feed[1]), ("out", block.feed[3])):
                assert isinstance(layer, nn.Linear)
                yield from ((f"{at}.mlp.W_{name}", layer.weight.T), (f"{at}.mlp.b_{name}", layer.bias))
    yield from norm("ln_final", network.final_norm)
    yield from (("unembed.W_U", network.output.weight.T), ("unembed.b_U", network.output.bias))


@torch.no_grad()
def _fill(views: Mapping[str, Tensor], weights: Mapping[str, Tensor], kind: str) -> None:
    extra = [key for key in weights if key not in views and not key.endswith((".mask", ".IGNORE"))]
    if extra:
        raise ValueError(
            f"The checkpoint has {extra[0]!r}, which a plain {kind} lacks. Use ms.wrap on the model itself."
        )
    for key, view in views.items():
        if weights[key].shape != view.shape:
            raise ValueError(
                f"{key!r} has shape {list(weights[key].shape)}, where the other weights imply {list(view.shape)}. "
                "Use ms.wrap on the model itself."
            )
        if not weights[key].isfinite().all():
            raise ValueError(f"{key!r} holds NaN or infinity. Use a checkpoint from before training diverged.")
        view.copy_(weights[key])


def _layers(weights: Mapping[str, Tensor], pattern: str) -> int:
    return len(list(takewhile(lambda number: pattern.format(number) in weights, count())))


def _transformer(weights: Mapping[str, Tensor], activation: str, norm: str) -> Transformer:
    if activation not in _ACTIVATIONS:
        raise ValueError(f"There is no activation {activation!r}. Choose from: {', '.join(_ACTIVATIONS)}.")
    if norm not in _NORMS or (norm == "LN") != ("ln_final.w" in weights):
        raise ValueError(
            f"norm is {norm!r}, which the checkpoint does not bear out. Use LN if it has norm weights; if it "
            "has none, say whether they were folded in (LNPre) or there is no norm (none)."
        )
    for key in (key for key in weights if key.endswith(".mask")):
        if not torch.equal(weights[key].bool(), torch.ones_like(weights[key], dtype=torch.bool).tril()):
            raise ValueError(f"{key!r} is not the plain causal mask. Use ms.wrap on the model itself.")
    heads, width, head_width = weights["blocks.0.attn.W_Q"].shape
    hidden = weights["blocks.0.mlp.W_in"].shape[-1] if "blocks.0.mlp.W_in" in weights else 0
    sizes = (len(weights["embed.W_E"]), len(weights["pos_embed.W_pos"]), width, _layers(weights, "blocks.{}.attn.W_Q"))

    def make_norm(size: int) -> nn.Module:
        return nn.Identity() if norm == "none" else nn.LayerNorm(size, elementwise_affine=norm == "LN")

    network = Transformer(*sizes, heads, head_width, hidden, make_norm, _ACTIVATIONS[activation])
    with torch.no_grad():
        _fill(dict(_lens_views(network)), weights, "HookedTransformer")
    return network


def _recurrent(weights: Mapping[str, Tensor]) -> Recurrent:
    gates, width = weights["rnn.weight_hh_l0"].shape
    kind = {4: "lstm", 3: "gru"}.get(gates // width, "rnn")
    network = Recurrent(kind, weights["rnn.weight_ih_l0"].shape[-1], width, _layers(weights, "rnn.weight_hh_l{}"))
    views: dict[str, Tensor] = {f"output_layer.{name}": value for name, value in network.output.named_parameters()}
    for number, layer in enumerate(network.layers):
        views |= {f"rnn.{name[:-1]}{number}": value for name, value in layer.named_parameters()}
    _fill(views, weights, kind.upper())
    return network


def load_network(source: str | Path | Mapping[str, Tensor], activation: str = "relu", norm: str = "LN") -> Network:
    """A network from a state dict or its file (.pt or .safetensors). No code in the file is run.

    It is a HookedTransformer's, or that of a torch LSTM, GRU or RNN under `rnn.` with an `output_layer.`.
    Sizes come from the weights.

    Args:
        source: The file, or the state dict.
        activation: A transformer's `act_fn`, which weights do not record: relu, gelu, gelu_new or silu.
        norm: A transformer's norm: LN, LNPre or none.
    """
    weights = source if isinstance(source, Mapping) else read_weights(Path(source).expanduser())
    if not any(key.startswith(("embed.", "rnn.")) for key in weights):
        raise ValueError(
            f"The checkpoint starts with {list(weights)[:3]}, and has neither HookedTransformer's 'embed.W_E' "
            "nor a recurrent 'rnn.weight_ih_l0'. Build the model yourself, and use ms.wrap."
        )
    try:
        with torch.random.fork_rng(devices=[]):
            return _recurrent(weights) if "rnn.weight_hh_l0" in weights else _transformer(weights, activation, norm)
    except KeyError as missing:
        raise ValueError(f"The checkpoint lacks {missing}. Build the model yourself, and use ms.wrap.") from None


def from_transformer_lens(
    source: str | Path | Mapping[str, Tensor], activation: str = "relu", norm: str = "LN"
) -> Network:
    """A saved HookedTransformer state dict as a network. The arguments are those of `load_network`."""
    return load_network(source, activation, norm)


@torch.no_grad()
def to_transformer_lens(network: Network) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A transformer as TransformerLens's configuration, and a state dict with HookedTransformer's names."""
    if not isinstance(network, Transformer):
        raise ValueError(f"Only transformers export to TransformerLens, and this is a {type(network).__name__}.")
    weights = {key: view.cpu().clone(memory_format=torch.contiguous_format) for key, view in _lens_views(network)}
    block = network.blocks[0]
    assert isinstance(block, Block)
    names = {repr(make()): name for name, make in _ACTIVATIONS.items()}
    config = {
        "n_layers": len(network.blocks),
        "d_model": network.embedding.embedding_dim,
        "n_heads": block.heads,
        "d_head": block.head_width,
        "n_ctx": network.window,
        "d_vocab": network.symbols,
        "normalization_type": "LN"
        if "ln_final.w" in weights
        else None
        if isinstance(network.final_norm, nn.Identity)
        else "LNPre",
    }
    if block.feed is None:
        return config | {"attn_only": True}, weights
    return config | {"d_mlp": len(weights["blocks.0.mlp.b_in"]), "act_fn": names[repr(block.feed[2])]}, weights
