"""The main job: train a network on a process, probe it, and draw it, in a folder that survives interruption."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixedstate._base.atomic import write_atomically
from mixedstate._base.errors import InputError
from mixedstate.experiments.analyses.targets import ProbeFor, target_values
from mixedstate.experiments.folders import claimed, slug
from mixedstate.experiments.run.analysis import analyse, summary_of
from mixedstate.experiments.run.folder import LOG, RESUME, Run, reading
from mixedstate.experiments.run.plan import Plan, blank_network, own_network, plan_run
from mixedstate.experiments.run.progress import Monitor
from mixedstate.experiments.run.truth import representatives
from mixedstate.experiments.settings import parse_settings
from mixedstate.networks.adapters.opening import asked_for, device_for
from mixedstate.networks.base import Network
from mixedstate.networks.evaluation import Capture
from mixedstate.networks.storage import pack
from mixedstate.networks.training.loop import Trainer
from mixedstate.networks.training.schedules import ENOUGH
from mixedstate.process.contexts import Contexts
from mixedstate.process.io.spec import ProcessLike, resolve_process
from mixedstate.results.types import Results, Training

SAVE_SECONDS = 5.0  # the most work that an interruption loses, unless saving is itself slow
_HISTORY = 12  # checkpoints that are probed


def run(
    process: ProcessLike,
    network: Any = "transformer",
    seed: int = 0,
    out: str | Path | None = None,
    *,
    sites: Sequence[str] | None = None,
    start_token: int | None = None,
    probe_for: ProbeFor = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train a network on a process, probe it with all controls, and write a run folder.

    The same call resumes an interrupted run, and returns a finished one at once.

    Args:
        process: A process, a catalog name such as "bloch_walk:beta=3", or a file.
        network: "transformer", "lstm", "gru" or "rnn"; or your own causal torch module, of which a copy is trained.
        seed: Fixes the starting weights, the batches and the probe's folds.
        out: The folder. The default is a new one under runs/, or the one that holds this same run.
        sites: Those to probe. For your own module they are paths of submodules, and must be given. The default is
            all of a built-in network's but "block1.mid", ..., between attention and the feed-forward layer.
        start_token: For your own module, the id of a token to put before every sequence.
        probe_for: Further targets: {name: function}, each from tokens [batch, position] to [batch, position, k]; or
            "constrained". They are never trained on. See `results.targets`.
        progress: Whether to show a progress bar.
        settings: Any other field of `Settings`, such as `steps`, `context`, `width` or `recipe`.

    Returns:
        The run folder, with its `results` and its `network()`.

    Raises:
        InputError: A setting is wrong, training diverges, or `out` holds something else.

    Example:
        print(ms.run("mess3", width=8, layers=1, context=4, steps=20))
    """
    source, template, asked = resolve_process(process), None, asked_for(sites, start_token, None)
    if isinstance(network, str):
        if start_token is not None:
            raise InputError(f"start_token is for your own module, not the {network}. A transformer takes start=True.")
        settings["network"] = network
    else:
        template = own_network(network, asked, source, settings)
    plan = plan_run(source, parse_settings(settings | {"seed": seed}), template, asked.sites, probe_for)
    return execute(plan, out, progress)


def execute(plan: Plan, out: str | Path | None, progress: bool) -> Run:
    """Do whatever part of the run is not yet done."""
    settings = plan.settings
    name = f"{slug(plan.process.name)}-{settings.network}" + f"-seed{settings.seed}" * bool(settings.seed)
    device = device_for(plan.template, settings.device)
    monitor, contexts = Monitor(plan.process.name, settings, progress), plan.contexts()
    target_values(plan.targets, contexts, representatives(contexts))  # a faulty target is found before training
    with claimed(out, name, lambda path: Run(path).needs_work(plan)) as path:
        if Run(path).needs_work(plan):
            with monitor.watching(path):
                _complete(plan, Run(path, plan.template), contexts, device, monitor)
    return Run(path, plan.template)


def _complete(plan: Plan, folder: Run, contexts: Contexts, device: Any, monitor: Monitor) -> None:
    if not folder.finished:
        folder.begin(plan.process, plan.identity)
        network = blank_network(plan.process, plan.settings, plan.spec, plan.template).to(device)
        step = _train(Trainer(network, contexts, plan.recipe, plan.settings.seed), folder, monitor, contexts)
        network.zero_grad()  # the analysis can use the memory of training
        monitor.stage("probing")
        folder.finish(*_analyse(plan, folder, network, step, contexts))
    (folder.path / RESUME).unlink(missing_ok=True)
    monitor.stage("drawing", folder.results)
    folder.draw()


def _train(trainer: Trainer, folder: Run, monitor: Monitor, contexts: Contexts) -> int:
    """Returns the number of steps."""

    def keep_weights() -> None:
        folder.checkpoint(0).parent.mkdir(exist_ok=True)
        write_atomically(folder.checkpoint(trainer.step), pack(trainer.network.state_dict()))

    if (folder.path / RESUME).exists():
        with reading(folder.path / RESUME, "Delete it, and training starts again."):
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
            monitor.trained(record, trainer.schedule.end, contexts.learnable_loss)
        if trainer.done or trainer.recipe.keeps(trainer.step):
            keep_weights()
        if trainer.done or time.monotonic() > due:
            now = time.monotonic()
            write_atomically(folder.path / LOG, "".join(lines))
            write_atomically(folder.path / RESUME, trainer.save())
            due = time.monotonic() + max(SAVE_SECONDS, 30 * (time.monotonic() - now))
    return trainer.step


def _analyse(plan: Plan, folder: Run, network: Network, last: int, contexts: Contexts) -> tuple[Results, dict]:
    steps = folder.steps
    if len(steps) > _HISTORY:
        steps = [0, *(steps[at] for at in np.unique(np.geomspace(1, len(steps) - 1, _HISTORY - 1).round()).astype(int))]
    capture, untrained = (
        Capture(network, contexts, sites=plan.spec.sites),
        Capture(folder.network(0).to(network.device), contexts),
    )
    checkpoints = ((step, folder.network(step).to(network.device)) for step in steps)
    about = summary_of(plan.spec, network)
    results, geometry = analyse(
        about, contexts, capture, untrained, plan.settings.seed, capture.predictions, checkpoints, plan.targets
    )
    short = (results.loss.share or 0) > ENOUGH
    return results.replace(training=Training(recipe=plan.recipe.name, steps=last, stopped_short=short)), geometry
