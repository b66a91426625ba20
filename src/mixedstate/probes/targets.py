"""What is known about each context, and the table of what a probe is asked to read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from mixedstate.probes.regression.columns import Columns
from mixedstate.process.ghmm import GHMM
from mixedstate.process.links import own_tokens
from mixedstate.process.operators import Operators

Batch = tuple[np.ndarray, np.ndarray]  # rows, and their activations [row, column]

_LOG_FLOOR = 1e-6


class Activations(Protocol):
    """Activations that can be read again, a batch at a time."""

    @property
    def widths(self) -> Mapping[str, int]:
        """The width of each site, in depth order."""

    def read(self, sites: Sequence[str]) -> Iterator[Batch]:
        """Yield batches, with the sites side by side, until each row has come once."""


@dataclass(frozen=True)
class Truth:
    """One row for each distinct context that is probed."""

    process: GHMM
    rows: np.ndarray  # [row], sorted: its number in the batches of activations
    weights: np.ndarray  # [row], summing to 1
    counts: np.ndarray  # [row]: of the sequences that begin with it, where a tree has each longest word once
    lengths: np.ndarray  # [row]
    long: np.ndarray  # [row]: whether it is in the longest quarter of the lengths, and so is scored
    groups: np.ndarray  # [row]: long rows with the same prefix at the first long position are one group
    beliefs: np.ndarray  # [row, state]
    next_token: np.ndarray  # [row, symbol]
    recent: np.ndarray  # [row, back]: the last tokens, latest first, and -1 before the start
    markov: Mapping[int, Columns] = field(default_factory=dict)  # by order
    components: Mapping[str, np.ndarray] = field(default_factory=dict)
    targets: Mapping[str, np.ndarray] = field(default_factory=dict)  # further functions of the tokens

    @property
    def drawn(self) -> dict[str, np.ndarray]:
        """The targets whose held-out predictions are kept."""
        components = {f"component {name}": values for name, values in self.components.items()}
        return {"beliefs": self.beliefs, **self.targets, **components}

    def recent_by_factor(
        self, count: int, rows: np.ndarray | slice = slice(None)
    ) -> list[tuple[Operators, np.ndarray]]:
        """The process, or its factors if their beliefs lie side by side, each with its own last tokens."""
        recent, links = self.recent[rows, :count], self.process.links
        if not self.process.side_by_side:
            return [(self.process, recent)]
        return [(link.model, own) for link, own in zip(links, own_tokens(links, recent), strict=True)]

    @cached_property
    def log_next_token(self) -> np.ndarray:
        return np.log(np.maximum(self.next_token, _LOG_FLOOR))

    @cached_property
    def hidden(self) -> np.ndarray:
        """[row, direction]: the beliefs less their best affine fit to P(next token), in principal axes."""
        roots = np.sqrt(self.weights)[:, None]
        beliefs, chances = centred(self.beliefs, self.weights), centred(self.next_token, self.weights)
        u, values, vt = np.linalg.svd(chances * roots, full_matrices=False)
        shown = values > 1e-12
        rest = beliefs - chances @ (vt[shown].T / values[shown] @ (u[:, shown].T @ (beliefs * roots)))
        variances, axes = np.linalg.eigh((rest * roots).T @ (rest * roots))
        kept = variances > max(1e-10 * np.square(beliefs * roots).sum(), 1e-24)
        return rest @ axes[:, kept][:, ::-1]


class Target(NamedTuple):
    label: str
    values: Callable[[Truth], np.ndarray]  # [row, column]. A target with no columns is left out.


# Each is probed at every site and against every control. To add one, write its function and give it a line here.
TARGETS = {
    "beliefs": Target("Beliefs", lambda truth: truth.beliefs),
    "hidden": Target("Their part beyond the next token", lambda truth: truth.hidden),
    "next_token": Target("Next-token probabilities", lambda truth: truth.next_token),
    "log_next_token": Target("Their logarithms", lambda truth: truth.log_next_token),
}


def target_label(name: str) -> str:
    return TARGETS[name].label if name in TARGETS else name


def centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - weights @ values / weights.sum()


def spread(values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted squared error of the best constant."""
    return float(weights @ np.square(centred(values, weights)).sum(1))
