"""The cross-validated truncated pseudoinverse of App. F.2, for many targets from one pass over the rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np

from mixedstate.probes.regression.columns import Columns, spans
from mixedstate.probes.regression.factor import Factor
from mixedstate.probes.regression.folds import Keeper, Split
from mixedstate.probes.regression.threads import side_by_side

CUTOFFS = np.sort(np.r_[1e-15, 1e-10, 1e-5, np.logspace(-8, -3, 50)])[::-1]  # a tie goes to the largest


def explained(error: float, spread: float) -> float:
    """R^2. A target that does not vary has nothing to explain, and scores 0."""
    return float(1 - error / spread) if spread > 1e-24 else 0.0


def with_constant(activations: np.ndarray) -> np.ndarray:
    rows = np.ones((len(activations), activations.shape[1] + 1))
    rows[:, 1:] = activations
    return rows


class _Solution:
    """Eq. 43-45 for every cutoff at once: with R = U S V^T, the fit at rank k is V[:, :k] (U^T Z / S)[:k]."""

    def __init__(self, factor: Factor) -> None:
        u, values, vt = np.linalg.svd(factor.r)
        self.ranks = (values > CUTOFFS[:, None] * values[0]).sum(1)
        top = self.ranks[-1]
        self._basis, self._terms = vt[:top].T, u[:, :top].T @ factor.z / values[:top, None]

    def coefficients(self, cutoff: int, targets: slice) -> np.ndarray:
        rank = self.ranks[cutoff]
        return self._basis[:, :rank] @ self._terms[:rank, targets]

    def misses(self, rows: np.ndarray, values: np.ndarray, targets: slice, axis: str) -> np.ndarray:
        """[cutoff, row or target]: the squared misses of `values`, summed over the other axis."""
        turned, miss, done = rows @ self._basis, np.array(values), 0
        sums: list[np.ndarray] = []
        for rank in self.ranks:
            if rank > done or not sums:
                miss -= turned[:, done:rank] @ self._terms[done:rank, targets]
                total, done = np.einsum(f"rt,rt->{axis}", miss, miss), rank
            sums.append(total)
        return np.array(sums)

    def errors(self, factor: Factor) -> np.ndarray:
        """[cutoff, target]: the squared error on the rows of another factor."""
        return self.misses(factor.r, factor.z, slice(None), "t") + factor.rest


def solve(factor: Factor, cutoff: float) -> np.ndarray:
    """The coefficients [1 + column, target] at one of the CUTOFFS."""
    return _Solution(factor).coefficients(int(np.abs(CUTOFFS - cutoff).argmin()), slice(None))


@dataclass(frozen=True)
class Regression:
    """Named targets regressed on the same columns, over the same folds."""

    cells: list[Factor]  # [fold]
    targets: Mapping[str, Columns]
    split: Split
    sample: Keeper
    columns: slice

    def restrict(self, columns: slice) -> Regression:
        """The regression on fewer columns of the activations."""
        kept, targets = np.r_[0, np.arange(1, self._width)[columns]], np.arange(len(self.cells[0].rest))
        cells = side_by_side(lambda cell: cell.select(kept, targets), self.cells, self._width)
        return replace(self, cells=cells, columns=columns)

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each target lies among the factors' columns."""
        return spans({name: target.width for name, target in self.targets.items()})

    @property
    def _width(self) -> int:
        return len(self.cells[0].r)

    @cached_property
    def _solutions(self) -> tuple[Factor, list[_Solution]]:
        """The factor of all rows; and the solutions without each fold, then with them all."""
        before, after = side_by_side(lambda run: [*accumulate(run)], [self.cells, self.cells[:0:-1]], self._width)
        after.reverse()  # before[i] holds cells[: i + 1], and after[i] holds cells[i + 1 :]
        parts = [after[:1], *map(list, zip(before, after[1:], strict=False)), before[-2:-1], before[-1:]]
        return before[-1], side_by_side(lambda part: _Solution(reduce(add, part)), parts, self._width)

    def _by_fold[Result](self, work: Callable[[int, _Solution], Result]) -> list[Result]:
        return side_by_side(lambda pair: work(*pair), enumerate(self._solutions[1][:-1]), self._width)

    def heldout(self, name: str) -> dict[str, float]:
        """Scores on held-out folds. A fold's cutoff is the one with the least squared error on the others."""
        at = self.places[name]
        errors = np.array(self._by_fold(lambda fold, solution: solution.errors(self.cells[fold])[:, at].sum(1)))
        error = sum(own[np.delete(errors, fold, 0).sum(0).argmin()] for fold, own in enumerate(errors))
        spread = self._solutions[0].spread[at].sum()
        return {"heldout_rmse": float(np.sqrt(error)), "heldout_r2": explained(error, spread)}

    def fit(self, name: str) -> tuple[np.ndarray, dict[str, Any]]:
        """The paper's fit to all rows, at the cutoff of least held-out mean distance, and its scores."""
        at, sample = self.places[name], self.sample

        def distance(fold: int, solution: _Solution) -> np.ndarray:
            held = self.split.folds[sample.rows] == fold
            rows = with_constant(sample.activations[held, self.columns])
            return np.sqrt(solution.misses(rows, self.targets[name][sample.rows[held]], at, "r")) @ sample.weights[held]

        distances, (whole, solutions) = np.sum(self._by_fold(distance), 0), self._solutions
        best = int(distances.argmin())
        coefficients = solutions[-1].coefficients(best, at)
        error = Factor(whole.r, whole.z[:, at], whole.rest[at]).squared_error(coefficients).sum()
        return coefficients, {
            "rmse": float(np.sqrt(error)),
            "r2": explained(error, whole.spread[at].sum()),
            "cutoff": float(CUTOFFS[best]),
            "heldout_distance": float(distances[best]),
        }
