"""Checkpoints from the course of training, each probed on a few thousand contexts."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mixedstate.experiments.analyses.references import References
from mixedstate.networks.base import Network
from mixedstate.networks.evaluation import Capture
from mixedstate.probes.evidence import ALL, Evidence
from mixedstate.probes.paper import PAPER_ORDER, PAPER_TARGET
from mixedstate.probes.regression.columns import Columns, spans
from mixedstate.probes.regression.folds import Split
from mixedstate.probes.regression.pseudoinverse import explained, solve
from mixedstate.probes.regression.ridge import Ridge
from mixedstate.probes.regression.threads import side_by_side
from mixedstate.probes.subspaces import spectrum
from mixedstate.probes.targets import Truth
from mixedstate.process.contexts import Contexts
from mixedstate.results.types import Checkpoint

_FOLDS = 3


class Few(NamedTuple):
    leaves: np.ndarray  # the contexts lie above these
    same: np.ndarray  # [context]: the row that stands for it
    weights: np.ndarray  # [context]


def history(
    checkpoints: Iterable[tuple[int, Network]],
    contexts: Contexts,
    few: Few,
    truth: Truth,
    evidence: Evidence,
    references: References,
) -> list[tuple[Checkpoint, np.ndarray]]:
    """Each checkpoint's scores, and its held-out beliefs [view, long context, state].

    The cutoff and the penalties are those that the final network chose, and its folds are merged into three.
    """
    sites, probe = list(evidence.scores.sites), evidence.scores.probe
    rows = np.flatnonzero(few.weights)
    at, weights = np.searchsorted(truth.rows, rows), few.weights[rows]
    split = Split(weights, evidence.split.folds[at] % _FOLDS * truth.long[at], truth.long[at])
    wanted = {name: Columns(values[at]) for name, values in truth.drawn.items()}
    markov, published = truth.markov.get(PAPER_ORDER), {"beliefs": wanted["beliefs"]}
    if markov:
        published[PAPER_TARGET] = Columns(markov.table, markov.entries(at))
    main, scored = ALL if len(probe.sites) > 1 else probe.sites[0], weights * split.long

    def read(step: int, network: Network) -> tuple[dict[str, Any], dict[str, int], np.ndarray]:
        capture = Capture(network, contexts, few.leaves, sites)
        found, values = (np.concatenate(part) for part in zip(*capture.read(sites), strict=True))
        first = np.unique(few.same[found], return_index=True)[1]
        excess = max(float(weights @ capture.predictions.divergences[found[first]]), 0.0)
        fields = {"step": step, "excess": excess, "references": references.divergences(capture.predictions)}
        return fields, capture.widths, values[first]

    def frame(fields: dict[str, Any], widths: dict[str, int], values: np.ndarray) -> tuple[Checkpoint, np.ndarray]:
        columns, views, dimensions = spans(widths) | {ALL: slice(None)}, [], {}
        joint = Ridge(values, widths, wanted | published, split) if ALL in evidence.views else None
        for site, (penalty, _) in evidence.views.items():
            ridge = joint or Ridge(values[:, columns[site]], {site: widths[site]}, wanted | published, split)
            names = list(wanted) if site == main else ["beliefs"]
            reading = ridge.problem(names, None if site == ALL else site).heldout(penalty)
            views.append(reading.predicted["beliefs"][split.long])
            if site != ALL:
                dimensions[site] = spectrum(ridge.covariance(site)).dimensions
            if site == main:
                r2 = {
                    n: explained(scored @ e, scored @ wanted[n].deviations(scored)) for n, e in reading.errors.items()
                }
                factor = ridge.problem(list(published), None if site == ALL else site).factor()
        errors = np.split(factor.squared_error(solve(factor, max(probe.cutoff or 0, 1e-7))), [wanted["beliefs"].width])
        rmse, markov_rmse = (float(np.sqrt(part.sum())) for part in errors)
        scores = Checkpoint(
            **fields, rmse=rmse, markov_rmse=markov_rmse if markov else None, dimensions=dimensions, heldout_r2=r2
        )
        return scores, np.array(views)

    return side_by_side(lambda found: frame(*found), (read(*pair) for pair in checkpoints), probe.columns)
