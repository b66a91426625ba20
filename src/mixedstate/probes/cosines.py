"""The cosine analysis of App. F.2.5, over all pairs, in time linear in the number of contexts."""

import numpy as np


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


def cosine_r2(true: np.ndarray, predicted: np.ndarray) -> float:
    """The squared correlation between the cosines of all pairs of true rows and those of predicted rows.

    For unit rows U and V, the sum over all pairs of (U U^T)(V V^T) is |U^T V|^2. Pairs of a row with itself
    are taken back out.
    """
    u, v = _unit(true), _unit(predicted)
    own_u, own_v = np.einsum("rt,rt->r", u, u), np.einsum("rt,rt->r", v, v)
    pairs = len(u) * (len(u) - 1)
    mean_u = (np.square(u.sum(0)).sum() - own_u.sum()) / pairs
    mean_v = (np.square(v.sum(0)).sum() - own_v.sum()) / pairs
    variance_u = (np.square(u.T @ u).sum() - own_u @ own_u) / pairs - mean_u**2
    variance_v = (np.square(v.T @ v).sum() - own_v @ own_v) / pairs - mean_v**2
    covariance = (np.square(u.T @ v).sum() - own_u @ own_v) / pairs - mean_u * mean_v
    if min(variance_u, variance_v) < 1e-13:  # cosines that do not vary correlate with nothing
        return 0.0
    return float(min(covariance**2 / (variance_u * variance_v), 1))


def cosine_pairs(true: np.ndarray, predicted: np.ndarray, count: int, seed: int) -> np.ndarray:
    """[pair, true or predicted]: the cosines of some pairs of different rows, to draw."""
    random = np.random.default_rng(seed)
    first = random.integers(len(true), size=count)
    second = (first + random.integers(1, len(true), size=count)) % len(true)
    return np.stack([(_unit(x[first]) * _unit(x[second])).sum(1) for x in (true, predicted)], axis=1)
