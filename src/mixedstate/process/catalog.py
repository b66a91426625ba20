"""The processes of the paper and the course, with the paper's parameters as defaults."""

import math
import numbers

import numpy as np

from mixedstate.process.ghmm import GHMM

__all__ = ["bloch_walk", "frdn", "mess3", "moon"]


def _within(
    name: str, value: float, low: float = -math.inf, high: float = math.inf, ends: str = "[]"
) -> None:
    inside = isinstance(value, numbers.Real) and math.isfinite(value) and low <= value <= high
    if not inside or (ends[0] == "(" and value == low) or (ends[1] == ")" and value == high):
        wanted = "a finite number" if low == -math.inf else f"in {ends[0]}{low:g}, {high:g}{ends[1]}"
        raise ValueError(f"{name} is {value!r}. It must be {wanted}.")


def mess3(x: float = 0.05, alpha: float = 0.85) -> GHMM:
    """Three states, each left for either other with probability `x` and named truly with `alpha` (Eq. 14-16)."""
    _within("x", x, 0, 0.5)
    _within("alpha", alpha, 0, 1)
    same = np.eye(3, dtype=bool)
    moves, emissions = np.where(same, 1 - 2 * x, x), np.where(same, alpha, (1 - alpha) / 2)
    return GHMM(moves * emissions[:, None, :], np.full(3, 1 / 3), symbols="abc", name="mess3")


def bloch_walk(alpha: float = 1.0, beta: float = math.sqrt(51)) -> GHMM:
    """A qubit measured weakly along z or x at random (Eq. 31-34). Beliefs are (1, bx, bz)."""
    _within("alpha", alpha, 0, math.inf, "()")
    _within("beta", beta)
    a, b = alpha / math.hypot(alpha, beta), beta / math.hypot(alpha, beta)
    pull, shrink = a * b / 2, (a - b) * (a + b) / 4
    along_z = [[[0.25, 0, sign * pull], [0, shrink, 0], [sign * pull, 0, 0.25]] for sign in (1, -1)]
    along_x = [[[0.25, sign * pull, 0], [sign * pull, 0.25, 0], [0, 0, shrink]] for sign in (1, -1)]
    start = [1, 0, 0]
    return GHMM(along_z + along_x, start, start, name="bloch_walk", states=["1", "x", "z"], plot_axes=(1, 2))


def frdn(alpha: float = 2000.0, lam: float = 0.49) -> GHMM:
    """Runs of b, of length n with probability lam^n sin^2(n alpha / 2); a qutrit can emit it (Eq. 36-37)."""
    _within("alpha", alpha)
    _within("lam", lam, 0, 0.5, "(]")
    cos, sin = lam * math.cos(alpha), lam * math.sin(alpha)
    plus, minus = ((1 - cos + sign * sin) / ((1 - cos) ** 2 + sin**2) / 4 for sign in (1, -1))
    after_a = [1 - 0.5 / (1 - lam) + plus + minus, 0.5 / (1 - lam), -plus, -minus]
    b = np.array([[0, 0, 0, 0], [0, lam, 0, 0], [0, 0, cos, -sin], [0, 0, sin, cos]])
    return GHMM([np.outer(1 - b.sum(1), after_a), b], symbols="ab", name="frdn", plot_axes=(2, 3))


def moon(alpha: float = math.e, beta: float = 0.5) -> GHMM:
    """A process in three dimensions that no finite quantum system can emit (Eq. 38)."""
    _within("alpha", alpha, 1, math.inf, "()")
    _within("beta", beta, 0, 1, "()")
    if math.isclose(alpha + beta, 2):
        raise ValueError(f"alpha + beta is {alpha + beta:g}, which the Moon process excludes. Change either.")
    shears = [[[rate, 0, 0], [0, 1, 0], [0, math.log(rate), 1]] for rate in (alpha, beta)]
    matrices = np.array([np.outer([1, 1, 0], [1, -1, -1]), *shears], float)
    values, vectors = np.linalg.eig(matrices.sum(0))
    top = values.real.argmax()
    final = vectors[:, top].real
    return GHMM(
        matrices / values[top].real,
        final=3 * final / final.sum(),
        symbols="abc",
        name="moon",
        plot_axes=(1, 2),
    )
