"""The one training loop. Its whole state can be saved at any step, and it resumes exactly."""

import math
import time
from dataclasses import asdict, replace
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from mixedstate._base.errors import InputError
from mixedstate.networks.base import LONG_CONTEXT, Network
from mixedstate.networks.devices import computing, one_thread_each, upload, usable_threads
from mixedstate.networks.evaluation import Capture
from mixedstate.networks.storage import load_weights, pack, unpack
from mixedstate.networks.training.adam import Adam
from mixedstate.networks.training.batches import SampledBatches, TreeBatches
from mixedstate.networks.training.recipes import Recipe
from mixedstate.networks.training.schedules import Review
from mixedstate.networks.training.soap import Soap, tile_side
from mixedstate.process.contexts import Contexts, entropy

_DIVERGED = 100.0  # nats above the optimum
_LEAST_LOG = -1e300  # in place of -inf, for a token that a module rules out, since 0 * -inf is NaN
# In parameters x positions of a step: below the first it is not split, and each part takes at most about the second.
_WHOLE, _PART, _MOST_PARTS = 4e7, 4e8, 8
_STEPWISE = 12  # the most positions that count for a stepwise network


class Trainer:
    """Trains `network` in place. `contexts` give the length, and the validation loss.

    On the CPU a step of a built-in network is split into parts, by its size alone. Cores share the parts out, so their
    number changes only the time.
    """

    def __init__(self, network: Network, contexts: Contexts, recipe: Recipe, seed: int) -> None:
        self.network, self.recipe, self._contexts, self._seed = network, recipe, contexts, seed
        long = contexts.sequences is not None and contexts.depth >= LONG_CONTEXT
        self._short_first = long and recipe.growth > 1 and network.spec.kind == "architecture"
        self.schedule, self.step, self.seconds = recipe.schedule(self._short_first), 0, 0.0
        self._running: list[float] = []
        self._unread: list[Tensor] = []  # the latest losses, which wait on the device
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        exact, device = recipe.targets == "exact", network.device
        tree = exact and contexts.sequences is None
        self._batches = TreeBatches(contexts, device) if tree else SampledBatches(contexts.process, exact, device)
        # A stepwise network makes its calls for each position, so longer contexts leave no more to share out.
        positions = min(contexts.depth, _STEPWISE) if network.stepwise else contexts.depth
        work = sum(p.numel() for p in self._parameters) * recipe.batch * positions
        splits = network.thread_safe and device.type == "cpu"
        parts = 2 ** max(math.ceil(math.log2(work / _PART)), 1) if splits and work > _WHOLE else 1
        self._threads = 1 if splits or work < _PART / 2 else usable_threads()
        self._divide(min(parts, _MOST_PARTS, recipe.batch))

    def _divide(self, parts: int) -> None:
        """Each part has an optimiser, for about as many of the parameters as the others."""
        groups: list[list[Tensor]] = [[] for _ in range(parts)]
        for parameter in sorted(self._parameters, key=Tensor.numel, reverse=True) if parts > 1 else self._parameters:
            min(groups, key=lambda group: sum(map(Tensor.numel, group))).append(parameter)
        scales, side = self.network.rate_scales(), tile_side(self._parameters)
        soap = self.recipe.optimizer == "soap"
        self._optimizers = [(group, Soap(group, scales, side) if soap else Adam(group)) for group in groups if group]
        self._parts, self._map = parts, one_thread_each(parts).map if min(parts, usable_threads()) > 1 else map

    @property
    def done(self) -> bool:
        return self.step >= self.schedule.end

    def advance(self) -> dict[str, float] | None:
        """Take one step. At the end of a period, returns its line of the log."""
        started, rate = time.perf_counter(), self.schedule.rate(self.step)
        with computing(self._threads):
            self._descend(rate)
        self.step += 1
        record = None
        if self.step % self.recipe.period == 0 or self.done:
            self._read_losses()
            record = {"step": self.step, "rate": rate, "excess": float(np.mean(self._running))}
            self._running = []
            self._review(record)
        self.seconds += time.perf_counter() - started
        return record and record | {"seconds": round(self.seconds, 3)}

    def _draw(self) -> np.ndarray:
        size, length = self.recipe.batch_at(self.step), self._contexts.depth
        if self._short_first:
            size, length = self.recipe.short_first(self.step, self.schedule.end, length)
        return self._batches.draw(size, length, np.random.default_rng([self._seed, self.step]))

    def _gradients(self, size: int, drawn: np.ndarray) -> tuple[Tensor, dict[Tensor, Tensor]]:
        """One part's share of the excess loss, and of its gradient."""
        batch = self._batches.batch(drawn, size)
        logits = self.network.trace(batch.prefixes)[0]
        logits = logits.cpu() if logits.is_mps else logits
        # In float64, since a trained network's excess is below float32's round-off of the loss.
        logs = logits.detach().log_softmax(-1, torch.float64).clamp_min_(_LEAST_LOG)
        masses = upload(batch.next_token * batch.weights[:, None], logs.device)
        excess = -(logs.flatten() @ masses.flatten()) - batch.weights @ entropy(batch.next_token)
        targets = masses if batch.sampled is None else upload(batch.sampled, logs.device)
        pull = logs.exp_().mul_(targets.sum(1, keepdim=True)).sub_(targets)  # the cross-entropy's gradient
        found = torch.autograd.grad(logits, self._parameters, pull.to(logits.dtype), materialize_grads=True)
        return excess, dict(zip(self._parameters, found, strict=True))

    def _descend(self, rate: float) -> None:
        drawn = self._draw()
        parts = self._map(partial(self._gradients, len(drawn)), np.array_split(drawn, self._parts))
        losses, gradients = zip(*parts, strict=True)
        self._unread.append(sum(losses[1:], losses[0]))
        if losses[0].is_cpu:
            self._read_losses()

        @torch.no_grad()
        def update(group: list[Tensor], optimizer: Soap | Adam) -> None:
            totals = reduce(torch._foreach_add, ([part[p] for p in group] for part in gradients))  # type: ignore[arg-type]
            for parameter, total in zip(group, totals, strict=True):
                parameter.grad = total.contiguous()
            if decay := rate * self.recipe.weight_decay:  # apart from the gradient, and so from the optimiser's moments
                for parameter in group:
                    parameter.mul_(1 - decay * (parameter.dim() > 1))
            optimizer.step(rate)

        list(self._map(update, *zip(*self._optimizers, strict=True)))

    def _read_losses(self) -> None:
        losses, self._unread = torch.stack(self._unread).tolist() if self._unread else [], []
        for step, excess in enumerate(losses, self.step + 1 - len(losses)):
            if not excess < _DIVERGED:
                raise InputError(
                    f"Training diverged at step {step}: the loss is {excess:.3g} nats above the optimum. "
                    f"Use a rate below {self.recipe.rate:g}."
                )
        self._running += losses

    def _review(self, record: dict[str, float]) -> None:
        contexts = self._contexts

        def validate() -> float:
            with computing(None if self.network.thread_safe else self._threads):
                record["validation"] = Capture(self.network, contexts).excess(contexts.probabilities / contexts.depth)
            return record["validation"]

        optimal = float(contexts.optimal_loss.mean())
        self.schedule.review(Review(self.step, record["excess"], validate, optimal, contexts.learnable_loss))

    def save(self) -> bytes:
        """The weights, the optimiser and the schedule. A step's random draws follow from its number."""
        tensors = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for number, (_, optimizer) in enumerate(self._optimizers):
            tensors |= {f"optimizer{number or ''}.{name}": value for name, value in optimizer.state().items()}
        self._read_losses()
        progress = {"step": self.step, "seconds": self.seconds, "running": self._running, "threads": self._threads}
        return pack(tensors, progress | {"parts": self._parts, "schedule": asdict(self.schedule)})

    def restore(self, content: bytes) -> None:
        tensors, progress = unpack(content)

        def of(owner: str) -> dict[str, Tensor]:
            return {key.removeprefix(owner): value for key, value in tensors.items() if key.startswith(owner)}

        load_weights(self.network, of("network."))
        self._divide(progress.get("parts", 1))
        for number, (_, optimizer) in enumerate(self._optimizers):
            optimizer.restore(of(f"optimizer{number or ''}."))
        self.schedule = replace(self.schedule, **progress["schedule"])
        self.step, self.seconds = progress["step"], progress["seconds"]
        self._running, self._threads = progress["running"], progress["threads"]
