import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixedstate as ms
from mixedstate.probes.cosines import cosine_r2, cosine_sums
from mixedstate.probes.regression import factor, threads
from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.fitter import fit_whole, regress
from mixedstate.probes.regression.folds import split_rows, thin
from mixedstate.probes.regression.pseudoinverse import CUTOFFS


def problem(rows=300, width=25, seed=0):
    """Columns on scales from 1 to 1e-9, so that the cutoffs matter."""
    random = np.random.default_rng(seed)
    latent = random.normal(size=(rows, width))
    activations = (latent * np.logspace(0, -9, width)) @ np.linalg.qr(random.normal(size=(width, width)))[0]
    targets = latent[:, :14] @ random.normal(size=(14, 3)) + 0.5 * random.normal(size=(rows, 3))
    return activations, targets, random.random(rows) ** 3


def literal_fit(activations, targets, weights, cutoff):
    roots = np.sqrt(weights)[:, None]
    return np.linalg.pinv(np.c_[np.ones(len(roots)), activations] * roots, rcond=cutoff) @ (targets * roots)


@pytest.mark.parametrize("seed", range(3))
def test_it_is_appendix_f_taken_literally(seed):
    activations, targets, weights = problem(seed=seed)
    probe, split = ms.fit_probe(activations, targets, weights, seed), split_rows(weights, seed)
    p, rows = split.weights, np.c_[np.ones(len(weights)), activations]
    distances, squares = np.zeros((2, 10, len(CUTOFFS)))
    for fold, at in np.ndindex(distances.shape):
        held = split.folds == fold
        coefficients = literal_fit(activations[~held], targets[~held], p[~held], CUTOFFS[at])
        misses = np.linalg.norm(rows[held] @ coefficients - targets[held], axis=1)
        distances[fold, at], squares[fold, at] = p[held] @ misses, p[held] @ misses**2
    assert len(set(CUTOFFS)) == 53
    assert_allclose(probe.heldout_distance, distances.sum(0).min(), rtol=1e-7)
    assert_allclose(distances.sum(0)[probe.cutoff == CUTOFFS], probe.heldout_distance, rtol=1e-7)
    predicted = rows @ literal_fit(activations, targets, p, probe.cutoff)
    assert_allclose(probe.predict(activations), predicted, atol=1e-6)
    assert_allclose(probe.rmse**2, p @ np.square(predicted - targets).sum(1), rtol=1e-7)
    assert_allclose(probe.r2, 1 - probe.rmse**2 / (p @ np.square(targets - p @ targets).sum(1)))
    honest = sum(squares[fold, (squares.sum(0) - squares[fold]).argmin()] for fold in range(10))
    assert_allclose(probe.heldout_rmse**2, honest, rtol=1e-7)


def test_batches_give_what_one_array_gives():
    activations, targets, weights = problem()
    whole = ms.fit_probe(activations, targets, weights)
    streamed = ms.fit_probe(iter(np.array_split(activations, 7)), targets, weights)
    assert_allclose([streamed.rmse, streamed.heldout_rmse], [whole.rmse, whole.heldout_rmse], rtol=1e-8)


def test_folds_in_threads_give_what_one_thread_gives(monkeypatch):
    activations, targets, weights = problem(rows=900, width=130)
    alone, controller, seen = ms.fit_probe(activations, targets, weights), threads._blas()[0], set()
    update = factor.updated_qr
    monkeypatch.setattr(factor, "updated_qr", lambda *arrays: seen.add(threading.get_ident()) or update(*arrays))
    monkeypatch.setattr(threads, "_blas", lambda: (controller, 3))
    together = ms.fit_probe(activations, targets, weights)
    assert len(seen - {threading.get_ident()}) > 1
    assert np.array_equal(together.coefficients, alone.coefficients) and together.heldout_rmse == alone.heldout_rmse


def test_the_smallest_cutoff_is_resolved():
    random = np.random.default_rng(0)
    loud, faint = random.normal(size=(2, 500))
    assert ms.fit_probe(np.c_[loud, loud + 1e-12 * faint], faint).heldout_r2 > 0.999


def test_a_fit_to_noise_scores_on_its_own_rows_only():
    random = np.random.default_rng(0)
    probe = ms.fit_probe(random.normal(size=(120, 100)), random.normal(size=(120, 2)))
    assert probe.r2 > 0.7 and probe.heldout_r2 < 0


def test_groups_share_a_fold():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 10)
    activations, targets = np.eye(40)[groups], random.normal(size=40)[groups]
    assert ms.fit_probe(activations, targets).heldout_r2 > 0.99
    assert ms.fit_probe(activations, targets, groups=groups).heldout_r2 < 0.1


def test_some_columns_of_a_regression_are_the_regression_on_those_columns():
    activations, targets, weights = problem()
    joint = regress(
        [(np.arange(300), activations)], {"a": Columns(targets), "b": Columns(-targets)}, split_rows(weights, 0), 0
    )
    scores, alone = (
        joint.restrict(slice(5, 12)).fit("b")[1],
        ms.fit_probe(activations[:, 5:12], targets, weights),
    )
    assert_allclose([scores["rmse"], scores["heldout_distance"]], [alone.rmse, alone.heldout_distance], rtol=1e-8)


def test_cosines_over_all_pairs():
    random = np.random.default_rng(0)
    true = random.normal(size=(60, 3)) + 1
    predicted = true + 0.3 * random.normal(size=true.shape)
    units = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in (true, predicted)]
    assert_allclose(
        cosine_r2([cosine_sums(true[:9], predicted[:9]), cosine_sums(true[9:], predicted[9:])]),
        np.corrcoef([(u @ u.T)[np.triu_indices(60, 1)] for u in units])[0, 1] ** 2,
    )


def test_thinning_keeps_sums_unbiased():
    weights = np.random.default_rng(0).random(200) ** 8
    totals = np.zeros(200)
    for seed in range(2000):
        rows, kept = thin(weights, 30, seed)
        totals[rows] += kept / 2000
    assert_allclose(totals.reshape(4, -1).sum(1), weights.reshape(4, -1).sum(1), rtol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((5, 2)), np.ones(6)), "5 rows of activations and 6"),
        ((np.ones((5, 2, 2)), np.ones(5)), r"\[5, 2, 2\]"),
        ((np.r_[np.ones((4, 2)), [[1, np.nan]]], np.ones(5)), "nan in row 4"),
        ((np.ones((5, 2)), [1, np.inf, 1, 1, 1]), "inf in row 1"),
        ((np.ones((5, 2)), np.ones(5), [1, 1, -2, 1, 1]), "weight -2"),
        ((np.ones((5, 2)), np.ones(5), np.ones(4)), r"shape \[4\]"),
        ((np.ones((1, 2)), np.ones(1)), "at least two"),
        ((np.ones((3, 9000)), np.ones(3)), "at most 8,192"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ms.InputError, match=message):
        ms.fit_probe(*arguments)


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("noise", [0, 1e-4, 1e-2])
def test_sums_of_float32_rows_score_as_their_qr_does(offset, noise, monkeypatch):
    random = np.random.default_rng(0)
    hidden, hot = random.normal(size=(4000, 12)), random.integers(4, size=4000)
    mixed = (hidden * np.logspace(0, -5, 12)) @ random.normal(size=(12, 30))  # the last target is in a weak direction
    x = np.c_[mixed + offset, np.eye(4)[hot], np.full(4000, 3.0), 1e-4 * hidden[:, 2] ** 2].astype(np.float32)
    targets = {
        "dense": Columns(hidden[:, [0, 5, 8]] + noise * random.normal(size=(4000, 3))),
        "table": Columns(random.normal(size=(5, 2)), np.minimum(hot + (hidden[:, 0] > 1), 4)),
    }
    split = split_rows(random.random(4000) ** 8, 0)
    decomposed = fit_whole(x.astype(float), targets, split, 0)[1]
    if noise > 1e-3:  # the sums must then serve alone
        monkeypatch.delattr("mixedstate.probes.regression.fitter.regress")
    summed = fit_whole(x, targets, split, 0)[1]
    for name in targets:
        ours, theirs = (fits[name][1] for fits in (summed, decomposed))
        assert_allclose(*([scores["rmse"], scores["heldout_distance"]] for scores in (ours, theirs)), rtol=2e-3)
