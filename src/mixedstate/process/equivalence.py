"""Whether two models are one process, and a word that shows it if they are not."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from mixedstate.process.composition import on_alphabet
from mixedstate.process.ghmm import GHMM
from mixedstate.process.kernels import ROUND_OFF
from mixedstate.process.stationary import TOLERANCE


@dataclass(frozen=True)
class Equivalence:
    """True if every word has one probability under both processes. If not, a shortest word that differs."""

    word: str | None = None
    probabilities: tuple[float, float] | None = None  # of `word`, under each process

    def __bool__(self) -> bool:
        return self.word is None

    def __repr__(self) -> str:
        if self.probabilities is None:
            return "<equivalent>"
        return "<not equivalent: {!r} has probability {:.12g} against {:.12g}>".format(
            self.word, *self.probabilities
        )


def _aligned(a: GHMM, b: GHMM) -> tuple[GHMM, list[np.ndarray]]:
    """The process with the larger alphabet, and the transitions of both in its order."""
    small, large = sorted((b, a), key=lambda process: len(process.symbols))
    if set(small.symbols) <= set(large.symbols):
        return large, [on_alphabet(process, large.symbols) for process in (a, b)]
    padding = [((0, len(large.symbols) - len(process.symbols)), (0, 0), (0, 0)) for process in (a, b)]
    return large, [np.pad(process.transitions, pad) for process, pad in zip((a, b), padding, strict=True)]


def equivalent(a: GHMM, b: GHMM, tolerance: float = TOLERANCE) -> Equivalence:
    """Whether the processes give every word the same probability. The result is true or false, with a `word`.

    Symbols are matched by name if one alphabet holds the other, and otherwise by token id. Next-token
    probabilities count as equal within a relative `tolerance`, or within their round-off.
    """
    speller, transitions = _aligned(a, b)
    signed = a.signed or b.signed
    # Tzeng's search: a word whose pair of beliefs is a combination of earlier pairs can show nothing new.
    basis = np.empty((a.dimension + b.dimension,) * 2)
    first = np.r_[a.initial, b.initial]
    basis[0], rank = first / np.linalg.norm(first), 1
    queue = deque([([], first, np.ones(2), 100 * ROUND_OFF if signed else ROUND_OFF / 10)])
    while queue:
        word, pair, masses, doubt = queue.popleft()
        after = [
            belief @ matrices
            for belief, matrices in zip(np.split(pair, [a.dimension]), transitions, strict=True)
        ]
        laws = np.array([after[0] @ a.final, after[1] @ b.final])
        gaps = np.abs(laws[0] - laws[1]) - tolerance * laws.max(0) - doubt
        if gaps.max() > 0:
            token = int(gaps.argmax())
            ours, theirs = (masses * laws[:, token].clip(0)).tolist()
            return Equivalence(speller.decode([*word, token]), (ours, theirs))
        tokens = np.flatnonzero(laws.min(0) > (100 * doubt if signed else 0))
        pairs = np.hstack([part[tokens] / law[tokens, None] for part, law in zip(after, laws, strict=True)])
        news = pairs / np.linalg.norm(pairs, axis=1, keepdims=True)
        for _ in range(2):  # one pass of Gram-Schmidt leaves too much behind
            news -= news @ basis[:rank].T @ basis[:rank]
        while rank < len(basis) and (sizes := np.linalg.norm(news, axis=1)).max(initial=0) > 10 * ROUND_OFF:
            row = sizes.argmax()
            new = news[row] - basis[:rank] @ news[row] @ basis[:rank]
            basis[rank] = new / np.linalg.norm(new)
            news -= np.outer(news @ basis[rank], basis[rank])
            rank, law = rank + 1, laws[:, tokens[row]]
            queue.append(
                ([*word, tokens[row]], pairs[row], masses * law, doubt + signed * ROUND_OFF / law.min())
            )
    return Equivalence()
