"""The two ways to train. Both minimise next-token cross-entropy, and nothing else."""

from dataclasses import dataclass, replace
from typing import Any

from mixedstate._base.errors import InputError
from mixedstate.networks.training.schedules import Adaptive, Linear, Plateau, Schedule
from mixedstate.process.constructors import catalog
from mixedstate.process.ghmm import GHMM

PAPER_EPOCHS = 20_000
_FIRST_LENGTH, _LENGTHENING = 8, 400  # tokens, and the steps in which they grow to a long context
_DELAY = 250  # the steps that this, and the smaller batches, put the loss behind


@dataclass(frozen=True)
class Recipe:
    name: str
    targets: str  # "exact": the true distribution of the next token; "sampled": a token drawn from it
    optimizer: str
    rate: float
    batch: int
    steps: int | None  # None leaves it to the schedule
    period: int  # the steps in one line of the log; an epoch, for the paper
    plateau: bool = False
    growth: int = 1  # how many times larger the batch becomes
    weight_decay: float = 0.0  # each step multiplies the matrices by 1 - rate x this

    def batch_at(self, step: int) -> int:
        """Noise matters more as the loss falls, so the fast recipe's batches grow, from step 100."""
        return int(self.batch * min(max(step / 100, 1), self.growth))

    def short_first(self, step: int, end: int, context_length: int) -> tuple[int, int]:
        """The batch and the length for a long context: as many tokens in ever longer sequences, and then more."""
        progress = min(step / min(_LENGTHENING, end / 2), 1)
        length = round(_FIRST_LENGTH * (context_length / _FIRST_LENGTH) ** progress)
        return self.batch_at(step // 5) * context_length // length, length

    def schedule(self, short_first: bool = False) -> Schedule:
        if self.name == "paper":
            return Plateau(self.rate, self.steps or PAPER_EPOCHS * self.period, self.plateau)
        if self.steps:
            return Linear(self.rate, self.steps, self.steps // 4)
        return Adaptive(self.rate, delay=_DELAY * short_first)

    def keeps(self, step: int) -> bool:
        """Whether the weights at this step are stored, as those of the first and the last always are."""
        if self.name == "paper":
            return step % (100 * self.period) == 0
        return step >= 16 and step.bit_count() == 1


def _is(process: GHMM, other: GHMM) -> bool:
    alike = (len(process.symbols), process.dimension) == other.transitions.shape[:2]
    return alike and abs(process.transitions - other.transitions).max() < 1e-9


def choose_recipe(name: str, process: GHMM, network: str, context_length: int, width: int, **overrides: Any) -> Recipe:
    """The named recipe, with those of its fields among `overrides` that are not None."""
    given = {key: value for key, value in overrides.items() if value is not None}
    if name == "paper":
        recipe = Recipe(name, "sampled", "adam", 1e-4, 128, None, 200, plateau=True)  # Tables 1 and 2
        frdn, moon = _is(process, catalog.frdn()), _is(process, catalog.moon())
        if network == "transformer" and (frdn or moon):  # Table 3
            recipe = replace(recipe, batch=16, period=20, plateau=moon)
    else:
        rate = 2e-3 if given.get("optimizer") == "adam" else 5.7e-3 * min(1, 64 / width) ** 0.5
        recipe = Recipe(
            name,
            "exact",
            "soap",
            rate,
            min(32, max(8, 512 // context_length)),
            None,
            25,
            growth=1 if "batch" in given else 3,
        )
    recipe = replace(recipe, **given)
    if recipe.rate * recipe.weight_decay >= 1:
        raise InputError(
            f"A weight_decay of {recipe.weight_decay:g} at a rate of {recipe.rate:g} would erase the weights in one "
            f"step. Use one well below {1 / recipe.rate:.3g}."
        )
    return recipe
