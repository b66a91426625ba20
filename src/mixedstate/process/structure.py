"""The linear structure of a process: its minimal model, its bases, and what the next token shows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from mixedstate.process.equivalence import equivalent
from mixedstate.process.ghmm import GHMM
from mixedstate.process.stationary import TOLERANCE, stationary_vectors, without_dust
from mixedstate.process.validation import check_size, real_array, whole_number

_MAX_CONDITION = 1e6


class Reduction(NamedTuple):
    """A minimal model, and the linear maps between its beliefs and the original's."""

    process: GHMM
    to_minimal: np.ndarray  # [old state, new state]: old belief @ to_minimal is the new belief
    from_minimal: np.ndarray  # [new state, old state]: gives an old vector that predicts the same future


def _span(start: np.ndarray, matrices: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
    """Orthonormal rows that span start @ (every product), and whether the rest is clearly weaker."""
    size = len(start)
    scales = np.maximum(np.abs(matrices).max((1, 2), keepdims=True), 1e-300)  # rare symbols count too
    basis = frontier = start[None] / np.linalg.norm(start)
    pool, weakest, dropped = np.empty((0, size)), 1.0, 0.0
    while len(frontier) and len(basis) < size:
        pool = np.vstack([pool, *(frontier @ matrices / scales)])
        for _ in range(2):
            pool -= pool @ basis.T @ basis
        _, values, directions = np.linalg.svd(pool, full_matrices=False)
        # A weak direction is known poorly, so it waits in the pool in case a longer word shows it clearly.
        clear = values > max(tolerance, values[0] / 100)
        frontier = directions[clear] - directions[clear] @ basis.T @ basis
        basis, pool = np.vstack([basis, frontier]), (values[:, None] * directions)[~clear & (values > 1e-15)]
        weakest, dropped = values[clear].min(initial=weakest), values[~clear].max(initial=0)
    return basis, len(basis) == size or weakest > 100 * dropped


def _echelon(basis: np.ndarray, tolerance: float) -> tuple[np.ndarray, list[int]]:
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
    return np.where(np.abs(rows - rows.round()) < tolerance / 1000, rows.round() + 0.0, rows), pivots


def _product(*factors: np.ndarray) -> np.ndarray:
    """A matrix product in which what cancels is exactly zero, so that impossible words stay impossible."""
    values, sizes = factors[0], np.abs(factors[0])
    for factor in factors[1:]:
        values, sizes = values @ factor, sizes @ np.abs(factor)
    return without_dust(values, 30 * sizes)  # the factors bring round-off of their own


def _mapped(process: GHMM, forward: np.ndarray, back: np.ndarray, states: list[str] | None) -> GHMM:
    return GHMM(
        _product(back, process.transitions, forward),
        _product(process.initial, forward),
        _product(back, process.final),
        process.symbols,
        name=process.name,
        states=states,
    )


def reduction(process: GHMM) -> Reduction:
    """The minimal model, with the maps between old and new beliefs.

    It drops the directions that no future can tell apart, then those that no past reaches. What is left keeps
    the old coordinates where it can, and a model that is minimal already is returned as it is.
    The result is checked with `equivalent`. If the rounding of the entries decides the dimension, that is an
    error.
    """
    # Round-off can grow into a false direction, so start coarse, and refine until no word shows a change.
    for tolerance in (1e-7, 1e-10, 1e-13):
        futures, sure = _span(process.final, process.transitions.swapaxes(1, 2), tolerance)
        merge, kept = _echelon(futures, tolerance)
        merged = process.transitions
        if len(kept) < process.dimension:
            merged = _product(merged[:, kept], merge.T)
        pasts, also_sure = _span(merge @ process.initial, merged, tolerance)
        if not (sure and also_sure):
            if tolerance < TOLERANCE:
                break
            continue
        spread, reached = _echelon(pasts, tolerance)
        forward, back = merge.T[:, reached], spread @ np.eye(process.dimension)[kept]
        if len(reached) == process.dimension:
            return Reduction(process, forward, back)
        try:
            minimal = _mapped(process, forward, back, [process.states[kept[state]] for state in reached])
        except ValueError:  # a direction that was dropped did matter
            continue
        if equivalent(process, minimal):
            return Reduction(minimal, forward, back)
    raise ValueError(
        f"The minimal dimension of {process.name} depends on differences as small as the round-off of its "
        "entries. Use the model as it is, or a basis in which the entries are of like size."
    )


def minimize(process: GHMM) -> GHMM:
    """An equivalent process of the least dimension. `reduction` also gives the maps between beliefs."""
    return reduction(process).process


def change_basis(process: GHMM, matrix: npt.ArrayLike) -> GHMM:
    """The same process in other coordinates: each new belief is the old belief @ `matrix`."""
    forward, size = real_array(matrix, "change of basis"), process.dimension
    if forward.shape != (size, size):
        raise ValueError(f"The change of basis has shape {list(forward.shape)}. It must be [{size}, {size}].")
    scales = np.maximum(np.abs(forward).max(0), 1e-300)
    if not (condition := np.linalg.cond(forward / scales)) < _MAX_CONDITION:
        raise ValueError(
            f"The change of basis has condition number {condition:.3g}, so float64 cannot invert it well. "
            f"Give one below {_MAX_CONDITION:g}."
        )
    back = without_dust(np.linalg.inv(forward / scales)) / scales[:, None]
    parts = {name: _product(back, part) for name, part in process.components.items()}
    changed = _mapped(process, forward, back, None)
    return changed.replace(components=parts) if parts else changed


def restart(process: GHMM, start: npt.ArrayLike | str) -> GHMM:
    """The process started from a belief, or from the state of this name."""
    if isinstance(start, str):
        if start not in process.states or not process.final[state := process.states.index(start)]:
            raise ValueError(f"{process.name} cannot start in a state named {start!r}. Give a vector instead.")
        start = np.eye(process.dimension)[state] / process.final[state]
    return process.replace(initial=start)


def _hankel_factors(process: GHMM, length: int, square: bool) -> list[np.ndarray]:
    """The rows initial @ T[u] and (T[v] @ final)^T for words up to `length`, or their triangular factors."""
    factors = []
    shrink: Callable[[np.ndarray], Any] = partial(np.linalg.qr, mode="r") if square else np.asarray
    for start, matrices in (
        (process.initial, process.transitions),
        (process.final, process.transitions.swapaxes(1, 2)),
    ):
        levels = [start[None]]
        for _ in range(length):
            longer = _product(levels[-1], matrices)  # [symbol, word, state]: a past grows at its end
            rows = (longer.swapaxes(0, 1) if start is process.initial else longer).reshape(-1, len(start))
            levels.append(shrink(rows))
        factors.append(shrink(np.vstack(levels)))
    return factors


def hankel(process: GHMM, length: int) -> np.ndarray:
    """[past, future]: P(past, then future), over words of 0 to `length` tokens, shorter and earlier first."""
    length, count = whole_number("length", length), len(process.symbols)
    words = length + 1 if count == 1 else sum(count**power for power in range(min(length, 64) + 1))
    size = 32 * words * max(words, process.dimension)
    check_size(f"The Hankel matrix to length {length:,}", size, "Use hankel_singular_values.")
    pasts, futures = _hankel_factors(process, length, False)
    return _product(pasts, futures.T)


def hankel_singular_values(process: GHMM, length: int | None = None) -> np.ndarray:
    """The leading singular values of `hankel(process, length)`, found without building it.

    As many are non-zero as the minimal dimension, once `length` is enough. The default always is.
    """
    length = process.dimension if length is None else whole_number("length", length)
    pasts, futures = _hankel_factors(process, length, True)
    return np.linalg.svd(pasts @ futures.T, compute_uv=False)


def next_token_kernel(process: GHMM) -> np.ndarray:
    """[direction, state]: orthonormal changes of a belief that leave the law of the next token as it is.

    The next token shows the whole belief if this is empty for `minimize(process)`.
    """
    laws = without_dust(*process.readout)
    laws = laws / np.maximum(np.abs(laws).max(0), 1e-300)
    directions, values, _ = np.linalg.svd(laws, full_matrices=len(laws) > laws.shape[1])
    return without_dust(directions.T[np.count_nonzero(values > TOLERANCE * values[0]) :])


def is_hmm(process: GHMM) -> bool:
    """Whether this model's entries are probabilities. Another model of the same process may differ."""
    return not process.signed and bool(np.abs(process.final - 1).max() <= TOLERANCE)


def is_unifilar(process: GHMM) -> bool:
    """Whether this is an HMM in which a state and a symbol fix the next state."""
    return is_hmm(process) and bool(np.count_nonzero(process.transitions, axis=2).max() <= 1)


def is_stationary(process: GHMM) -> bool:
    """Whether a word is as likely at every position as at the first."""
    later = _product(process.initial, process.transitions.sum(0))
    if np.allclose(later, process.initial, rtol=1e-12, atol=0):
        return True
    return bool(equivalent(process, process.replace(initial=later / (later @ process.final))))


def is_ergodic(process: GHMM) -> bool:
    """Whether every long sample has the same word frequencies. Periodic processes can; mixtures do not."""
    if len(stationary_vectors(process.transitions.sum(0), process.final)) == 1:
        return True
    minimal = minimize(process)
    return len(stationary_vectors(minimal.transitions.sum(0), minimal.final)) == 1
