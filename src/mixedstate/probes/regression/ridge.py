"""Ridge regression that predicts each long context from a fit, and a penalty, that never saw its fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import iadd, isub, itemgetter

import numpy as np

from mixedstate.probes.regression.columns import Columns, spans
from mixedstate.probes.regression.factor import Factor
from mixedstate.probes.regression.folds import FOLDS, Split
from mixedstate.probes.regression.moments import Design, factor_of
from mixedstate.probes.regression.threads import side_by_side

# In units of one site's total variance. The last is clear of a covariance matrix's round-off; a tie goes to the first.
PENALTIES = np.logspace(1, -13, 29)
_EMPTY = 1e-12  # a weight that is only the round-off of a subtraction

# The cells that a fit is made on, its penalty for each target, and the rows that it reads.
type _Fit = tuple[Sequence[int], np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Reading:
    """What a probe reads on contexts that it was not fitted to. Other rows have zeros."""

    errors: dict[str, np.ndarray]  # {target: [row]}: squared distances
    predicted: dict[str, np.ndarray]  # {target: [row, column]}, for those that are drawn
    weights: np.ndarray  # [row]
    penalty: float  # the median of those that the folds chose for the first target


class Ridge:
    """Each fold's sums of w [1, x]^T [1, x, y], from which any choice of sites and targets can be fitted.

    Sites are scaled to equal total variance, so that one penalty suits them all.
    """

    def __init__(
        self, features: np.ndarray, widths: Mapping[str, int], targets: Mapping[str, Columns], split: Split
    ) -> None:
        self._targets, self.split, self.sites = targets, split, spans(widths)
        self.design, self.weights = Design(features, int(split.weights.argmax())), split.weights * split.sample
        width, cells = features.shape[1], split.folds + FOLDS * ~split.long
        self._places = spans({name: target.width for name, target in targets.items()}, 1 + width)
        # The cells are the folds of the long rows, and then those of the short.
        self.rows = {int(cell): np.flatnonzero(cells == cell) for cell in np.flatnonzero(np.bincount(cells))}
        wanted = list(targets.values())
        sums = side_by_side(lambda rows: self.design.moments(rows, self.weights, wanted), self.rows.values(), width)
        self.moments, self.total = dict(zip(self.rows, sums, strict=True)), reduce(iadd, sums[1:], sums[0].copy())
        variances = self.total.diagonal()[1:] - self.total[0, 1 : 1 + width] ** 2 / self.total[0, 0]
        self.scales = np.zeros(width)
        for at in self.sites.values():
            if (variance := variances[at].sum()) > 0:
                self.scales[at] = variance**-0.5

    def covariance(self, site: str) -> np.ndarray:
        """The weighted covariance of one site's activations."""
        at = np.r_[0, 1 + np.r_[self.sites[site]]]
        return _about(moments := self.total[np.ix_(at, at)], _means(moments))[0]

    def problem(self, names: Sequence[str], site: str | None = None) -> Problem:
        """These targets from one site, or from all."""
        columns = self.sites[site] if site is not None else slice(0, len(self.scales))
        places = np.r_[0, 1 + np.r_[columns], *(self._places[name] for name in names)]
        return Problem(self, columns, {name: self._targets[name] for name in names}, places)


def _means(moments: np.ndarray) -> np.ndarray:
    return moments[0, 1:] / moments[0, 0] if moments[0, 0] > _EMPTY else np.zeros(moments.shape[1] - 1)


def _about(moments: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of w x^T x and of w x^T y, with x and y measured from these means."""
    width, sums = len(moments) - 1, moments[0, 1:]
    products = -np.stack([means[:width], sums[:width]], 1) @ np.stack([sums - moments[0, 0] * means, means])
    products += moments[1:, 1:]
    return products[:, :width], products[:, width:]


@dataclass(frozen=True)
class Problem:
    """Some targets on some columns."""

    ridge: Ridge
    columns: slice
    targets: Mapping[str, Columns]
    chosen: np.ndarray  # the columns of the ridge's moments that it needs

    def _sums(self, cells: Sequence[int]) -> np.ndarray:
        """The moments of these cells' rows, before any scaling."""
        ridge, size = self.ridge, 1 + self._width
        select: Callable[[np.ndarray], np.ndarray]
        if size == len(ridge.total):
            select = partial(np.take, indices=self.chosen, axis=1)
        else:
            select = itemgetter(np.ix_(self.chosen[:size], self.chosen))
        rest = self._without(*cells)
        if 2 * len(rest) < len(ridge.moments):
            return reduce(isub, (select(ridge.moments[cell]) for cell in rest), select(ridge.total))
        parts = (select(ridge.moments[cell]) for cell in cells if cell in ridge.moments)
        return reduce(iadd, parts, np.zeros((size, len(self.chosen))))

    def _scaled(self, cells: Sequence[int]) -> np.ndarray:
        moments, scales = self._sums(cells), np.append(1, self.ridge.scales[self.columns])
        moments *= scales[:, None]
        moments[:, : len(scales)] *= scales
        return moments

    def _without(self, *cells: int) -> list[int]:
        return [cell for cell in self.ridge.moments if cell not in cells]

    @property
    def _width(self) -> int:
        return self.columns.stop - self.columns.start

    @property
    def _places(self) -> list[slice]:
        return list(spans({name: target.width for name, target in self.targets.items()}).values())

    def _validate(self, fitted: Sequence[int], others: Sequence[Sequence[int]]) -> np.ndarray:
        """[other, target, penalty]: the squared error on other cells, less a term that no penalty changes."""
        gram, cross = _about(moments := self._scaled(fitted), means := _means(moments))
        values, axes = np.linalg.eigh(gram)
        terms, gains = axes.T @ cross, 1 / (values.clip(0) + PENALTIES[:, None])  # coefficients: axes @ (gain * terms)
        errors = np.empty((len(others), len(self.targets), len(PENALTIES)))
        for other, cells in enumerate(others):
            gram, cross = _about(self._scaled(cells), means)
            gram, cross = axes.T @ gram @ axes, axes.T @ cross
            for target, at in enumerate(self._places):
                squares = np.einsum("pi,pi->p", gains @ (gram * (terms[:, at] @ terms[:, at].T)), gains)
                errors[other, target] = squares - 2 * gains @ (terms[:, at] * cross[:, at]).sum(1)
        return errors

    def _solve(self, fitted: Sequence[int], penalties: np.ndarray) -> np.ndarray:
        """[1 + column, the targets side by side], for activations measured from the design's origin."""
        gram, coefficients = _about(moments := self._scaled(fitted), means := _means(moments))
        by_column, width = np.repeat(penalties, [target.width for target in self.targets.values()]), len(gram)
        diagonal = gram.diagonal().copy()
        for penalty in set(penalties.tolist()):
            chosen = by_column == penalty
            np.fill_diagonal(gram, diagonal + penalty)
            coefficients[:, chosen] = np.linalg.solve(gram, coefficients[:, chosen])
        constant = means[width:] - means[:width] @ coefficients
        return np.vstack([constant, coefficients * self.ridge.scales[self.columns, None]])

    def factor(self) -> Factor:
        """That of the least-squares problem on all rows, for float32 activations."""
        rows, weights = np.arange(len(self.ridge.weights)), self.ridge.weights
        squares = np.concatenate([target.squares(rows, weights) for target in self.targets.values()])
        return factor_of(self._sums(self._without()), self.ridge.design.origin[self.columns], squares)

    def coefficients(self, penalty: float) -> np.ndarray:
        """[1 + column, the targets side by side]: the affine map that is fitted to all rows."""
        found = self._solve(self._without(), np.full(len(self.targets), penalty))
        found[0] -= self.ridge.design.origin[self.columns] @ found[1:]
        return found

    def _read(self, fits: Sequence[_Fit], drawn: int = 0) -> Reading:
        """The errors of every target, and the predictions of the first `drawn`."""
        design, places, targets = self.ridge.design, self._places, list(self.targets.values())
        weights, kept = self.ridge.weights, sum(target.width for target in targets[:drawn])
        errors, predicted = np.zeros((len(targets), len(weights))), np.zeros((len(weights), kept))

        def read(fit: _Fit) -> None:
            cells, penalties, rows = fit
            coefficients = self._solve(cells, penalties)
            for block, inputs in design.blocks(rows[(weights[rows] == 0) & bool(drawn)], self.columns):
                predicted[block] = inputs @ coefficients[:, :kept]
            for block, inputs in design.blocks(rows[weights[rows] > 0], self.columns):
                guesses = inputs @ coefficients
                predicted[block] = guesses[:, :kept]
                for number, (target, at) in enumerate(zip(targets, places, strict=True)):
                    errors[number, block] = target.errors(block, guesses, at.start)

        side_by_side(read, fits, self._width)
        # One wild prediction must not decide a mean, so none is counted as further off than the target's whole range.
        capped = {name: row.clip(0, t.extent) for (name, t), row in zip(self.targets.items(), errors, strict=True)}
        shown = {name: predicted[:, at] for name, at in zip(self.targets, places[:drawn], strict=False)}
        return Reading(capped, shown, weights, float(np.median([penalties[0] for _, penalties, _ in fits] or [0])))

    def heldout(self, penalty: float | None = None, drawn: int = 1) -> Reading:
        """The long contexts. A fold's penalty does best on its two neighbours, each predicted without both folds."""
        folds = [cell for cell in self.ridge.rows if cell < FOLDS]
        penalties = np.full((len(folds), len(self.targets)), penalty or PENALTIES[0])
        if penalty is None and len(folds) > 1:

            def validate(pair: tuple[int, int]) -> np.ndarray:
                return self._validate(self._without(*pair), [pair[:1], pair[1:]])

            errors = np.array(side_by_side(validate, pairwise([*folds, folds[0]]), self._width))
            penalties = PENALTIES[(errors[:, 1] + np.roll(errors[:, 0], 1, axis=0)).argmin(-1)]
        fits = [(self._without(fold), own, self.ridge.rows[fold]) for fold, own in zip(folds, penalties, strict=True)]
        return self._read(fits, drawn)

    def short(self, penalty: float) -> Reading:
        """The short contexts, each from a fit to all but its own fold of them."""
        penalties, cells = np.full(len(self.targets), penalty), self.ridge.rows.items()
        return self._read([(self._without(cell), penalties, rows) for cell, rows in cells if cell >= FOLDS])

    def transfer(self) -> Reading | None:
        """The long contexts from a fit to the short ones alone, penalty included."""
        moments, halves = self.ridge.moments, [range(FOLDS + start, 2 * FOLDS, 2) for start in (0, 1)]
        if min(sum(moments[cell][0, 0] for cell in half if cell in moments) for half in halves) <= _EMPTY:
            return None
        both = side_by_side(lambda pair: self._validate(pair[0], pair[1:])[0], [halves, halves[::-1]], self._width)
        errors, long = np.sum(both, 0), np.flatnonzero(self.ridge.split.long)
        return self._read([(range(FOLDS, 2 * FOLDS), PENALTIES[errors.argmin(-1)], long)])
