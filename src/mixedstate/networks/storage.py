"""Tensors to and from bytes and files, in formats that cannot hold code."""

import hashlib
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

_NOTES = "notes"


def pack(tensors: Mapping[str, Tensor], notes: object = None) -> bytes:
    """safetensors bytes. `notes`, if any, travel as JSON in a tensor of bytes."""
    own = {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}
    if notes is not None:
        own[_NOTES] = torch.tensor(list(json.dumps(notes).encode()), dtype=torch.uint8)
    return safetensors.torch.save(own)


def unpack(content: bytes) -> tuple[dict[str, Tensor], Any]:
    try:
        tensors = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(f"A checkpoint is damaged ({error}). Copy it again, or train into a new folder.") from None
    return tensors, json.loads(bytes(tensors.pop(_NOTES).tolist())) if _NOTES in tensors else None


def load_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        reason = str(error).splitlines()[1].strip()[:200]
        raise ValueError(f"The checkpoint is not of this network ({reason}). Use the one that made it.") from None


def fingerprint(network: nn.Module) -> str:
    return hashlib.sha256(pack(network.state_dict())).hexdigest()[:16]


def read_weights(path: Path) -> dict[str, Tensor]:
    """The state dict in a .safetensors or torch file, on its own or under a key such as "model_state_dict"."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Give the path of a saved state dict.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, safetensors.SafetensorError):
        content = None
    if isinstance(content, Mapping):
        for candidate in (content, *content.values()):
            if isinstance(candidate, Mapping) and candidate and all(map(torch.is_tensor, candidate.values())):
                return {
                    str(name).removeprefix("_orig_mod.").removeprefix("module."): value
                    for name, value in candidate.items()
                }
    raise ValueError(
        f"{path} is not a plain state dict. Pickled objects are never loaded, since they can run code. "
        "Save it with torch.save(model.state_dict(), path)."
    )
