"""The search for the smallest valid process that the evidence supports."""

from dataclasses import dataclass, replace

import numpy as np

from mixedstate.inference import positivity
from mixedstate.inference.evidence import Evidence
from mixedstate.inference.families import HiddenMarkov, Instrument, Signed
from mixedstate.inference.likelihood import MIDWAY, ROOTS, START, Forest, Model
from mixedstate.inference.refine import refine
from mixedstate.inference.sparse.search import SparseSearch
from mixedstate.process.bloch import real_coordinates
from mixedstate.process.constructors.quantum import from_kraus

MAX_DIMENSION, MAX_DENSE = 256, 64  # from tokens, and from a predictor
HIDDEN_MARKOV, POLYTOPE = "hidden Markov model", "model with an invariant polytope"
QUBIT, QUTRIT = "qubit instrument", "qutrit instrument"
_WORTH_A_STATE = 1e-3  # nats a token that states beyond the rank must gain
_CLOSE = 5e-4  # a quick fit that trails another by more is not finished
_RESTARTS = 3
_SPARSE = 12  # past this many states, tokens are fitted by the sparse search
_SPARSE_WORK, _SPARSE_TOKENS, _SPARSE_EDGES = 5e11, (300_000, 1_500_000), 2**22
_QUTRITS, _QUTRIT_STARTS, _QUTRIT_SYMBOLS = (6, 9), 6, 16  # the dimensions of a real qutrit and of a complex one
_MAX_BELIEFS = 2**23  # numbers held by a fit to whole sequences


@dataclass(frozen=True, eq=False)
class Candidate:
    """A valid model."""

    model: Model
    form: str  # what makes it valid
    losses: np.ndarray  # [block]: the shares of the held-out loss
    counts: np.ndarray | None = None  # of its edges, if the sparse search found it

    @property
    def dimension(self) -> int:
        return len(self.model.final)

    def beats(self, other: Candidate, errors: float, by: float = 0) -> bool:
        """Whether the held-out loss is lower by `by`, and by so many standard errors."""
        gains = other.losses - self.losses
        return bool(gains.sum() > max(by, errors * gains.std() * np.sqrt(len(gains))))


class Search:
    """Fits start on the evidence's summary, where they are cheap, and end on whole sequences."""

    def __init__(self, evidence: Evidence, random: np.random.Generator, limit: int, end: int | None = None) -> None:
        self.evidence, self.random, self.end, self._most = evidence, random, end, limit
        self.limit = limit = limit if evidence.exact else min(limit, _SPARSE)
        self.count = float(evidence.everything.weights.sum())
        self.tried: dict[int, Candidate] = {}
        self.rank = min(limit, max(hankel.rank for hankel in evidence.hankels))
        hankels = [hankel for hankel in evidence.hankels if hankel.rank >= self.rank]
        if evidence.exact:  # with no sampling noise, longer words only add evidence
            hankels = hankels[-1:]
        heldout = evidence.heldout.head(50_000)
        self.hankel = min(hankels, key=lambda hankel: heldout.loss(hankel.model(self.rank), 1e-4))
        self.symbols = len(self.hankel.model(1).transitions)

    def _unseen(self, form: str, model: Model) -> float:
        """The probability to set aside for what the data were too few to show.

        It is half a count for each state, plus Good and Turing's estimate: the share of the tokens that are
        the only one of their kind from their state.
        """
        share = 0.5 * len(model.final) / self.count
        if form != HIDDEN_MARKOV:
            return max(share, 1e-6)  # well above round-off, which a pure state would otherwise amplify
        pairs = model.transitions.sum(2) * model.roots[MIDWAY]
        pairs /= pairs.sum() + 1e-300
        return min(0.5, share + float((pairs * np.exp(-self.count * pairs)).sum()))

    def _fit(self, form: str, forest: Forest, model: Model, blur: float = 1e-7) -> Model:
        forest, spare = forest.head(_MAX_BELIEFS // max(len(model.final), 8)), self._unseen(form, model)
        family = (HiddenMarkov if form == HIDDEN_MARKOV else Instrument)(forest, model, spare, blur)
        nats = 0.1 if forest is not self.evidence.summary else 1e-3 if self.evidence.exact else 0.02  # a step must gain
        return refine(forest, family, nats / forest.weights.sum())

    def _settled(self, model: Model) -> Model:
        """With the stationary belief midway, and at the start too unless the evidence shows another."""
        net, anchor = model.transitions.sum(0), model.roots[MIDWAY]
        system = np.eye(len(net)) - net + np.outer(model.final, anchor)
        stationary = np.linalg.lstsq(system.T, anchor)[0]
        if model.final.all():
            stationary = np.maximum(stationary, 1e-30)
        stationary /= stationary @ model.final
        start = model.roots[START] if self.evidence.has_start else stationary
        return model._replace(roots=np.array([start, stationary]))

    def _scored(self, form: str, model: Model) -> Candidate:
        heldout = self.evidence.heldout
        return Candidate(model, form, heldout.block_losses(heldout.chances(model)))

    def _polished(self, form: str, model: Model) -> Candidate:
        if self.evidence.training is not self.evidence.summary:
            model = self._fit(form, self.evidence.training, self._settled(model))
        return self._scored(form, self._settled(model))

    def _hidden_markov(self, dimension: int) -> Model:
        def afresh() -> Model:
            edges = self.random.gamma(0.5, size=(self.symbols, dimension, dimension))
            edges *= self.random.gamma(0.5, size=(self.symbols, 1, dimension))
            return Model(edges, np.ones((ROOTS, dimension)), np.ones(dimension))

        summary, spectral = self.evidence.summary, dimension <= (self.hankel.values > 1e-9).sum()
        best = self._fit(HIDDEN_MARKOV, summary, self.hankel.hidden_markov(dimension) if spectral else afresh(), 0.03)
        for _ in range(_RESTARTS if 1 < dimension <= 16 else 0):
            if self.misfit(best) > 0:
                best = min(best, self._fit(HIDDEN_MARKOV, summary, afresh(), 0.01), key=summary.loss)
        return best

    def _qubit(self, dimension: int) -> Model:
        model = self.hankel.model(dimension)
        scale = np.r_[1, np.full(dimension - 1, 0.6)]  # beliefs of unit variance go roughly into the unit ball
        model = model._replace(transitions=model.transitions * scale / scale[:, None])
        return self._fit(QUBIT, self.evidence.summary, model, 0.01)

    def _may_be_qutrit(self, rival: Candidate, dimension: int) -> bool:
        enough = self.symbols <= _QUTRIT_SYMBOLS and self.count > 30 * self.symbols * dimension**2
        return enough and 4 < self.rank <= dimension and rival.form != QUTRIT and self.misfit(rival.model) > 0

    def _qutrit(self, dimension: int) -> Candidate:
        """No change of basis is known that takes a spectral estimate to a qutrit's, so the starts are random."""
        whole, summary = dimension == 9, self.evidence.summary
        kept = np.arange(9) if whole else real_coordinates(3)
        fits: list[Model] = []
        while not fits or (len(fits) < _QUTRIT_STARTS and self.misfit(min(fits, key=summary.loss)) > 0):
            rows = self.random.normal(size=(3 * self.symbols, 3, 2)) @ [1, 1j * whole]
            process = from_kraus(np.linalg.qr(rows)[0].reshape(-1, 3, 3), np.eye(3) / 3)
            model = Model(process.transitions[:, kept][..., kept], np.eye(dimension)[[0] * ROOTS], process.final[kept])
            fits.append(self._fit(QUTRIT, summary, model, 0.1))
        return self._polished(QUTRIT, min(fits, key=summary.loss))

    def _certified(self, dimension: int) -> Candidate | None:
        summary, training = self.evidence.summary, self.evidence.training.head(100_000)
        family = Signed(summary, self.hankel.model(dimension), self.hankel.values[:dimension].clip(1e-3))
        best, least = None, np.inf
        for model, _ in positivity.certified(self._settled(refine(summary, family, 1e-3 / summary.weights.sum()))):
            gain = least - (loss := training.loss(model))
            if gain > 0:
                best, least = model, loss
            if gain < 1 / self.count:
                break
        return self._scored(POLYTOPE, best) if best else None

    def misfit(self, model: Model) -> float:
        """The nats a token by which a perfect model would do better, less what chance could explain."""
        forest = self.evidence.summary
        excess = forest.loss(model) - forest.least_loss - len(model.final) / self.count
        if self.evidence.exact:
            return excess - 1e-7
        # Twice the log-likelihood ratio is chi-squared, with its variance raised by the overlap of windows.
        # A count that was expected less than a few times adds more than the usual one degree of freedom.
        expected = (forest.totals * forest.chances(model))[forest.weights > 0]
        contexts = np.count_nonzero(np.bincount(forest.places))
        freedom = (2 * np.log1p(1 / expected) + expected / (1 + expected)).sum() - contexts
        total = forest.weights.sum()
        return excess - (freedom + 2 * np.sqrt(2 * abs(freedom) * max(total / self.count, 1))) / (2 * total) - 1e-5

    def _grown(
        self, forest: Forest, counts: np.ndarray | None, share: float, size: int = 0
    ) -> tuple[Model, np.ndarray]:
        """A stage of the sparse search, with this share of its work. A `size` is the exact number of states."""
        search = SparseSearch(forest, self.symbols, self.end, self.random)
        limit = size or min(self._most, int((_SPARSE_EDGES / self.symbols) ** 0.5))
        work = share * min(_SPARSE_WORK, 3e6 * self.count)
        counts = search.improve(search.first() if counts is None else counts, limit, work, bool(size))
        return search.model(counts), counts

    def _sparse(self, size: int = 0) -> Candidate:
        training, (few, many) = self.evidence.training, _SPARSE_TOKENS
        model, counts = self._grown(training.head(few), None, 0.7 if self.count < 1.5 * few else 0.4, size)
        if self.count >= 1.5 * few:
            model, counts = self._grown(training.head(many), counts, 0.3, size)
        found = replace(
            self._scored(HIDDEN_MARKOV, model if self.end is not None else self._settled(model)), counts=counts
        )
        self.tried[found.dimension] = min(found, self.tried.get(found.dimension, found), key=lambda c: c.losses.sum())
        return found

    def at(self, dimension: int) -> Candidate:
        """The best model of one dimension. A hidden Markov model is preferred, if it is as good."""
        if self.end is not None or dimension > self.limit:
            return self._sparse(dimension)
        model, found = self._hidden_markov(dimension), []
        misfit = self.misfit(model)
        signs = 3 <= dimension <= min(self.rank, positivity.MAX_DIMENSION)  # below 3, signs add nothing
        quantum = signs and dimension <= 4
        qubit = self._qubit(dimension) if quantum and misfit > 0 else None
        if qubit is None or misfit < self.misfit(qubit) + _CLOSE:
            found.append(self._polished(HIDDEN_MARKOV, model))
            loss = self.evidence.training.loss
            # A fit to short words proves little where whole sequences have more to teach.
            if quantum and not qubit and loss(self._settled(model)) - loss(found[0].model) > 1e-4:
                qubit = self._qubit(dimension)
        if qubit and self.misfit(qubit) < max(misfit, 0) + _CLOSE:
            found.append(self._polished(QUBIT, qubit))
        if signs and min(misfit, self.misfit(qubit or model)) > 0 and (signed := self._certified(dimension)):
            found.append(signed)
        if dimension in _QUTRITS and self._may_be_qutrit(found[0], dimension):
            found.append(self._qutrit(dimension))
        best = found[0]
        for other in found[1:]:
            if other.beats(best, 1, max(0.2 * self.misfit(best.model), dimension / self.count)):
                best = other
        self.tried[dimension] = best = min(best, self.tried.get(dimension, best), key=lambda c: c.losses.sum())
        return best

    def _earns(self, larger: Candidate, smaller: Candidate, errors: float, by: float = 0) -> bool:
        """Whether its further states are worth having: clearly on the held-out tokens, or by BIC on all of them."""
        if larger.beats(smaller, errors, by) or self.evidence.exact or not larger.beats(smaller, 0, by):
            return larger.beats(smaller, errors, by)
        loss, extra = self.evidence.everything.loss, self.symbols * (larger.dimension**2 - smaller.dimension**2)
        return (loss(smaller.model) - loss(larger.model)) * self.count > extra * np.log(self.count) / 2

    def best(self) -> Candidate:
        """Start from the rank, drop doubtful dimensions that do not help, and add any that clearly do."""
        if self.end is not None or self.rank == self.limit < self._most:
            return self._sparse()
        best = self.at(self.rank)
        while 1 < best.dimension <= 8 and self.hankel.values[best.dimension - 1] < 2 * self.hankel.noise:
            if self._earns(best, smaller := self.at(best.dimension - 1), 1.5):
                break
            best = smaller
        for size in _QUTRITS:  # some of a qutrit's directions can be too faint to count in the rank
            if self.rank < size <= self.limit and self._may_be_qutrit(best, size):
                self.tried[size] = self._qutrit(size)
                best = self.tried[size] if self.tried[size].beats(best, 2, _WORTH_A_STATE) else best
        dimension, misses, markov = self.rank, 0, min(self.evidence.markov.values())
        # With fewer tokens than this for each state and symbol, a gain could only be smoothing.
        limit = min(self.limit, int(self.count / (5 * self.symbols)))
        while dimension < limit and misses < 2:
            if max(self.misfit(best.model), best.losses.sum() - markov) <= _WORTH_A_STATE:
                break
            dimension = min(limit, max(dimension + 1, int(1.4 * dimension)))
            if self._earns(larger := self.at(dimension), best, 2, _WORTH_A_STATE):
                best, misses = larger, 0
            else:
                misses += 1 + (dimension > 8)
        rough = max(self.misfit(best.model), best.losses.sum() - markov) > _WORTH_A_STATE
        if rough and dimension == self.limit < self._most and (sparse := self._sparse()).beats(best, 2, _WORTH_A_STATE):
            return sparse
        return best

    def refitted(self, candidate: Candidate, size: int = 0) -> Model:
        """The model fitted again, to the held-out tokens as well. A polytope would need a new proof.

        The sparse search may still change the number of states, unless that is given as `size`.
        """
        if candidate.counts is not None:
            model = self._grown(self.evidence.everything.head(_SPARSE_TOKENS[1]), candidate.counts, 0.15, size)[0]
            return model if self.end is not None else self._settled(model)
        if candidate.form == POLYTOPE or self.evidence.exact:
            return candidate.model
        return self._settled(self._fit(candidate.form, self.evidence.everything, candidate.model))
