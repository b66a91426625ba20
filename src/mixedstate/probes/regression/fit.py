"""One probe: the affine map from activations to targets, and how well it does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import numpy.typing as npt

from mixedstate._base.checks import as_numbers, check_finite
from mixedstate._base.errors import InputError
from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.fitter import check_width, regress
from mixedstate.probes.regression.folds import split_rows
from mixedstate.probes.regression.threads import blas_threads_for

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Probe:
    """The map targets = [1, activations] @ coefficients, fitted to all rows as in App. F.

    With weights p that sum to 1: `rmse` is sqrt(sum p |target - prediction|^2) (Eq. 46-47), and `r2` is 1
    less that squared error over the error of the best constant. The `heldout_` scores take each row's
    prediction from a fit, and a cutoff, chosen without that row's error. `cutoff` is the r of Eq. 45 with
    the least `heldout_distance`, sum p |target - prediction| over the ten folds.
    """

    coefficients: np.ndarray = field(repr=False)
    rmse: float
    r2: float
    heldout_rmse: float
    heldout_r2: float
    heldout_distance: float
    cutoff: float

    def predict(self, activations: npt.ArrayLike) -> np.ndarray:
        """[..., width] -> [..., target]"""
        values = as_numbers(activations, "activations")
        if values.shape[-1:] != (len(self.coefficients) - 1,):
            raise InputError(
                f"The probe was fitted to activations of width {len(self.coefficients) - 1}, and these have "
                f"shape {list(values.shape)}. Pass the same sites, in the same order."
            )
        flat = affine(values.reshape(-1, values.shape[-1]), self.coefficients)
        return flat.reshape(*values.shape[:-1], *self.coefficients.shape[1:])


def affine(activations: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """[1, activations] @ coefficients in float64, without a float64 copy of all the activations."""
    blocks = np.array_split(activations, len(activations) // _ROWS_AT_ONCE + 1)
    return np.concatenate([block.astype(float) @ coefficients[1:] for block in blocks]) + coefficients[0]


def fit_probe(
    activations: npt.ArrayLike | Iterable[npt.ArrayLike],
    targets: npt.ArrayLike,
    weights: npt.ArrayLike | None = None,
    seed: int = 0,
    *,
    groups: npt.ArrayLike | None = None,
) -> Probe:
    """Fit the probe of App. F: weighted least squares, ten folds, 53 cutoffs.

    Args:
        activations: [row, width], or an iterator of such batches in row order, which are not kept.
        targets: [row, target], or [row].
        weights: [row], such as each context's probability. They need not sum to 1.
        seed: Draws the folds.
        groups: [row]. Rows with the same label, such as the positions of one sequence, share a fold.

    Returns:
        The map and its scores.

    Raises:
        InputError: The shapes disagree, a value is not finite, or there are too few rows or too many columns.

    Example:
        beliefs = ms.catalog.mess3().contexts(4).beliefs
        ms.fit_probe(beliefs**2, beliefs).heldout_r2
    """
    wanted = as_numbers(targets, "targets").astype(float, copy=False)
    if wanted.ndim not in (1, 2) or not wanted.size:
        raise InputError(f"Targets must have shape [row, target], not {list(wanted.shape)}. Reshape them.")
    check_finite(wanted, "targets")
    mass = np.ones(len(wanted)) if weights is None else as_numbers(weights, "weights").astype(float)
    labels = None if groups is None else np.asarray(groups)
    for name, values in (("weights", mass), ("groups", labels)):
        if values is not None and values.shape != wanted.shape[:1]:
            raise InputError(
                f"The {name} have shape {list(values.shape)}, and there are {len(wanted)} targets. "
                "Give one for each row."
            )
    check_finite(mass, "weights")
    if mass.min() < 0:
        raise InputError(f"Row {mass.argmin()} has weight {mass.min()}. Weights cannot be negative.")
    batches = _numbered(activations, len(wanted))
    split, first = split_rows(mass, seed, labels), next(batches)
    with blas_threads_for(first[1].shape[1]):
        regression = regress(chain([first], batches), {"": Columns(wanted.reshape(len(wanted), -1))}, split, seed)
        coefficients, scores = regression.fit("")
        return Probe(coefficients.reshape(-1, *wanted.shape[1:]), **scores, **regression.heldout(""))


def _numbered(activations: Any, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the activations with their row numbers, checked against the number of targets."""
    done, widths = 0, set()
    streamed = isinstance(activations, Iterator)
    for batch in activations if streamed else [activations]:
        values = as_numbers(batch, "activations")
        widths.add(values.shape[1:])
        if values.ndim != 2 or len(widths) > 1:
            raise InputError(
                f"Activations must have shape [row, width], with one width, not {list(values.shape)}. "
                "Flatten batches and positions into rows with reshape(-1, width)."
            )
        check_width(values.shape[1])
        done += len(values)
        if done > count or (done < count and not streamed):
            break
        for start in range(0, len(values), _ROWS_AT_ONCE):
            block = values[start : start + _ROWS_AT_ONCE]
            # A copy, since an iterator may fill the same buffer again.
            yield (done - len(values) + start + np.arange(len(block)), block.astype(np.result_type(block, np.float32)))
    if done != count:
        raise InputError(f"There are {done:,} rows of activations and {count:,} of targets. Give one of each a row.")
