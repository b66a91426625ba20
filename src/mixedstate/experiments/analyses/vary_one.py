"""The subspace of each factor, found with no probe: vary its tokens, and hold the others' fixed (Shai et al. 2026)."""

import math
from collections.abc import Sequence

import numpy as np

from mixedstate.networks.base import Network
from mixedstate.networks.predictions import Reading
from mixedstate.probes.subspaces import overlap
from mixedstate.process.constructors.factored import Factored

_DRAWS, _SEQUENCES, _TOKENS = 10, 200, 1600
_LONGEST = 16


def vary_one(
    network: Network, sites: Sequence[str], process: Factored, context_length: int, seed: int
) -> dict[str, list[list[float]]]:
    """{site: [factor, factor]}: the overlap of their leading components, as many as each belief has freedoms."""
    random, length = np.random.default_rng(seed), min(context_length, _LONGEST)
    count, place, bases = min(_SEQUENCES, _TOKENS // length), math.prod(link.symbols for link in process.links), []
    for link in process.links:
        place //= link.symbols
        grams: dict[str, np.ndarray] = {}
        for _ in range(_DRAWS):
            tokens = process.sample(count + 1, length, random)
            digits = tokens // place % link.symbols
            reading = Reading(network, tokens[0] + (digits[1:] - digits[0]) * place, length)  # shares their prefixes
            for site, held in reading.held(dict.fromkeys(sites, length)).items():
                values = (held - held.mean(0)).reshape(-1, held.shape[-1])
                grams[str(site)] = grams.get(str(site), 0) + values.T @ values
        freedoms = max(link.model.dimension - 1, 1)
        bases.append({site: np.linalg.eigh(gram)[1].T[-freedoms:] for site, gram in grams.items()})
    return {site: [[overlap(a[site], b[site]) for b in bases] for a in bases] for site in sites}
