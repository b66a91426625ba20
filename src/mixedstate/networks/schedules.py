"""Learning-rate schedules. Their fields are plain numbers, so that a checkpoint can hold them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

ENOUGH = 1e-3  # the share of the learnable loss past which the fast recipe says that it stopped short
_WARM_UP = 20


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
    """Warm up, hold until step `fall`, and fall to zero at the end."""

    start: int = 0
    fall: int = 0

    def rate(self, step: int) -> float:
        return self.peak * min(
            1, (step - self.start + 1) / _WARM_UP, (self.end - step) / (self.end - self.fall)
        )


@dataclass
class Adaptive(Linear):
    end: int = 1500
