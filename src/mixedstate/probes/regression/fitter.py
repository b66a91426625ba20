"""One pass over the rows: batches of activations in, a `Regression` out."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mixedstate._base.checks import check_finite
from mixedstate._base.errors import InputError
from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.factor import Factor
from mixedstate.probes.regression.folds import Keeper, Split, thin
from mixedstate.probes.regression.moments import Design, factor_of
from mixedstate.probes.regression.pseudoinverse import Regression, with_constant
from mixedstate.probes.regression.threads import side_by_side

MAX_COLUMNS = 8192
_DISTANCE_ROWS = 10_000  # mean distance cannot be read from a factor; past this many rows it is estimated
_PENDING_BYTES, _ROWS_AT_ONCE = 2**24, 8192
_TALL = 20  # rows a column
_CLEAR = 1e-3 / np.finfo(float).eps  # round-off is then under a thousandth of the squared error


class Fitter:
    """Takes activations a batch at a time, in any order, and holds only a factor for each fold."""

    def __init__(self, targets: Mapping[str, Columns], split: Split, seed: int) -> None:
        self._targets, self._split = targets, split
        self._sample = Keeper(*thin(split.weights, _DISTANCE_ROWS, seed))
        self._cells: list[Factor] = []
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, rows: np.ndarray, activations: np.ndarray) -> None:
        """`activations` [row, width] belong to these `rows` of the targets."""
        if not self._cells:
            empty = Factor.empty(activations.shape[1] + 1, sum(t.width for t in self._targets.values()))
            self._cells = [empty] * self._split.fold_count
        check_finite(activations, "activations", rows)
        self._sample.add(rows, activations)
        self._pending.append((rows, activations))
        if sum(batch.nbytes for _, batch in self._pending) >= _PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._pending:
            return
        rows, activations = (np.concatenate(part) for part in zip(*self._pending, strict=True))
        self._pending = []
        cells = self._split.folds[rows]

        def absorb(cell: int) -> None:
            members = np.flatnonzero(cells == cell)
            for block in np.array_split(members, -(-len(members) // 1024)):  # a block stays in cache
                at = rows[block]
                roots = np.sqrt(self._split.weights[at])[:, None]
                targets = np.hstack([target[at] for target in self._targets.values()])
                self._cells[cell] = self._cells[cell].absorb(with_constant(activations[block]) * roots, targets * roots)

        side_by_side(absorb, np.unique(cells), activations.shape[1])

    def finish(self) -> Regression:
        self._flush()
        return Regression(self._cells, self._targets, self._split, self._sample, slice(None))


def regress(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], targets: Mapping[str, Columns], split: Split, seed: int
) -> Regression:
    fitter = Fitter(targets, split, seed)
    for rows, activations in batches:
        fitter.add(rows, activations)
    return fitter.finish()


def fit_whole(
    activations: np.ndarray, targets: Mapping[str, Columns], split: Split, seed: int
) -> tuple[Regression, dict[str, tuple[np.ndarray, dict[str, Any]]]]:
    """The regression on activations that are all in memory, and each target's fit.

    Many float32 rows are summed, which is faster than QR, unless the sums' round-off could then show in a score.
    """
    rows = np.flatnonzero(split.weights)
    if activations.dtype == np.float32 and len(rows) >= _TALL * activations.shape[1]:
        regression = _summed(activations, rows, targets, split, seed)
        fits = {name: regression.fit(name) for name in targets}
        variances = sum(np.square(cell.r[1:, 1:]).sum(0) for cell in regression.cells)
        if all((variances @ np.square(slopes[1:])).sum() <= _CLEAR * s["rmse"] ** 2 for slopes, s in fits.values()):
            return regression, fits
    blocks = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
    regression = regress(((some, activations[some]) for some in blocks), targets, split, seed)
    return regression, {name: regression.fit(name) for name in targets}


def _summed(
    activations: np.ndarray, rows: np.ndarray, targets: Mapping[str, Columns], split: Split, seed: int
) -> Regression:
    design, wanted = Design(activations, int(split.weights.argmax())), list(targets.values())

    def factor(fold: int) -> Factor:
        members = rows[split.folds[rows] == fold]
        squares = np.concatenate([target.squares(members, split.weights) for target in wanted])
        return factor_of(design.moments(members, split.weights, wanted), design.origin, squares)

    sample = Keeper(*thin(split.weights, _DISTANCE_ROWS, seed))
    sample.activations = activations[sample.rows]
    cells = side_by_side(factor, range(split.fold_count), activations.shape[1])
    return Regression(cells, targets, split, sample, slice(None))


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"The activations are {width:,} wide, and a probe takes at most {MAX_COLUMNS:,}. Probe one site at "
            "a time, or project them first."
        )
