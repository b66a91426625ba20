"""Sums of w [1, x]^T [1, x, y] over rows, in float64, with x measured from an origin."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.factor import Factor
from mixedstate.process.kernels import kernel

_BLOCK = 1024
_RESOLVED = 2e-15  # of a column's sum of squares; float32 rounds away as much


@kernel
def _gather(
    features: np.ndarray, rows: np.ndarray, start: int, origin: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for at in range(len(rows)):
        factor, source, place = factors[at], features[rows[at], start:], out[at, 1:]
        out[at, 0] = factor
        for column in range(len(origin)):
            place[column] = (source[column] - origin[column]) * factor


@kernel
def _scatter(inputs: np.ndarray, entries: np.ndarray, sums: np.ndarray) -> None:
    for at in range(len(inputs)):
        root, entry = inputs[at, 0], entries[at]
        for column in range(inputs.shape[1]):
            sums[entry, column] += root * inputs[at, column]


class Design:
    """The rows [1, x] of a regression. The origin is a real row, so that a constant column is exactly 0."""

    def __init__(self, features: np.ndarray, origin_row: int) -> None:
        self._features = np.ascontiguousarray(features, np.result_type(features, np.float32))
        self.origin = features[origin_row].astype(float)

    def blocks(
        self, rows: np.ndarray, columns: slice = slice(None), weights: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the rows, and their [1, x] times the roots of any `weights`. The next block overwrites them."""
        origin = self.origin[columns]
        size = max(_BLOCK, 2 * len(origin))
        buffer = np.empty((min(len(rows), size), 1 + len(origin)))
        for start in range(0, len(rows), size):
            inputs = buffer[: len(block := rows[start : start + size])]
            roots = np.ones(len(block)) if weights is None else np.sqrt(weights[block])
            _gather(self._features, block, columns.start or 0, origin, roots, inputs)
            yield block, inputs

    def moments(self, rows: np.ndarray, weights: np.ndarray, targets: Sequence[Columns]) -> np.ndarray:
        """[1 + column, 1 + column and then the targets]. Rows that share an entry of a short table are added first."""
        size, rows = len(self.origin) + 1, rows[weights[rows] > 0]
        edges = np.cumsum([size, *(target.width for target in targets)])
        moments = np.zeros((size, edges[-1]))
        short = {at: np.zeros((len(t.table), size)) for at, t in enumerate(targets) if 4 * len(t.table) < len(rows)}
        others = [at for at in range(len(targets)) if at not in short]
        places = np.concatenate([np.arange(0), *(np.arange(*edges[at : at + 2]) for at in others)])
        for block, inputs in self.blocks(rows, weights=weights):
            moments[:, :size] += inputs.T @ inputs
            if others:
                moments[:, places] += inputs.T @ (np.hstack([targets[at][block] for at in others]) * inputs[:, :1])
            for at, sums in short.items():
                _scatter(inputs, targets[at].entries(block), sums)
        for at, sums in short.items():
            moments[:, edges[at] : edges[at + 1]] = sums.T @ targets[at].table
        return moments


def factor_of(moments: np.ndarray, origin: np.ndarray, squares: np.ndarray) -> Factor:
    """The factor of the rows with these moments, and these weighted sums of each target column's squares.

    Sums take a third of the time of a QR decomposition. They lose only directions as weak as float32's round-off.
    """
    size = len(moments)
    norms = np.sqrt(moments.diagonal())
    scales = 1 / np.where(norms > 0, norms, 1)
    root, order, rank, _ = lapack.dpstrf(moments[:, :size] * scales * scales[:, None], _RESOLVED)
    root, order, rows = np.triu(root[:rank]), order - 1, np.empty((rank, size))
    z = solve_triangular(root[:, :rank], (moments[:, size:] * scales[:, None])[order[:rank]], "T")
    rows[:, order] = root * norms[order]
    rows[:, 1:] += rows[:, :1] * origin
    empty = Factor.empty(size, len(squares))
    return Factor(empty.r, empty.z, (squares - np.square(z).sum(0)).clip(0)).absorb(rows, z)
