"""Three families of models, each as a smooth map from a vector of free parameters.

Every member of the first two is a valid process, and gives every word a positive probability. Their
parameters are square roots: the loss is then about equally curved in all of them, and zero is within reach.
"""

from typing import Protocol

import numpy as np

from mixedstate.process.learning.forest import MIDWAY, ROOTS, Forest, Model

_PAULI = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, -1]], [[0, -1j], [1j, 0]]])


class Family(Protocol):
    """A vector of parameters starts at `start`, in units where the loss has a curvature of about 1."""

    start: np.ndarray

    def model(self, vector: np.ndarray) -> Model: ...

    def gradient(self, vector: np.ndarray, by_transition: np.ndarray, by_root: np.ndarray) -> np.ndarray: ...


def _root_units(forest: Forest) -> np.ndarray:
    return np.sqrt((forest.root_weights + 1) / forest.weights.sum())


def _laws(rows: np.ndarray, blur: np.ndarray | float) -> np.ndarray:
    return (1 - blur) * rows / rows.sum(1, keepdims=True) + blur / rows.shape[1]


class HiddenMarkov:
    """Hidden Markov models, from one with a share `blur` of it spread over all edges.

    A share `spare` always stays spread, for what the data were too few to show.
    """

    def __init__(self, forest: Forest, model: Model, spare: float, blur: float) -> None:
        self.size = size = len(model.final)
        self.spares = (spare, 0.5 / (1 + forest.root_weights))
        edges = _laws(model.transitions.swapaxes(0, 1).reshape(size, -1) + 1e-30, blur)
        roots = _laws(model.roots + 1e-30, blur)
        visits = _laws(roots[[MIDWAY]] @ edges.reshape(size, -1, size).sum(1), 0.1).T
        self.start = np.r_[np.sqrt(edges * visits).ravel(), (np.sqrt(roots) * _root_units(forest)).ravel()]

    def _parts(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cut = -ROOTS * self.size
        return vector[:cut].reshape(self.size, -1), vector[cut:].reshape(ROOTS, -1)

    def model(self, vector: np.ndarray) -> Model:
        edges, roots = map(_laws, map(np.square, self._parts(vector)), self.spares)
        return Model(edges.reshape(self.size, -1, self.size).swapaxes(0, 1).copy(), roots, np.ones(self.size))

    def gradient(self, vector: np.ndarray, by_transition: np.ndarray, by_root: np.ndarray) -> np.ndarray:
        slopes, pieces = (by_transition.swapaxes(0, 1).reshape(self.size, -1), by_root), []
        for part, slope, spare in zip(self._parts(vector), slopes, self.spares, strict=True):
            norms = (part**2).sum(1, keepdims=True)
            mean = (slope * part**2).sum(1, keepdims=True) / norms
            pieces.append((2 * (1 - spare) * part * (slope - mean) / norms).ravel())
        return np.concatenate(pieces)


class Qubit:
    """Instruments on a qubit, whose beliefs (1, y) have |y| <= 1: real for dimension 3, complex for 4.

    T[x, i, j] = sum over r of tr(s_j K_xr s_i K_xr^H) / 2, with the Pauli matrices s and sum(K^H K) = 1.
    """

    def __init__(self, forest: Forest, model: Model, spare: float, blur: float) -> None:
        self.final, self.spare, self.units = model.final, spare, _root_units(forest)
        self.basis = _PAULI if len(model.final) == 4 else _PAULI[:3].real
        # T[x, i, j] is the inner product of pairs[i, j] with the Choi matrix, sum of K_xr (x) conj(K_xr).
        self.pairs = np.einsum("jca,ibd->ijabcd", self.basis, self.basis).reshape(len(self.final) ** 2, 16) / 2
        choi = (model.transitions.reshape(len(model.transitions), -1) @ self.pairs.conj()).reshape(-1, 4, 4)
        if len(self.final) == 3:  # real beliefs leave one direction free, and it decides whether choi is positive
            shifts = np.linspace(-0.5, 0.5, 201)[:, None, None, None] * np.einsum("xaa->x", choi)[:, None, None]
            options = choi + shifts * np.kron(_PAULI[3], _PAULI[3]).real
            choi = options[np.linalg.eigvalsh(options)[..., 0].argmax(0), np.arange(len(choi))]
        values, vectors = np.linalg.eigh(choi)
        kraus = vectors * np.sqrt(values.clip(0) + blur / len(choi))[:, None]
        y = model.roots[:, 1:] / np.sqrt(np.maximum(1 - (model.roots[:, 1:] ** 2).sum(1, keepdims=True), 0.1))
        self.start = np.r_[kraus.swapaxes(1, 2).ravel().view(float), (y * self.units).ravel()]

    def _parts(self, vector: np.ndarray) -> tuple[np.ndarray, ...]:
        """The operators' rows, not yet normalised; the square root of sum(K^H K); and the roots' y."""
        cut = -ROOTS * (len(self.final) - 1)
        rows = vector[:cut].view(self.basis.dtype).reshape(-1, 2)
        values, axes = np.linalg.eigh(rows.conj().T @ rows)
        y = vector[cut:].reshape(ROOTS, -1) / self.units
        return rows, np.sqrt(values), axes, y, np.sqrt(1 + (y**2).sum(1, keepdims=True))

    def model(self, vector: np.ndarray) -> Model:
        rows, sizes, axes, y, norms = self._parts(vector)
        kraus, size = (rows @ (axes / sizes @ axes.conj().T)).reshape(-1, 4, 4), len(self.final)
        choi = kraus.swapaxes(1, 2) @ kraus.conj()
        transitions = (1 - self.spare) * (choi.reshape(-1, 16) @ self.pairs.T).real.reshape(-1, size, size)
        transitions[:, 0, 0] += self.spare / len(transitions)
        return Model(transitions, np.c_[np.ones(ROOTS), y / norms], self.final)

    def gradient(self, vector: np.ndarray, by_transition: np.ndarray, by_root: np.ndarray) -> np.ndarray:
        rows, sizes, axes, y, norms = self._parts(vector)
        scale = axes / sizes @ axes.conj().T
        by_choi = (1 - self.spare) * (by_transition.reshape(len(by_transition), -1) @ self.pairs).reshape(-1, 4, 4)
        by_kraus = 2 * ((rows @ scale).reshape(-1, 4, 4) @ by_choi).reshape(-1, 2)
        # The derivative of an inverse square root, by Daleckii and Krein's formula.
        inner = axes.conj().T @ rows.conj().T @ by_kraus @ axes / (-np.outer(sizes, sizes) * (sizes + sizes[:, None]))
        by_rows = by_kraus @ scale + rows @ axes @ (inner + inner.conj().T) @ axes.conj().T
        by_y = by_root[:, 1:] / norms - y * (by_root[:, 1:] * y).sum(1, keepdims=True) / norms**3
        return np.r_[by_rows.ravel().view(float), (by_y / self.units).ravel()]


class Signed:
    """Any matrices on beliefs (1, y) of unit variance. `strengths` says how much each coordinate tells."""

    def __init__(self, forest: Forest, model: Model, strengths: np.ndarray) -> None:
        self.origin, self.start = model, np.zeros(model.transitions.size + model.roots.size)
        self.units = np.sqrt(np.maximum(model.transitions[:, :1, :1], 1e-3)) / strengths
        self.root_units = (1 - model.final) / strengths / _root_units(forest)

    def _balanced(self, change: np.ndarray) -> np.ndarray:
        """The part of a change that keeps sum(T) @ final = final."""
        return change - change.mean(0) * self.origin.final

    def model(self, vector: np.ndarray) -> Model:
        transitions, roots, final = self.origin
        change = self._balanced(vector[: transitions.size].reshape(transitions.shape) * self.units)
        return Model(
            transitions + change, roots + vector[transitions.size :].reshape(roots.shape) * self.root_units, final
        )

    def gradient(self, vector: np.ndarray, by_transition: np.ndarray, by_root: np.ndarray) -> np.ndarray:
        return np.r_[(self._balanced(by_transition) * self.units).ravel(), (by_root * self.root_units).ravel()]
