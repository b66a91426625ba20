"""The probe and all of its controls, on the same folds, from one pass over the activations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from mixedstate._base.checks import check_finite
from mixedstate.probes.controls import CONTROLS, tokens_worth, unresolved
from mixedstate.probes.distances import Pairs
from mixedstate.probes.paper import PAPER_TARGET, paper_scores, within_sequence
from mixedstate.probes.regression.columns import Columns, spans
from mixedstate.probes.regression.fitter import check_width
from mixedstate.probes.regression.folds import Keeper, Split, split_long
from mixedstate.probes.regression.ridge import Reading, Ridge
from mixedstate.probes.scores import (
    BeliefScores,
    Components,
    Dimensions,
    Distances,
    Findings,
    HiddenScores,
    Scores,
    Spectrum,
    TargetScores,
    Transfer,
)
from mixedstate.probes.scoring import Scorer, without_extremes
from mixedstate.probes.subspaces import belief_spectra, spectrum, subspaces
from mixedstate.probes.targets import TARGETS, Activations, Truth, spread

JOINT_COLUMNS = 2048  # past this, sites are probed one by one, and the best stands for them all
ALL = "all sites"
_OWN_FIELDS = {"beliefs", "hidden"}  # the targets that are not under `targets` in the results
_ROWS, _ROWS_PER_COLUMN = 32_768, 40  # more would lower a fit's squared error by 3% at most


@dataclass(frozen=True)
class Evidence:
    scores: Findings
    split: Split
    probe: Reading  # with the predictions of the beliefs, the further targets and the components
    coefficients: np.ndarray  # [1 + column, state]: the probe for the beliefs, fitted to all contexts
    cosines: dict[str, np.ndarray]  # {target: [pair, true or predicted]}
    distances: np.ndarray  # [pair, (belief, next token, probe)]
    views: dict[str, tuple[float, np.ndarray]]  # {site, or ALL: its penalty, and its beliefs [shown row, state]}


class _Fitted(NamedTuple):
    values: np.ndarray  # [row, column]
    ridge: Ridge


def probe_columns(widths: Mapping[str, int]) -> int:
    """The width of the widest probe that these sites get."""
    return sum(widths.values()) if sum(widths.values()) <= JOINT_COLUMNS else max(widths.values())


def collect(activations: Activations, sites: Sequence[str], truth: Truth) -> np.ndarray:
    """[row, the sites side by side], for the rows of `truth`."""
    kept = Keeper(truth.rows, truth.weights)
    for rows, values in activations.read(sites):
        check_finite(values, "activations", rows)
        kept.add(rows, values)
    return kept.activations


class _Study:
    """The targets and folds that a probe shares with its controls, and what it has found at each site."""

    def __init__(self, truth: Truth, columns: int, shown: np.ndarray, seed: int) -> None:
        self.truth, self.shown, self.seed = truth, shown, seed
        self.folds = split_long(
            truth.weights, truth.groups, truth.long, seed, max(_ROWS, _ROWS_PER_COLUMN * columns), columns
        )
        tables = truth.drawn | {name: target.values(truth) for name, target in TARGETS.items()}
        self.main = {name: Columns(values) for name, values in tables.items() if values.size}  # these have controls
        self.others = {f"markov_{order}": target for order, target in truth.markov.items()}
        self.others["shuffled"] = Columns(truth.beliefs, np.random.default_rng(seed).permutation(len(truth.rows)))
        self.targets = self.main | self.others
        self.at_sites = {name: self.targets[name] for name in [*self.main, PAPER_TARGET] if name in self.targets}
        self.score, self.pairs = Scorer(truth, self.targets), Pairs(truth, truth.counts, seed)
        self.by_site: dict[str, dict[str, dict[str, Any]]] = {}
        self.views: dict[str, tuple[float, np.ndarray]] = {}
        self.spectra: dict[str, Spectrum] = {}

    def fit(self, source: Activations, widths: Mapping[str, int], wanted: Mapping[str, Columns]) -> _Fitted:
        values = collect(source, list(widths), self.truth)
        return _Fitted(values, Ridge(values, widths, wanted, without_extremes(self.folds, values, widths, self.truth)))

    def probe_site(self, site: str, fitted: _Fitted) -> None:
        reading = fitted.ridge.problem(list(self.at_sites), site).heldout()
        self.by_site[site] = {name: self.score(reading, name) for name in self.at_sites}
        self.by_site[site]["beliefs"] |= within_sequence(self.truth, fitted.values[:, fitted.ridge.sites[site]])
        self.views[site] = reading.penalty, reading.predicted["beliefs"][self.shown]
        self.spectra[site] = spectrum(fitted.ridge.covariance(site))

    def against(self, fitted: _Fitted, names: Sequence[str], probe: Reading) -> dict[str, dict[str, Any]]:
        """A control's scores for these targets, each paired with the probe's."""
        reading = fitted.ridge.problem(names).heldout(drawn=0)
        return {name: self.score(reading, name, probe) for name in names}

    def controls(self, probe: Reading, split: Split) -> dict[str, dict[str, dict[str, Any]]]:
        """{control: {target: scores}}, for those that need no network."""
        found: dict[str, dict[str, dict[str, Any]]] = {label: {} for label in CONTROLS}
        for label, control in CONTROLS.items():
            general = [name for name in self.truth.targets if control.table]
            linear = [name for name in self.main if name not in general]
            for features, names in ((control.features, linear), (control.table, general)):
                if features and names and (values := features(self.truth)).size:
                    ridge = Ridge(values, {label: values.shape[1]}, {name: self.main[name] for name in names}, split)
                    found[label] |= self.against(_Fitted(values, ridge), names, probe)
                    if "beliefs" in names and "beliefs" in control.limits:
                        found[label]["beliefs"] |= within_sequence(self.truth, values)
        return found

    def by_length(self, reading: Reading, short: Reading, name: str) -> list[float | None]:
        errors, lengths = reading.errors[name] + short.errors[name], self.truth.lengths - 1
        sums, masses = (np.bincount(lengths, weights) for weights in (reading.weights * errors, reading.weights))
        return [float(np.sqrt(total / mass)) if mass else None for total, mass in zip(sums, masses, strict=True)]


def gather_evidence(
    truth: Truth, activations: Activations, untrained: Activations | None, shown: np.ndarray, seed: int
) -> Evidence:
    """Probe the activations. `shown` are long rows on which each site's reading is wanted."""
    widths = dict(activations.widths)
    check_width(columns := probe_columns(widths))
    study = _Study(truth, columns, shown, seed)
    if columns < sum(widths.values()):
        for site, width in widths.items():
            study.probe_site(site, study.fit(activations, {site: width}, study.at_sites))
        best = max(study.by_site, key=lambda site: study.by_site[site]["beliefs"]["heldout_r2"])
        widths = {best: widths[best]}

    values, ridge = fitted = study.fit(activations, widths, study.targets)
    split, probe = ridge.split, ridge.problem(list(study.targets)).heldout(drawn=len(truth.drawn))
    found = {name: study.score(probe, name) for name in study.targets}
    for site in widths.keys() - study.by_site.keys():
        study.probe_site(site, fitted)
    if len(widths) > 1:
        study.views[ALL] = probe.penalty, probe.predicted["beliefs"][shown]
    short = ridge.problem(list(truth.drawn)).short(probe.penalty)
    for name in truth.drawn:
        found[name]["heldout_rmse_by_length"] = study.by_length(probe, short, name)
    beliefs = ridge.problem(["beliefs"])
    coefficients, transfer = (
        beliefs.coefficients(probe.penalty),
        (r := beliefs.transfer()) and study.score(r, "beliefs"),
    )
    del fitted, ridge, beliefs

    paper, distances = paper_scores(truth, values, widths, seed), study.pairs.of_probe(values, widths)
    found["beliefs"] |= within_sequence(truth, values)
    for name, scores in paper.scores.items():
        found[name] |= scores
        for site in widths:
            study.by_site[site][name] |= paper.sites[site][name]
    places = spans(widths) if truth.components else {}
    parts = {site: subspaces(values[:, at], truth.components, split.weights) for site, at in places.items()}
    del values

    rivals, blank_spectra, blank_distances = study.controls(probe, split), {}, None
    if untrained is not None:
        blank = study.fit(untrained, widths, study.main)
        rivals["untrained"] = study.against(blank, list(study.main), probe)
        rivals["untrained"]["beliefs"] |= paper_scores(truth, blank.values, {}, seed).scores["beliefs"]
        rivals["untrained"]["beliefs"] |= within_sequence(truth, blank.values)
        blank_spectra = {site: spectrum(blank.ridge.covariance(site)) for site in widths}
        blank_distances = study.pairs.of_probe(blank.values, widths)
        del blank

    def controls(name: str) -> dict[str, Scores]:
        return {label: Scores(**scores[name]) for label, scores in rivals.items() if name in scores}

    def target(name: str) -> TargetScores:
        return TargetScores(**found[name], controls=controls(name))

    components = {name: target(f"component {name}") for name in truth.components}
    findings = Findings(
        probe=BeliefScores(
            **found["beliefs"],
            sites=list(widths),
            columns=sum(widths.values()),
            transfer=Transfer(rmse=transfer["heldout_rmse"], r2=transfer["heldout_r2"]) if transfer else None,
            tokens_worth=tokens_worth(truth, split.weights, found["beliefs"]["heldout_rmse"]),
            extreme_contexts=np.count_nonzero(split.weights < study.folds.weights).item(),
        ),
        controls=controls("beliefs") | {name: Scores(**found[name]) for name in study.others},
        hidden=_hidden(truth, target("hidden")) if "hidden" in found else None,
        targets={name: target(name) for name in [*TARGETS, *truth.targets] if name in found.keys() - _OWN_FIELDS},
        sites={site: {name: Scores(**s) for name, s in study.by_site[site].items()} for site in activations.widths},
        components=Components(probes=components, sites=parts) if parts else None,
        dimensions=Dimensions(
            sites={site: study.spectra[site] for site in activations.widths},
            untrained=blank_spectra,
            needed=belief_spectra(truth),
        ),
        distances=_distances(study, probe, split, distances, blank_distances),
    )
    ordered = {site: study.views[site] for site in [*activations.widths, ALL] if site in study.views}
    return Evidence(findings, split, probe, coefficients, paper.cosines, study.pairs.drawn(distances), ordered)


def _hidden(truth: Truth, scores: TargetScores) -> HiddenScores:
    share = spread(truth.hidden, truth.weights) / spread(truth.beliefs, truth.weights)
    return HiddenScores(**scores, dimensions=truth.hidden.shape[1], share=share, unresolved=unresolved(truth))


def _distances(study: _Study, probe: Reading, split: Split, own: np.ndarray, blank: np.ndarray | None) -> Distances:
    pairs, truth = study.pairs, study.truth
    long = Pairs(truth, truth.counts * (truth.long & (split.weights > 0)), study.seed)
    heldout = pdist(probe.predicted["beliefs"][long.rows])
    return Distances(
        beliefs_r2=pairs.r2(own, pairs.beliefs),
        next_token_r2=pairs.r2(own, pairs.next_token),
        heldout_beliefs_r2=long.r2(heldout, long.beliefs),
        heldout_next_token_r2=long.r2(heldout, long.next_token),
        untrained_beliefs_r2=None if blank is None else pairs.r2(blank, pairs.beliefs),
        perfect_next_token_r2=pairs.r2(pairs.beliefs, pairs.next_token),
    )
