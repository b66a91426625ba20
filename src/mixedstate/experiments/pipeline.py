"""The main job: train a network on a process, probe it, and draw it, in a folder that survives interruption."""

import copy
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mixedstate.experiments.analysis import analyse
from mixedstate.experiments.contexts import LONGEST_DEFAULT, PAPER_CONTEXT, choose_contexts, default_context
from mixedstate.experiments.folder import LOG, REPORT, RESUME, Run, first_free, locked, slug
from mixedstate.experiments.progress import Monitor
from mixedstate.experiments.report import draw_run
from mixedstate.experiments.settings import Settings, parse_settings
from mixedstate.networks.architectures import build, choose_device
from mixedstate.networks.base import Network
from mixedstate.networks.evaluation import Capture
from mixedstate.networks.outside import check_causal
from mixedstate.networks.recipes import Recipe, choose_recipe
from mixedstate.networks.schedules import ENOUGH
from mixedstate.networks.storage import fingerprint, pack
from mixedstate.networks.training import Trainer
from mixedstate.networks.vocabulary import as_network
from mixedstate.process.atomic import write_atomically
from mixedstate.process.contexts import Contexts
from mixedstate.process.ghmm import GHMM
from mixedstate.process.spec import resolve_process

SAVE_SECONDS = 5.0  # the most work that an interruption loses, unless saving is itself slow
_DESIGN = {"network", "width", "layers", "heads"}
_HISTORY = 12  # checkpoints that are probed


@dataclass(frozen=True)
class Plan:
    """A run with every choice made, and nothing yet done."""

    process: GHMM
    settings: Settings
    recipe: Recipe
    columns: int
    template: Network | None = None

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What makes two runs the same run, beside the process's matrices."""
        return {
            "kind": "run",
            "settings": self.settings.model_dump(exclude=_DESIGN if self.template else None),
            "training": asdict(self.recipe),
            "module": self.template and fingerprint(self.template),
        }

    @property
    def kind(self) -> str:
        return "module" if self.template else self.settings.network

    def contexts(self) -> Contexts:
        """Those that the run is validated and probed on."""
        assert self.settings.context
        return choose_contexts(self.process, self.settings.context, self.columns, self.settings.seed)


def plan_run(process: GHMM, settings: Settings, template: Network | None = None) -> Plan:
    columns = sum(template.widths().values()) if template else settings.columns(len(process.symbols))
    window = (template and template.window) or LONGEST_DEFAULT
    context = settings.context or (
        PAPER_CONTEXT if settings.recipe == "paper" else default_context(process, columns, min(window, LONGEST_DEFAULT))
    )
    if template:
        check_causal(template, context)
    overrides = settings.model_dump(include={"targets", "optimizer", "rate", "batch", "steps", "width"})
    recipe = choose_recipe(settings.recipe, process, "module" if template else settings.network, context, **overrides)
    return Plan(process, settings.model_copy(update={"context": context}), recipe, columns, template)


def blank_network(process: GHMM, settings: Settings, template: Network | None) -> Network:
    """The network as training finds it."""
    if template:
        return copy.deepcopy(template)
    sizes = settings.model_dump(include={"width", "layers", "heads", "seed"})
    assert settings.context
    return build(settings.network, len(process.symbols), settings.context, fast=settings.recipe == "fast", **sizes)


def run(
    process: GHMM | str | Path,
    network: Any = "transformer",
    seed: int = 0,
    out: str | Path | None = None,
    *,
    sites: Sequence[str] | None = None,
    start_token: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a network on a process, probe it with all controls, and write a run folder.

    The same call goes on with an interrupted run, and returns a finished one at once.

    Args:
        process: A process, a catalog name such as "bloch_walk:beta=3", or a file.
        network: "transformer", "lstm", "gru" or "rnn"; or your own causal torch module, of which a copy is trained.
        seed: Fixes the starting weights, the batches and the probe's folds.
        out: The folder. Left out, it is a new one under runs/, or the one that holds this same run.
        sites: For your own module, the paths of the submodules to probe.
        start_token: For your own module, the id of a token to put before every sequence.
        progress: Whether to show a progress bar.
        settings: Any other field of `Settings`, such as `steps`, `context`, `width` or `recipe`.
    """
    source, template = resolve_process(process), None
    if isinstance(network, str):
        if sites is not None or start_token is not None:
            raise ValueError(f"sites and start_token are for your own module, not the {network}. Leave them out.")
        settings["network"] = network
    else:
        if sizes := sorted(_DESIGN & settings.keys()):
            raise ValueError(f"{sizes[0]} is for the built-in networks, and your module has its own. Leave it out.")
        template = as_network(network, sites, len(source.symbols), start_token)
    plan = plan_run(source, parse_settings(settings | {"seed": seed}), template)
    if out is None:
        name = f"{slug(source.name)}-{plan.kind}" + (f"-seed{seed}" if seed else "")
        out = first_free(name, lambda path: _suits(plan, path))
    return execute(plan, Path(out).expanduser(), progress)


def _suits(plan: Plan, path: Path) -> bool:
    try:
        check_folder(plan, path)
    except ValueError:
        return False
    return True


def check_folder(plan: Plan, path: Path) -> None:
    if conflict := Run(path).differences(plan.process, plan.identity):
        raise ValueError(f"{path} holds {conflict}. Choose another folder; nothing was changed.")


def execute(plan: Plan, path: Path, progress: bool) -> Run:
    """Do whatever part of the run is not yet done."""
    settings, folder = plan.settings, Run(path, plan.template)
    check_folder(plan, path)
    if folder.finished and (path / REPORT).exists():
        return folder
    device, monitor = choose_device(settings.device), Monitor(plan.process.name, settings, path, progress)
    contexts = plan.contexts()
    with locked(path), monitor:
        check_folder(plan, path)
        if not folder.finished:
            folder.begin(plan.process, plan.identity)
            network = blank_network(plan.process, settings, plan.template).to(device)
            trainer = Trainer(network, contexts, plan.recipe, settings.seed)
            _train(
                trainer, folder, lambda record: monitor.trained(record, trainer.schedule.end, contexts.learnable_loss)
            )
            monitor.stage("probing")
            folder.finish(*_analyse(plan, folder, trainer, contexts))
        (path / RESUME).unlink(missing_ok=True)
        monitor.stage("drawing", folder.results)
        draw_run(folder)
    return folder


def _train(trainer: Trainer, folder: Run, report: Callable[[dict[str, float]], None]) -> None:
    def keep_weights() -> None:
        folder.checkpoint(0).parent.mkdir(exist_ok=True)
        write_atomically(folder.checkpoint(trainer.step), pack(trainer.network.state_dict()))

    if (folder.path / RESUME).exists():
        trainer.restore((folder.path / RESUME).read_bytes())
    else:
        keep_weights()
    for step in folder.steps:  # on another device, an interrupted attempt may have ended elsewhere
        if step > trainer.step:
            folder.checkpoint(step).unlink()
    lines = [json.dumps(record) + "\n" for record in folder.log if record["step"] <= trainer.step]
    due = time.monotonic() + SAVE_SECONDS
    while not trainer.done:
        if record := trainer.advance():
            lines.append(json.dumps(record) + "\n")
            report(record)
        if trainer.done or trainer.recipe.keeps(trainer.step):
            keep_weights()
        if trainer.done or time.monotonic() > due:
            now = time.monotonic()
            write_atomically(folder.path / LOG, "".join(lines))
            write_atomically(folder.path / RESUME, trainer.save())
            due = time.monotonic() + max(SAVE_SECONDS, 30 * (time.monotonic() - now))


def _analyse(plan: Plan, folder: Run, trainer: Trainer, contexts: Contexts) -> tuple[dict, dict]:
    network, steps = trainer.network, folder.steps
    if len(steps) > _HISTORY:
        steps = [0, *(steps[at] for at in np.unique(np.geomspace(1, len(steps) - 1, _HISTORY - 1).round()).astype(int))]
    capture, untrained = Capture(network, contexts), Capture(folder.network(0).to(network.device), contexts)
    checkpoints = ((step, folder.network(step).to(network.device)) for step in steps)
    results, geometry = analyse(contexts, capture, untrained, plan.settings.seed, capture.divergences, checkpoints)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    training = {
        "recipe": plan.recipe.name,
        "steps": trainer.step,
        "stopped_short": (results["loss"]["share"] or 0) > ENOUGH,
    }
    return {"network": {"name": plan.kind, "parameters": parameters}, "training": training} | results, geometry
