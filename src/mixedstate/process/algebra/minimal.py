"""The minimal model: what is left of the states once only reachable, distinguishable directions count."""

from contextlib import suppress
from itertools import permutations
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, lsqr

from mixedstate._base.errors import InputError
from mixedstate.process.algebra.equivalence import equivalent
from mixedstate.process.algebra.structure import mapped
from mixedstate.process.ghmm import GHMM
from mixedstate.process.io.spec import ProcessLike, resolve_process
from mixedstate.process.stationary import fixed_vectors

_NOISE = 4e-16  # the round-off of a row, in the units in which strengths are measured
_SURE = 1e-9  # a direction this strong is real, however the entries were computed
_ALIKE = 1e-7  # how far round-off can split an eigenvalue, or tilt its space
_GAP = 100  # between the weakest direction kept and the strongest one dropped


class Reduction(NamedTuple):
    """A minimal model, and the linear maps between its beliefs and the original's."""

    process: GHMM
    to_minimal: np.ndarray  # [old state, new state]: old belief @ to_minimal is the new belief
    from_minimal: np.ndarray  # [new state, old state]: gives an old vector that predicts the same future


def _scales(matrices: np.ndarray) -> np.ndarray:
    """The size of each symbol's matrix, to divide it by so that rare symbols count too."""
    return np.maximum(np.maximum(matrices.max((1, 2)), -matrices.min((1, 2))), 1e-300)


def _span(start: np.ndarray, matrices: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Orthonormal rows that span start @ (every product); the strength of each, and then of what is left.

    A weak direction is known poorly, and its error can pass for another direction. So a jittered twin of the
    computation runs alongside, and each candidate is scaled down until the twins differ by round-off alone.
    """
    size, random = len(start), np.random.default_rng(0)
    scales = _scales(matrices)
    basis = frontier = np.tile(start / np.linalg.norm(start), (2, 1, 1))  # [twin, row, state]
    pool, strengths, rest = np.empty((2, 0, size)), [1.0], _NOISE

    def jittered(twins: np.ndarray) -> np.ndarray:
        twins[1] *= 1 + random.uniform(-2 * _NOISE, 2 * _NOISE, twins[1].shape)
        return twins

    while basis.shape[1] < size:
        images = jittered(frontier.copy()).reshape(-1, size) @ matrices / scales[:, None, None]
        images = images.reshape(len(matrices), 2, -1, size).swapaxes(0, 1).reshape(2, -1, size)
        pool = np.concatenate([pool, jittered(images)], axis=1)
        for _ in range(2):
            pool -= pool @ basis.mT @ basis
        pool /= np.maximum(np.linalg.norm(pool[0] - pool[1], axis=1, keepdims=True) / _NOISE, 1)
        turn, values, directions = np.linalg.svd(pool[0], full_matrices=False)
        missing = size - basis.shape[1]
        if values[missing - 1 : missing].max(initial=0) > _SURE:
            return np.r_[basis[0], directions[:missing]], [*strengths, *values[:missing], _NOISE]
        if values[0] < _NOISE * (10 + len(turn) ** 0.5):
            rest = max(values[0], _NOISE)
            break
        # The weaker ones wait in the pool, in case a longer word shows them clearly.
        pool, clear = turn.T @ pool, min(np.count_nonzero(values > max(values[0] / 30, 10 * _NOISE)), missing)
        frontier, pool = pool[:, :clear] - pool[:, :clear] @ basis.mT @ basis, pool[:, clear:]
        pool = pool[:, values[clear:] > 3 * _NOISE]
        frontier = np.linalg.solve(np.linalg.cholesky(frontier @ frontier.mT), frontier)
        basis, strengths = np.concatenate([basis, frontier], axis=1), [*strengths, *values[:clear]]
    return basis[0], [*strengths, rest]


def _gaps(strengths: list[float]) -> np.ndarray:
    """[k]: how much weaker all after row k are."""
    kept, dropped = np.minimum.accumulate(strengths[:-1]), np.maximum.accumulate(strengths[:0:-1])[::-1]
    return kept / dropped * (dropped < _SURE)


def _spectral_span(start: np.ndarray, matrices: np.ndarray) -> np.ndarray | None:
    """The span of `start`'s parts in the eigenspaces of a random sum of the matrices, if it is closed and not all.

    In a large dense basis, round-off grows with each token until it passes for real directions. Here it does not grow.
    """
    matrices, random = matrices / _scales(matrices)[:, None, None], np.random.default_rng(0)
    values, right = np.linalg.eig(np.tensordot(random.normal(size=len(matrices)), matrices, 1))
    distances = np.abs(values - values[:, None]) / max(np.abs(values).max(), 1e-300)
    if ((distances > _ALIKE) & (distances < _ALIKE * _GAP)).any():  # round-off would decide which are equal
        return None
    parts = np.unique(distances <= _ALIKE, axis=0) @ ((start @ right)[:, None] * np.linalg.pinv(right))
    sizes = np.linalg.norm(parts, axis=1)
    parts = (parts / np.maximum(sizes, 1e-300)[:, None])[sizes > _SURE * sizes.max()]
    if len(parts) >= len(start):
        return None
    basis = np.linalg.svd(parts.real + parts.imag, full_matrices=False)[2]  # the parts come in conjugate pairs
    images = np.concatenate([start[None] / np.linalg.norm(start), *basis @ matrices])
    return basis if np.abs(images - images @ basis.T @ basis).max() < _ALIKE else None


def _refined(basis: np.ndarray, start: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """The span after a Newton step towards one that holds `start` and that no matrix leads out of.

    The error of a weak direction would otherwise pass into the smaller model, and give impossible words a probability.
    """
    if len(basis) == len(start):
        return basis
    rest = np.linalg.qr(basis.T, "complete")[0][:, len(basis) :]
    scales, start = _scales(matrices)[:, None, None], start / np.linalg.norm(start)
    images = basis @ matrices
    leak = images @ rest / scales
    if np.abs(leak).max() < 30 * _NOISE:
        return basis
    inside, outside, held = images @ basis.T / scales, rest.T @ matrices @ rest / scales, basis @ start

    def effect(flat: np.ndarray) -> np.ndarray:
        tilt = flat.reshape(len(basis), -1)
        return np.r_[(inside @ tilt - tilt @ outside).ravel(), held @ tilt]

    def adjoint(flat: np.ndarray) -> np.ndarray:
        leaks = flat[: leak.size].reshape(leak.shape)
        return ((inside.mT @ leaks - leaks @ outside.mT).sum(0) + np.outer(held, flat[leak.size :])).ravel()

    wanted = np.r_[leak.ravel(), start @ rest]
    operator = LinearOperator((len(wanted), leak[0].size), effect, adjoint, dtype=float)
    tilt, _, _, left, *_ = lsqr(operator, wanted, iter_lim=50)
    if left > 30 * _NOISE * len(wanted) ** 0.5:  # a step that stops short spreads the error to the strong directions
        return basis
    return basis + tilt.reshape(len(basis), -1) @ rest.T


def _echelon(basis: np.ndarray, snap: float) -> tuple[np.ndarray, list[int]]:
    """The same span as rows that are the identity on some columns. Unlike a rotation, this keeps zeros."""
    if len(basis) == basis.shape[1]:
        return np.eye(len(basis)), list(range(len(basis)))
    rest, pivots = basis.copy(), []
    for _ in basis:
        sizes = np.linalg.norm(rest, axis=0)
        pivots.append(pivot := int(np.argmax(sizes > sizes.max() / 2)))
        rest -= np.outer(rest[:, pivot], rest[:, pivot] @ rest) / sizes[pivot] ** 2
    pivots.sort()
    rows = np.linalg.solve(basis[:, pivots], basis)
    return np.where(np.abs(rows - rows.round()) < snap, rows.round() + 0.0, rows), pivots


def _real_part(start: np.ndarray, matrices: np.ndarray, bold: bool) -> tuple[np.ndarray, list[int]]:
    """The span in echelon form. It ends at the first clear gap if `bold`, and otherwise at the last."""
    basis, strengths = _span(start, matrices)
    clear = np.flatnonzero(_gaps(strengths) >= _GAP) + 1
    size = clear[0 if bold else -1] if len(clear) else len(start) + 1
    doubtful = bold and min(strengths[:size]) < _SURE
    if doubtful and (other := _spectral_span(start, matrices)) is not None and len(other) < size:
        basis, size = other, len(other)
    if size > len(start):
        raise InputError("The directions fade into the round-off.")
    return _echelon(_refined(basis[:size], start, matrices), 1e-10 if bold else 1e-14)


def _basis_after(process: GHMM, to_minimal: np.ndarray, bold: bool) -> np.ndarray | None:
    """The basis of the minimal beliefs, if they still determine every density matrix that the process reaches."""
    if process.basis is not None:
        with suppress(InputError):
            reached = _real_part(process.initial, process.transitions, bold)[0]
            old, new = np.tensordot(reached, process.basis, 1), reached @ to_minimal
            basis = np.tensordot(np.linalg.pinv(new), old, 1)
            if np.abs(np.tensordot(new, basis, 1) - old).max() < _SURE * np.abs(old).max():
                return basis
    return None


def _reduced(process: GHMM, sides: tuple[str, ...], bold: bool) -> Reduction:
    transitions, initial, final = process.transitions, process.initial, process.final
    to_minimal = from_minimal = np.eye(process.dimension)
    states = process.states
    for side in sides:
        start, matrices = (initial, transitions) if side == "past" else (final, transitions.mT)
        rows, kept = _real_part(start, matrices, bold)
        if len(kept) < len(states):
            picked = np.eye(len(states))[kept]
            forward, back = (picked.T, rows) if side == "past" else (rows.T, picked)
            transitions, initial, final = mapped(transitions, initial, final, forward, back)
            to_minimal, from_minimal = to_minimal @ forward, back @ from_minimal
            states = tuple(states[state] for state in kept)
    if len(states) == process.dimension:
        return Reduction(process, to_minimal, from_minimal)
    if np.abs(transitions.sum(0) @ final - final).max() > 1e-12:  # in weak directions, which beliefs hardly use
        fixed = fixed_vectors(transitions.sum(0))[1]
        final = fixed @ (final @ fixed)
        final /= initial @ final or 1
    basis = _basis_after(process, to_minimal, bold)
    minimal = GHMM(transitions, initial, final, process.symbols, name=process.name, states=states, basis=basis)
    return Reduction(minimal, to_minimal, from_minimal)


def reduction(process: ProcessLike) -> Reduction:
    """The minimal model, with the maps between old and new beliefs.

    It drops the directions that no future can tell apart, and those that no past reaches. What is left keeps
    the old coordinates where it can, and a model that is minimal already is returned as it is.
    The result is checked with `equivalent`. If the rounding of the entries decides the dimension, that is an
    error.

    Returns:
        The minimal `process`, and the matrices `to_minimal` and `from_minimal`.

    Raises:
        InputError: Round-off decides the minimal dimension.

    Example:
        ms.reduction("mess3:x=1/3").to_minimal
    """
    process = resolve_process(process)
    _ = process.transitions  # a product that is too large says so here, where its error is not suppressed
    for sides in permutations(("future", "past")):  # the second side inherits the first one's round-off
        with suppress(ValueError):  # there is no gap, or round-off has spoilt the smaller model
            for bold in (True, False):
                found = _reduced(process, sides, bold)
                if found.process is process or equivalent(process, found.process):
                    return found
    raise InputError(
        f"The minimal dimension of {process.name} depends on differences as small as the round-off of its "
        "entries. Use the model as it is, or a basis in which the entries are of like size."
    )


def minimize(process: ProcessLike) -> GHMM:
    """An equivalent process of the least dimension. `reduction` also gives the maps between beliefs.

    Returns:
        The minimal model, or the process itself if it is minimal.

    Raises:
        InputError: Round-off decides the minimal dimension.

    Example:
        ms.minimize("mess3:x=1/3").dimension
    """
    return reduction(process).process
