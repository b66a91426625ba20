"""What a probe is asked for, and where named blocks of columns lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from mixedstate.process.kernels import vector_kernel


@vector_kernel
def _distances(table: np.ndarray, entries: np.ndarray, guesses: np.ndarray, start: int) -> np.ndarray:
    squares = np.empty(len(entries))
    for at in range(len(entries)):
        wanted, guess, total = table[entries[at]], guesses[at, start:], 0.0
        for column in range(len(wanted)):
            total += (wanted[column] - guess[column]) ** 2
        squares[at] = total
    return squares


@dataclass(frozen=True)
class Columns:
    """`table[index]` without the memory, or `table` itself."""

    table: np.ndarray
    index: np.ndarray | None = None  # [row]

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", np.require(self.table, float, ["C", "W"]))  # one type, so one compilation

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.table.take(self.entries(rows), 0)

    def entries(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.index is None else self.index[rows].astype(np.intp, copy=False)

    @property
    def width(self) -> int:
        return self.table.shape[1]

    @cached_property
    def extent(self) -> float:
        """The squared diagonal of the box that holds all rows."""
        return float(np.square(np.ptp(self.table, axis=0)).sum())

    def errors(self, rows: np.ndarray, guesses: np.ndarray, start: int) -> np.ndarray:
        """[row]: the squared distance from its guess, which is in `guesses` [row, column] from column `start` on."""
        return _distances(self.table, self.entries(rows), guesses, start)

    def _masses(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.entries(rows) % len(self.table), weights[rows], len(self.table))

    def squares(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[column]: the weighted sum of squares over these rows."""
        return np.einsum("e,ec,ec->c", self._masses(rows, weights), self.table, self.table)

    def deviations(self, weights: np.ndarray) -> np.ndarray:
        """[row]: the squared distance from the weighted mean."""
        rows = np.arange(len(weights))
        centred = self.table - self._masses(rows, weights) @ self.table / weights.sum()
        return np.einsum("ec,ec->e", centred, centred)[self.entries(rows)]


def spans(widths: Mapping[str, int], start: int = 0) -> dict[str, slice]:
    """The columns of each of some named blocks that lie side by side."""
    edges = list(accumulate(widths.values(), initial=start))
    return {name: slice(*edges[at : at + 2]) for at, name in enumerate(widths)}
