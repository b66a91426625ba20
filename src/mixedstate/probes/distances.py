"""Whether distances between the probe's outputs follow the beliefs, or only the next token (Shai et al. 2024)."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import pdist

from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.fit import affine
from mixedstate.probes.regression.folds import Split, thin
from mixedstate.probes.regression.ridge import PENALTIES, Ridge
from mixedstate.probes.targets import Truth

_PAIRED_ROWS, _DRAWN_PAIRS = 1500, 2000
_FITTED_ROWS, _ROWS_PER_COLUMN = 8192, 20


class Pairs:
    """All pairs of (sequence, position), where a context stands for `counts` of those; or the pairs of a sample."""

    def __init__(self, truth: Truth, counts: np.ndarray, seed: int) -> None:
        self._truth, self._seed, some = truth, seed, np.flatnonzero(counts)
        chosen, counts = thin(counts[some], _PAIRED_ROWS, seed)
        self.rows = some[chosen]
        self._weights = np.outer(counts, counts)[np.triu_indices(len(counts), 1)]
        # Pairs within one context are at distance 0 by every measure.
        self._total = self._weights.sum() + truth.counts[self.rows].clip(1) @ counts / 2 - counts.sum() / 2
        self.beliefs, self.next_token = pdist(truth.beliefs[self.rows]), pdist(truth.next_token[self.rows])

    def r2(self, a: np.ndarray, b: np.ndarray) -> float:
        """The squared correlation of two sets of distances, which is 0 if either does not vary."""
        total, wa, wb = max(self._total, 1e-300), self._weights * a, self._weights * b
        mean_a, mean_b = wa.sum() / total, wb.sum() / total
        variances = wa @ a / total - mean_a**2, wb @ b / total - mean_b**2
        covariance = wa @ b / total - mean_a * mean_b
        return float(min(covariance**2 / np.prod(variances), 1)) if min(variances) > 1e-20 else 0.0

    def of_probe(self, activations: np.ndarray, widths: Mapping[str, int]) -> np.ndarray:
        """The distances between the outputs of plain least squares, fitted to the rows that it reads."""
        truth, size = self._truth, len(activations)
        rows, counts = thin(truth.counts, max(_FITTED_ROWS, _ROWS_PER_COLUMN * activations.shape[1]), self._seed)
        shares = np.arange(size) % 4  # nothing is held out, but folds are summed side by side
        split = Split(np.bincount(rows, counts / counts.sum(), size), shares, np.ones(size, bool))
        problem = Ridge(activations, widths, {"": Columns(truth.beliefs)}, split).problem([""])
        return pdist(affine(activations[self.rows], problem.coefficients(PENALTIES[-1])))

    def drawn(self, probed: np.ndarray) -> np.ndarray:
        """[pair, (belief, next token, probe)] for a picture."""
        chosen = thin(self._weights, _DRAWN_PAIRS, self._seed)[0]
        return np.stack([self.beliefs[chosen], self.next_token[chosen], probed[chosen]], 1)
