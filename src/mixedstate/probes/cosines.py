"""The cosine analysis of App. F.2.5, over all pairs, in time linear in the number of contexts."""

from collections.abc import Callable, Iterable

import numpy as np

type Pair = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # rows -> their true and predicted values


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.einsum("rt,rt->r", vectors, vectors)), 1e-300)[:, None]


def cosine_sums(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """All that `cosine_r2` needs of some rows: the products of [1, |u|^2, |v|^2, u, v], for unit rows u and v."""
    u, v = _unit(true), _unit(predicted)
    rows = np.column_stack([np.ones(len(u)), np.einsum("rt,rt->r", u, u), np.einsum("rt,rt->r", v, v), u, v])
    return rows.T @ rows


def cosine_r2(blocks: Iterable[np.ndarray]) -> float:
    """The squared correlation between the cosines of all pairs of true rows and those of predicted rows.

    For unit rows U and V, the sum over all pairs of (U U^T)(V V^T) is |U^T V|^2. Pairs of a row with itself
    are taken back out.
    """
    sums = np.sum(list(blocks), 0)
    places = [slice(1), slice(3, (len(sums) + 3) // 2), slice((len(sums) + 3) // 2, None)]

    def mean(a: int, b: int) -> float:
        return (np.square(sums[places[a], places[b]]).sum() - sums[a, b]) / (sums[0, 0] * (sums[0, 0] - 1))

    mean_u, mean_v = mean(0, 1), mean(0, 2)
    variance_u, variance_v, covariance = mean(1, 1) - mean_u**2, mean(2, 2) - mean_v**2, mean(1, 2) - mean_u * mean_v
    if min(variance_u, variance_v) < 1e-13:  # cosines that do not vary correlate with nothing
        return 0.0
    return float(min(covariance**2 / (variance_u * variance_v), 1))


def cosine_pairs(pair: Pair, rows: int, count: int, seed: int) -> np.ndarray:
    """[pair, true or predicted]: the cosines of `count` pairs of different rows, to draw."""
    random = np.random.default_rng(seed)
    first = random.integers(rows, size=count)
    second = (first + random.integers(1, rows, size=count)) % rows
    return np.stack([(_unit(a) * _unit(b)).sum(1) for a, b in zip(pair(first), pair(second), strict=True)], axis=1)
