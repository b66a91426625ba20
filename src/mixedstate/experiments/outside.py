"""The probe, its controls and the verdict, for networks and activations that come from elsewhere."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixedstate.experiments.analysis import analyse
from mixedstate.experiments.contexts import choose_contexts, default_context, given_contexts
from mixedstate.experiments.folder import Run, first_free, is_vacant, locked, slug
from mixedstate.experiments.progress import progress_bar
from mixedstate.experiments.report import draw_run
from mixedstate.experiments.saved import analyse_saved, choose_sites, read_ids
from mixedstate.experiments.settings import MAX_CONTEXT
from mixedstate.networks.architectures import choose_device
from mixedstate.networks.base import Network
from mixedstate.networks.checkpoints import load_network
from mixedstate.networks.evaluation import Capture, Control
from mixedstate.networks.language import load_language_model
from mixedstate.networks.outside import check_causal
from mixedstate.networks.vocabulary import as_network
from mixedstate.probes.evidence import probe_columns
from mixedstate.process.ghmm import GHMM
from mixedstate.process.spec import resolve_process
from mixedstate.process.validation import whole_number

_LANGUAGE_CONTEXT = 128
_OWN_WINDOW = 32  # a network with a window up to this is probed on all of it


def probe(
    process: GHMM | str | Path,
    network: Any = None,
    *,
    model: str | None = None,
    activations: Any = None,
    tokens: Any = None,
    logits: Any = None,
    untrained: Any = None,
    sites: Sequence[str] | None = None,
    start_token: int | None = None,
    vocabulary: Sequence[int] | None = None,
    words: Sequence[str] | None = None,
    context: int | None = None,
    sequences: int | None = None,
    seed: int = 0,
    device: str = "auto",
    out: str | Path | None = None,
    progress: bool = True,
) -> Run:
    """Probe a `network`, a language `model` or saved `activations`, and write a run folder with a verdict.

    Args:
        process: A process, a catalog name or a file.
        network: A causal torch module, one of this library's networks, or a checkpoint for `load_network`.
        model: The name or folder of a Hugging Face causal language model.
        activations: [sequence, position, width], or {site: such an array}, or a .npy, .npz, .safetensors
            or .pt file. Arrays in it called "tokens" and "logits" serve as those arguments.
        tokens: [sequence, position], as an array or a file: independent samples from the process's start, or
            all its words of one length. Activations need them; a network otherwise gets all contexts, or a sample.
        logits: [sequence, position, token] to go with activations, so that the loss can be checked.
        untrained: The same kind of thing as `network` or `activations`, from before training. Left out, a
            network's weights are drawn afresh, and activations go without this control.
        sites: Those to probe. For a torch module they are paths of submodules, and must be given.
        start_token: The id that the network expects before every sequence. None is ever added otherwise.
        vocabulary: The network's id for each symbol, if they are not simply in order.
        words: How a language model is shown each symbol. Left out, it is the symbol itself.
        context: Tokens in a sequence. Left out, a window of up to 32, 128 for a language model, or as in `run`.
        sequences: Sample this many sequences, even if all contexts would fit.
        seed: Draws the sequences, the folds and the untrained weights.
        device: Where a network runs.
        out: A new folder. Left out, it is under runs/.
        progress: Whether to show that work is going on.
    """
    source, seed = resolve_process(process), whole_number("seed", seed)
    given = [
        name for name, v in {"network": network, "model": model, "activations": activations}.items() if v is not None
    ]
    if len(given) != 1:
        raise ValueError("Give exactly one thing to probe: a network or checkpoint, a language model, or activations.")
    misplaced = {
        "network": {"logits": logits, "words": words},
        "model": {"logits": logits, "untrained": untrained, "vocabulary": vocabulary},
        "activations": {"words": words},
    }[given[0]] | ({} if tokens is None and activations is None else {"context": context, "sequences": sequences})
    if unused := [name for name, value in misplaced.items() if value is not None]:
        raise ValueError(
            f"{unused[0]} does not go with the {given[0]}{' and tokens' * (tokens is not None)} given. Leave it out."
        )
    if out is not None:
        _check_vacant(Path(out).expanduser())
    about: dict[str, Any] = {"start_token": start_token}
    sites = [sites] if isinstance(sites, str) else sites

    with progress_bar(progress) as bar:
        bar.add_task("probing", total=None, note="")
        if activations is not None:
            about["name"] = Path(activations).name if isinstance(activations, str | Path) else "activations"
            results, geometry = analyse_saved(
                source, activations, tokens, logits, untrained, sites, start_token, vocabulary, seed
            )
        else:
            if model is not None:
                names = list(words or source.symbols)
                if len(names) != len(source.symbols):
                    raise ValueError(f"{len(names)} words are given for {len(source.symbols)} symbols. Give one each.")
                trained, gap = load_language_model(str(model), names, start_token)
                about |= {"name": str(model), "words": [gap + word for word in names]}
                context = context or min(trained.window or _LANGUAGE_CONTEXT, _LANGUAGE_CONTEXT)
            else:
                trained = _network(network, source, sites, start_token, vocabulary)
                about |= {"name": type(trained if isinstance(network, Mapping) else network).__name__, **trained.about}
            blank = (
                trained.untrained(seed)
                if untrained is None
                else _network(untrained, source, sites, start_token, vocabulary)
            )
            ids = None if tokens is None else read_ids(tokens, source, start_token, vocabulary)[0]
            place = choose_device(device)
            trained, blank = (n if n.device == place else copy.deepcopy(n).to(place) for n in (trained, blank))
            results, geometry = _analyse_network(source, trained, blank, ids, sites, context, sequences, seed)
            about["parameters"] = sum(parameter.numel() for parameter in trained.parameters())

    name = f"{slug(source.name)}-{slug(Path(about['name']).stem if model is None else about['name'])}"
    folder = Run(first_free(name, is_vacant) if out is None else Path(out).expanduser())
    with locked(folder.path):
        _check_vacant(folder.path)
        settings = {"seed": seed, "context": results["contexts"]["length"]}
        folder.begin(source, {"kind": "probe", "settings": settings, "training": None, "module": None})
        folder.finish({"network": about, "training": None} | results, geometry)
        draw_run(folder)
    return folder


def _check_vacant(path: Path) -> None:
    if not is_vacant(path):
        raise ValueError(f"{path} is not empty. Choose another folder; nothing was changed.")


def _network(
    given: Any, process: GHMM, sites: Sequence[str] | None, start_token: int | None, vocabulary: Sequence[int] | None
) -> Network:
    loaded = load_network(given) if isinstance(given, str | Path | Mapping) else given
    return as_network(loaded, sites, len(process.symbols), start_token, vocabulary)


def _analyse_network(
    process: GHMM,
    network: Network,
    untrained: Network,
    tokens: np.ndarray | None,
    sites: Sequence[str] | None,
    context: int | None,
    sequences: int | None,
    seed: int,
) -> tuple[dict[str, Any], dict[str, Any]]:
    widths = choose_sites(network.widths(), sites)
    if choose_sites(untrained.widths(), list(widths)) != widths:
        raise ValueError("The untrained network's sites have other widths than the trained one's. Use the same design.")
    if tokens is not None:
        contexts = given_contexts(process, tokens)
    else:
        if context is None:
            small = network.window is not None and network.window <= _OWN_WINDOW
            context = network.window if small else default_context(process, probe_columns(widths))
        network.check_length(depth := whole_number("context", context, 1))
        if depth > MAX_CONTEXT:
            raise ValueError(f"context is {depth:,}, and the limit is {MAX_CONTEXT:,}. Use a shorter one.")
        count = None if sequences is None else whole_number("sequences", sequences, 2)
        contexts = choose_contexts(process, depth, probe_columns(widths), seed, count)
    check_causal(network, contexts.depth)
    capture = Capture(network, contexts)
    capture.widths = widths
    return analyse(contexts, capture, Control(untrained, contexts), seed, capture.divergences)
