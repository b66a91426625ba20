"""Published scores, for comparison with the papers. Each is fitted to contexts much like those that it scores."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mixedstate.probes.cosines import cosine_pairs, cosine_r2, cosine_sums
from mixedstate.probes.intervals import mean_and_margin
from mixedstate.probes.regression.columns import Columns, spans
from mixedstate.probes.regression.fit import affine
from mixedstate.probes.regression.fitter import fit_whole
from mixedstate.probes.regression.folds import FOLDS, fold_count, split_rows, thin
from mixedstate.probes.regression.pseudoinverse import explained
from mixedstate.probes.regression.threads import side_by_side
from mixedstate.probes.targets import Truth, spread

PAPER_ORDER = 3
PAPER_TARGET = f"markov_{PAPER_ORDER}"
_PAIRS, _ROWS_AT_ONCE = 4000, 2048
_SEQUENCES, _FEWEST = 10, 100


class PaperScores(NamedTuple):
    scores: dict[str, dict[str, Any]]  # by target
    sites: dict[str, dict[str, dict[str, Any]]]  # by site, then by target
    cosines: dict[str, np.ndarray]  # {target: [pair, true or predicted]}


def paper_scores(truth: Truth, activations: np.ndarray, sites: Mapping[str, int], seed: int) -> PaperScores:
    """Those of App. F. With the widths of the `sites`: at each of them too, and with Markov beliefs and cosines."""
    targets = {"beliefs": Columns(truth.beliefs)}
    if sites and PAPER_ORDER in truth.markov:
        targets[PAPER_TARGET] = truth.markov[PAPER_ORDER]
    folds, (count, width) = fold_count(*activations.shape), activations.shape
    rows, weights = thin(truth.weights, count if sites or folds == FOLDS else 20 * width, seed)  # for a wide control
    split = split_rows(np.bincount(rows, weights, count), seed, count=folds)
    regression, fits = fit_whole(activations, targets, split, seed)
    found = PaperScores({}, {}, {})
    for name, target in targets.items():
        coefficients, found.scores[name] = fits[name]
        if sites:
            found.scores[name]["cosine_r2"], found.cosines[name] = _cosines(target, activations, coefficients, seed)
    for site, columns in spans(sites).items():
        alone = regression.restrict(columns) if len(sites) > 1 else regression
        found.sites[site] = {name: alone.fit(name)[1] for name in targets}
    return found


def _cosines(target: Columns, activations: np.ndarray, coefficients: np.ndarray, seed: int) -> tuple[float, np.ndarray]:
    def pair(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return target[rows], affine(activations[rows], coefficients)

    count, width = activations.shape
    blocks = np.array_split(np.arange(count), count // _ROWS_AT_ONCE + 1)
    sums = side_by_side(lambda rows: cosine_sums(*pair(rows)), blocks, width)
    return cosine_r2(sums), cosine_pairs(pair, count, _PAIRS, seed)


def within_sequence(truth: Truth, activations: np.ndarray) -> dict[str, Any]:
    """Balcells et al.'s score, if sequences are long: least squares on a random fifth of each one's long contexts."""
    scores, random = [], np.random.default_rng(0)
    if truth.lengths.max() < 4 * _FEWEST:
        return {}
    for group in np.unique(truth.groups[truth.long])[:_SEQUENCES]:
        if len(rows := random.permutation(np.flatnonzero(truth.long & (truth.groups == group)))) >= _FEWEST:
            fitted, scored = np.split(rows, [len(rows) // 5])
            inputs, outputs = activations[fitted].astype(float), truth.beliefs[fitted]
            origin, mean = inputs.mean(0), outputs.mean(0)
            slopes = np.linalg.lstsq(inputs - origin, outputs - mean, rcond=1e-6)[0]
            misses = (activations[scored] - origin) @ slopes + mean - truth.beliefs[scored]
            scores.append(explained(np.square(misses).sum(), spread(truth.beliefs[scored], np.ones(len(scored)))))
    if not scores:
        return {}
    mean, margin = mean_and_margin(scores)
    return {"within_sequence_r2": mean, "within_sequence_interval": [mean - margin, mean + margin] if margin else None}
