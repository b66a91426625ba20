"""Learning-rate schedules. Their fields are plain numbers, so that a checkpoint can hold them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

ENOUGH = 1e-3  # the share of the learnable loss past which the fast recipe says that it stopped short
CAP = 12_000  # steps, for the fast recipe

_WARM_UP = 15
_AIM_NATS, _AIM_SHARE, _FLOOR = 2e-6, 1e-4, 1e-8  # float32 logits can do little better than the floor
_GAIN = 100  # by how much the loss at the peak rate exceeds what the fall then brings
_FALL, _SHORTEST_FALL = 1.8, 300  # the fall's length: a multiple of the hold's, and at least this many steps
_PATIENCE, _PLATEAU_PATIENCE = 450, 2000  # the longest hold: once 95% is learned, and before
_CHEAP = 1500  # steps within which a round that just misses the aim is followed by another


@dataclass(frozen=True)
class Review:
    """What a schedule may look at: the next-token loss, and nothing else."""

    step: int
    running: float  # the excess loss on the latest batches
    validate: Callable[[], float]  # the exact excess loss, which costs a pass over the contexts
    optimal: float
    learnable: float


@dataclass
class Schedule:
    peak: float
    end: int  # the last step, as now planned

    def rate(self, step: int) -> float:
        return self.peak

    def review(self, loss: Review) -> None:
        """Called after each period, and at the planned end, which it may move."""


@dataclass
class Plateau(Schedule):
    """Table 2: halve the rate when 1,000 epochs bring no relative gain of 1e-6, then wait for 200."""

    active: bool = True
    best: float = math.inf
    stalled: int = 0
    cooling: int = 0

    def review(self, loss: Review) -> None:
        validation = loss.optimal + loss.validate()
        self.stalled += 1
        if validation < self.best * (1 - 1e-6):
            self.best, self.stalled = validation, 0
        if self.cooling:
            self.cooling, self.stalled = self.cooling - 1, 0
        if self.active and self.stalled > 1000:
            self.cooling, self.stalled = 200, 0
            if self.peak / 2 > 1e-8:
                self.peak /= 2


@dataclass
class Linear(Schedule):
    """Warm up from step `start`, hold until step `fall`, and fall to zero at the end."""

    fall: int = 0
    start: int = 0

    def rate(self, step: int) -> float:
        return self.peak * min(1, (step - self.start + 1) / _WARM_UP, (self.end - step) / (self.end - self.fall))


@dataclass
class Adaptive(Linear):
    """Hold the peak rate until a fall should reach the aim; then fall; then go round again if much is left."""

    end: int = _SHORTEST_FALL
    holding: bool = True
    delay: int = 0  # steps by which the hold may be longer

    def rate(self, step: int) -> float:
        return self.peak * min(1, (step + 1) / _WARM_UP) if self.holding else super().rate(step)

    def review(self, loss: Review) -> None:
        step, aim = loss.step, max(min(_AIM_NATS, _AIM_SHARE * loss.learnable), _FLOOR)
        if self.holding:
            patience = _PATIENCE + self.delay if loss.running < 0.05 * loss.learnable else _PLATEAU_PATIENCE
            self.holding = loss.running > _GAIN * aim and step < patience
            self.fall, self.end = step, step + max(int(_FALL * step), _SHORTEST_FALL)
        elif step == self.end:
            excess = loss.validate()
            if excess > max(ENOUGH * loss.learnable, _FLOOR) and step <= CAP - _SHORTEST_FALL:
                self._again(step, min(step, CAP - step), 0.7)
            elif excess > 2 * aim and step < _CHEAP:
                self._again(step, _SHORTEST_FALL, 0.3)

    def _again(self, step: int, length: int, scale: float) -> None:
        self.peak *= scale
        self.start, self.fall, self.end = step, step + length // 4, step + length
