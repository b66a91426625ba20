"""The filter in as many bits as a word needs, for the few words on which float64 cannot be trusted."""

from dataclasses import dataclass

import flint
import numpy as np

from mixedstate.process.kernels import DONE, ROUND_OFF

_WORK = 2**35  # the most bits x multiplications to spend on one word
_AGREEMENT = 1e-6


@dataclass(frozen=True)
class Trace:
    """A word's filter up to its `end`: the position of a token that has no positive probability, or DONE."""

    beliefs: np.ndarray  # [position, state]
    logs: np.ndarray  # [position]: the log of each token's conditional probability
    end: int
    last: float = 0.0  # the conditional probability at `end`

    def differs(self, other: "Trace", tolerance: float) -> np.ndarray:
        """[position], over those that both reach."""
        count = min(len(self.logs), len(other.logs))
        mine, theirs = self.beliefs[:count], other.beliefs[:count]
        apart = np.abs(mine - theirs).max(1) > tolerance * np.abs(mine).max(1)
        return apart | (np.abs(self.logs[:count] - other.logs[:count]) > tolerance)


class UndecidedError(ValueError):
    """The numbers given do not fix the answer."""


def filter_precisely(
    transitions: np.ndarray, initial: np.ndarray, final: np.ndarray, tokens: np.ndarray, signed: bool
) -> tuple[Trace, np.ndarray]:
    """The trace of exact arithmetic on the given numbers, and the positions that their rounding decides."""
    arrays = (transitions, initial[None], final[:, None])
    if not signed:  # nothing cancels, so the unlimited exponent is all that is needed
        trace = _trace(arrays, tokens, 80)
        return trace, np.zeros(len(trace.logs), bool)
    random = np.random.default_rng(0)
    bits = 192
    while True:
        trace = _trace(arrays, tokens, bits)
        jolted = _trace(arrays, tokens, bits, [random.uniform(-1, 1, a.shape) for a in arrays], bits - 16)
        reach = len(trace.logs) + 1
        settled = trace.end == jolted.end and abs(trace.last - jolted.last) < 1e-12 * abs(trace.last) + (
            trace.end == DONE
        )
        if bits > 128 * reach or (settled and not trace.differs(jolted, 1e-12).any()):
            break
        if (
            trace.end != DONE
            and not trace.differs(jolted, 1e-12).any()
            and _forbidden(arrays, tokens[:reach])
        ):
            return Trace(trace.beliefs, trace.logs, trace.end), np.zeros(len(trace.logs), bool)
        bits *= 4
        if bits * reach * len(initial) ** 2 > _WORK:
            raise UndecidedError(
                f"This word of {len(tokens):,} tokens needs more than {bits // 4:,} bits of precision under "
                "this model. Score it in shorter pieces, or use a model without negative entries."
            )
    rounded = _trace(arrays, tokens, bits, _rounding(arrays, random), 53)
    unsure = np.ones(len(trace.logs), bool)
    unsure[: len(rounded.logs)] = trace.differs(rounded, _AGREEMENT)
    if unsure.any() and trace.logs[first := int(unsure.argmax())] < np.log(ROUND_OFF):
        return Trace(trace.beliefs[:first], trace.logs[:first], first), unsure[:first]  # a rounded zero
    return trace, unsure


def _rounding(arrays: tuple[np.ndarray, ...], random: np.random.Generator) -> list[np.ndarray]:
    """Relative errors that rounding might have made: equal numbers alike, and short binary ones not at all."""
    sizes = np.abs(np.concatenate([array.ravel() for array in arrays]))
    values, places = np.unique(sizes, return_inverse=True)
    errors = random.uniform(-1, 1, len(values)) * (np.frexp(values)[0] * 2**20 % 1 != 0)
    parts = np.split(errors[places], np.cumsum([array.size for array in arrays])[:-1])
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


def _forbidden(arrays: tuple[np.ndarray, ...], tokens: np.ndarray) -> bool:
    """Whether the word ends in one that is impossible after any past."""
    transitions, future = arrays[0], arrays[2]
    for token in tokens[:-1000:-1]:
        sizes, future = np.abs(transitions[token]) @ np.abs(future), transitions[token] @ future
        if (np.abs(future) <= ROUND_OFF * sizes).all():
            return True
        future = future / np.abs(future).max()
    return False


def _trace(
    arrays: tuple[np.ndarray, ...],
    tokens: np.ndarray,
    bits: int,
    errors: list[np.ndarray] | None = None,
    shift: int = 0,
) -> Trace:
    """Filter with `bits` of precision, after giving the arrays relative `errors` times 2^-shift."""

    def matrix(which: int, at: int | slice = slice(None)) -> flint.arb_mat:
        exact = flint.arb_mat(arrays[which][at].tolist())
        if errors is None:
            return exact
        return (
            exact + flint.arb_mat((arrays[which][at] * errors[which][at]).tolist()) * flint.arb(2) ** -shift
        )

    beliefs, logs = np.empty((len(tokens), arrays[1].size)), np.empty(len(tokens))
    with flint.ctx.workprec(bits):
        matrices = {token: matrix(0, token) for token in np.unique(tokens).tolist()}
        belief, final = matrix(1), matrix(2)
        for position, token in enumerate(tokens.tolist()):
            belief = belief * matrices[token]
            chance = (belief * final)[0, 0].mid()
            if not chance > 0:
                return Trace(beliefs[:position], logs[:position], position, float(chance))
            belief = (belief / chance).mid()
            beliefs[position] = [float(entry) for entry in belief.entries()]
            mantissa, exponent = chance.man_exp()
            spare = max(mantissa.bit_length() - 60, 0)
            logs[position] = np.log(int(mantissa >> spare) * 2.0**-60) + (
                int(exponent) + spare + 60
            ) * np.log(2)
    return Trace(beliefs, logs, DONE)
