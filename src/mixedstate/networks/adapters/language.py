"""A pretrained language model that reads a process's sequences as text."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from mixedstate._base.checks import listed
from mixedstate._base.errors import InputError
from mixedstate._base.extras import require
from mixedstate.networks.adapters.attention import foreign_patterns
from mixedstate.networks.adapters.vocabulary import Translated
from mixedstate.networks.base import Edit, Network
from mixedstate.networks.prefixes import Prefixes
from mixedstate.networks.spec import NetworkSpec


class LanguageModel(Network):
    """Sites: the `embedding` and each layer's output (`layer1`, ...), the last after the final norm in most models."""

    nodes_at_once = 1024

    def __init__(self, model: Any, spec: NetworkSpec) -> None:
        super().__init__()
        self.model, self.spec = model.eval(), spec
        self.symbols = model.get_input_embeddings().num_embeddings
        text = model.config.get_text_config()  # a model that also reads images nests it
        self.window = getattr(text, "max_position_embeddings", None)
        stacks = (part for part in model.get_decoder().modules() if isinstance(part, nn.ModuleList))
        depth = getattr(text, "num_hidden_layers", None)
        self._stacks = [stack for stack in stacks if len(stack) == depth][:1]  # in a list, so not a second child
        self._cut = False
        for name, part in list(model.named_modules()):
            if type(part).__name__ == "NewGELUActivation":  # the same function in one pass, and not in eight
                model.set_submodule(name, nn.GELU("tanh"))

    def trace(self, prefixes: Prefixes, edit: Edit | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        tokens = prefixes.sequences
        seen: dict[nn.Module, tuple[Any, ...]] = {}

        def note(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
            seen[layer] = inputs, output[0] if isinstance(output, tuple) else output

        ends = [stack[at] for stack in self._stacks for at in (0, -1)]
        with ExitStack() as hooks:
            for layer in set(ends):
                hooks.enter_context(layer.register_forward_hook(note))
            mask = torch.ones_like(tokens)
            output = self.model(tokens, attention_mask=mask, output_hidden_states=True, use_cache=False)
        states = list(output.hidden_states)
        first, last = (seen.get(layer, (None, None)) for layer in ends or [self, self])
        if states[0] is first[1]:  # Mamba and RWKV omit the embedding, and list the last layer twice
            states = [first[0][0], *states[:-2], states[-1]]
        if self._cut:  # the layer that is now last has no norm after it
            states[-1] = last[1]
        sites = {}
        for number, state in enumerate(states):
            state = state.movedim(0, 2).flatten(2) if state.dim() == 4 else state  # Gemma 3n's parallel streams
            sites[f"layer{number}" if number else "embedding"] = prefixes.pick(state.transpose(0, 1))
        return prefixes.pick(output.logits.transpose(0, 1)), sites

    def patterns(self, prefixes: Prefixes) -> list[Tensor]:
        return foreign_patterns(self.model, prefixes.sequences)

    def cut_after(self, sites: Sequence[str]) -> None:
        count = max(*map(list(self.widths()).index, sites), 1)
        for stack in self._stacks:
            self._cut |= count < len(stack)
            del stack[count:]

    def untrained(self, seed: int) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            blank = type(self.model)(copy.deepcopy(self.model.config))
        blank.set_output_embeddings(self.model.get_output_embeddings())  # its predictions are not used
        return LanguageModel(blank.to(self.device), self.spec)


class _Reader(Translated):
    def _own(self, logits: Tensor) -> Tensor:
        return logits  # the output layer has already been cut down to the symbols' rows


def _spell(tokenizer: Any, words: Sequence[str], name: str) -> tuple[str, list[int]]:
    """What goes before each word, and its one token, checked on a text that has every pair of words."""
    pairs = np.indices((len(words), len(words))).T.ravel().tolist()
    for gap in (" ", ""):
        spelled = [tokenizer.encode(gap + word, add_special_tokens=False) for word in words]
        ids = [tokens[0] for tokens in spelled if len(tokens) == 1 and tokens[0] != tokenizer.unk_token_id]
        if len(set(ids)) == len(words):
            text = "".join(gap + words[at] for at in pairs)
            if tokenizer.encode(text, add_special_tokens=False, verbose=False) == [ids[at] for at in pairs]:
                return gap, ids
    pieces = max((tokenizer.tokenize(" " + word) for word in words), key=len)
    raise InputError(
        f"Each symbol must be one token of {name}, of its own, and one is read as {pieces}. Give a word for "
        "each symbol, such as words A B C."
    )


def _own_start(tokenizer: Any, word: str, name: str) -> int | None:
    """The token that the tokenizer, or else its chat template, puts before every text."""
    bare, marked = (tokenizer.encode(word, add_special_tokens=special) for special in (False, True))
    before = marked[: marked.index(bare[0])]
    if len(before) > 1:
        raise InputError(f"{name} starts a text with the tokens {before}. Give one of them, or none, as start_token.")
    return before[0] if before else tokenizer.bos_token_id if "bos_token" in str(tokenizer.chat_template) else None


def load_language_model(name: str, words: Sequence[str], start_token: int | Literal["none"] | None) -> Network:
    """A Hugging Face causal model over these words. By default the start token is its tokenizer's."""
    transformers = require("transformers", "lm")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        gap, ids = _spell(tokenizer, words, name)
        model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"The model {name!r} could not be loaded ({reason}). Check that it names a causal language model, and "
            "check the network."
        ) from None
    if missing := sorted(loading["missing_keys"]):  # transformers draws these at random
        raise InputError(f"{name} has no weights for {listed(missing)}. Use a model saved with its language head.")
    if start_token is None:
        start_token = _own_start(tokenizer, gap + words[0], name)
    start_token = None if start_token == "none" else start_token
    whole = model.get_output_embeddings()  # a third or more of a small model's work, nearly all for other tokens
    head = nn.utils.skip_init(nn.Linear, whole.in_features, len(ids), bias=whole.bias is not None)
    head.load_state_dict({key: value[ids] for key, value in whole.state_dict().items()})
    model.set_output_embeddings(head)
    inner = LanguageModel(
        model, NetworkSpec(kind="language_model", name=name, options={"words": [gap + w for w in words]})
    )
    if start_token is not None and start_token not in range(inner.symbols):
        raise InputError(f"{name} has no token {start_token}. Its own start token is {tokenizer.bos_token_id}.")
    return _Reader(inner, ids, start_token)
