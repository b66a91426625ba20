"""From a probe's errors on each context to its scores, alone and paired with a control's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mixedstate.probes.intervals import ratio_and_interval
from mixedstate.probes.regression.columns import Columns, spans
from mixedstate.probes.regression.folds import Split
from mixedstate.probes.regression.pseudoinverse import explained
from mixedstate.probes.regression.ridge import Reading
from mixedstate.probes.targets import Truth

NOTHING = 1e-9  # less loss to learn, or a smaller share of unexplained variance, counts as none
_EXTREME, _RARE = 5, 0.99
_CENTRE_ROWS = 512


def without_extremes(split: Split, activations: np.ndarray, widths: Mapping[str, int], truth: Truth) -> Split:
    """No weight for a context with an activation five times as far from the median as 99% of contexts have.

    If such contexts hold a quarter of the beliefs' variance, their activations are extreme for a reason, and stay.
    """
    centre = np.median(activations[:: len(activations) // _CENTRE_ROWS + 1], axis=0)
    starts = [at.start for at in spans(widths).values()]
    blocks = np.array_split(activations, len(activations) // _CENTRE_ROWS + 1)
    distances = np.concatenate([np.maximum.reduceat(np.abs(block - centre), starts, axis=1) for block in blocks])
    usual = np.quantile(distances, _RARE, axis=0, method="lower")
    extreme = ((distances / _EXTREME > usual) & (usual > 0)).any(1)
    shares = split.weights * Columns(truth.beliefs).deviations(split.weights)
    keeps = 4 * shares[extreme].sum() >= shares.sum() or not split.weights[split.long & ~extreme].any()
    return split if keeps else replace(split, weights=split.weights * ~extreme)


class Scorer:
    """Scores on the long contexts. Their groups are the units of every interval."""

    def __init__(self, truth: Truth, targets: Mapping[str, Columns]) -> None:
        self._long, self._targets = truth.long, targets
        self._groups = np.unique(truth.groups[truth.long], return_inverse=True)[1]
        self._constants: dict[tuple[str, bytes], list[np.ndarray]] = {}

    def _sums(self, weights: np.ndarray, name: str, *errors: np.ndarray) -> list[np.ndarray]:
        """[group] each: the weight, the error of the best constant, and then these errors."""
        scored = weights[self._long]
        if (key := (name, scored.tobytes())) not in self._constants:
            deviations = self._targets[name].deviations(weights * self._long)[self._long]
            self._constants[key] = [np.bincount(self._groups, part) for part in (scored, scored * deviations)]
        return [*self._constants[key], *(np.bincount(self._groups, scored * part[self._long]) for part in errors)]

    def __call__(self, reading: Reading, name: str, probe: Reading | None = None) -> dict[str, Any]:
        """The fields of `Scores` for one target. If this is a control's reading, give the `probe`'s too."""
        weights, spreads, errors = self._sums(reading.weights, name, reading.errors[name])
        squared, interval = ratio_and_interval(errors, weights)
        r2 = explained(errors.sum(), spreads.sum())
        shares = ratio_and_interval(errors, spreads)[1] if spreads.sum() > 1e-24 else None
        scores = {
            "heldout_rmse": squared**0.5,
            "heldout_r2": r2,
            "long_r2": r2,
            "heldout_rmse_interval": interval and [end**0.5 for end in interval],
            "heldout_r2_interval": shares and [1 - end for end in shares[::-1]],
        }
        if probe is None:
            return scores
        both = np.minimum(reading.weights, probe.weights)
        weights, spreads, mine, theirs = self._sums(both, name, probe.errors[name], reading.errors[name])
        floor = NOTHING * spreads + 1e-24 * weights  # so that two perfect readings are equal
        ratio, interval = ratio_and_interval(mine + floor, theirs + floor)
        return scores | {"ratio": ratio, "ratio_interval": interval}
