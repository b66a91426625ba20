"""The distinct contexts that are probed, and what is known about each."""

from itertools import pairwise

import numpy as np

from mixedstate.experiments.analyses.targets import Targets, target_values
from mixedstate.networks.prefixes import lineage
from mixedstate.probes.controls import RECENT, TABLE_LENGTHS
from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.folds import thin
from mixedstate.probes.targets import Truth
from mixedstate.process.constructors.factored import Factored
from mixedstate.process.constructors.markov import markov_beliefs, stationary
from mixedstate.process.contexts import Contexts, count_contexts
from mixedstate.process.links import split_beliefs

_MARKOV_STATES = 1024
_ROWS, _VALUES = 150_000, 2**28  # the most contexts, and activations, that a probe holds
_USUAL_VALUES, _ROWS_PER_COLUMN = 2**26, 25
_SHOWN = 6000


def representatives(contexts: Contexts) -> np.ndarray:
    """[context]: the one row that stands for all those with the same tokens."""
    if contexts.sequences is None:
        return np.arange(len(contexts))
    tokens = contexts.tokens.reshape(contexts.depth, -1)
    order = np.lexsort(tokens[::-1])
    new = np.logical_or.accumulate(np.diff(tokens[:, order], axis=1, prepend=-1) != 0)
    sequences = np.empty(tokens.shape, np.int64)
    sequences[:, order] = order[np.maximum.accumulate(new * np.arange(len(order)), axis=1)]
    return (sequences + contexts.offsets[:-1, None]).ravel()


def last_short(contexts: Contexts) -> int:
    """Contexts with more tokens than this, the longest quarter of the lengths, are long."""
    return contexts.depth * 3 // 4


def few_contexts(contexts: Contexts, same: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A few thousand contexts that stand for all: the leaves above which they lie, and weights [context]."""
    start = contexts.offsets[-2]
    probabilities = np.bincount(same[start:] - start, contexts.probabilities[start:])
    distinct = np.flatnonzero(probabilities)
    count = len(distinct) if len(contexts) <= _SHOWN else max(_SHOWN // contexts.depth, 2)
    chosen, weights = thin(probabilities[distinct], count, seed)
    rows = same[lineage(contexts, distinct[chosen])]
    totals = np.bincount(rows.ravel(), np.tile(weights, contexts.depth), len(contexts))
    return distinct[chosen], totals / totals.sum()


def _markov_targets(contexts: Contexts, rows: np.ndarray) -> dict[int, Columns]:
    markov = {}
    for order in TABLE_LENGTHS:
        counts = count_contexts(stationary(contexts.process), order, 2 * _MARKOV_STATES)
        if counts is not None and counts[-1] <= _MARKOV_STATES:
            table, index = markov_beliefs(contexts, order)
            markov[order] = Columns(table, index[rows])
    return markov


def _most_rows(columns: int) -> int:
    """A probe holds over the usual number of activations only to have enough rows for each column."""
    return min(_ROWS, _VALUES // columns, max(_USUAL_VALUES // columns, _ROWS_PER_COLUMN * columns))


def truth_of(
    contexts: Contexts,
    columns: int = 1,
    seed: int = 0,
    wanted: np.ndarray | None = None,
    targets: Targets = frozendict(),
) -> Truth:
    """Each distinct context, or a weighted sample if a probe this wide cannot hold them, and the `wanted` rows.

    If `process.side_by_side`, the beliefs are the factors', and so are the next-token probabilities, of every variant.
    """
    process, same = contexts.process, representatives(contexts)
    masses = np.bincount(same, contexts.probabilities, len(contexts))
    distinct = np.flatnonzero(same == np.arange(len(contexts)))
    chosen, kept = thin(masses[distinct], _most_rows(columns), seed)
    weights = np.bincount(distinct[chosen], kept, len(contexts))
    rows = distinct[chosen] if wanted is None else np.union1d(distinct[chosen], wanted)
    counts = np.bincount(same[lineage(contexts, np.arange(len(same) - contexts.offsets[-2]))].ravel(), None, len(same))
    groups, start = same.copy(), last_short(contexts)
    for begin, end in pairwise(contexts.offsets[start + 1 :]):
        groups[begin:end] = groups[contexts.parents[begin:end]]
    beliefs = contexts.coordinates[rows]
    markov: dict[int, Columns] = {}
    if isinstance(process, Factored) and process.side_by_side:
        parts = split_beliefs(process.links, beliefs)
        components = dict(zip(process.factor_names, parts, strict=True))
        pairs = zip(process.links, parts, strict=True)
        next_token = np.hstack([link.variants * part @ link.model.next_token_matrix for link, part in pairs]).clip(0)
    else:
        components = {name: beliefs @ matrix for name, matrix in process.components.items()}
        next_token, markov = contexts.next_token[rows], _markov_targets(contexts, rows)
    return Truth(
        process=process,
        rows=rows,
        weights=weights[rows] / weights.sum(),
        counts=counts[rows] * np.divide(weights, masses, out=np.zeros(len(masses)), where=masses > 0)[rows],
        lengths=contexts.lengths[rows],
        long=contexts.lengths[rows] > start,
        groups=groups[rows],
        beliefs=beliefs,
        next_token=next_token,
        recent=contexts.recent(min(RECENT, contexts.depth), rows),
        markov=markov,
        components=components,
        targets={name: table[rows] for name, table in target_values(targets, contexts, same).items()},
    )
