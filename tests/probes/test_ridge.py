"""The headline's regression and its intervals, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixedstate as ms
from mixedstate.experiments.run.contexts import given_contexts
from mixedstate.experiments.run.truth import truth_of
from mixedstate.probes.intervals import ratio_and_interval
from mixedstate.probes.regression.columns import Columns
from mixedstate.probes.regression.folds import split_long
from mixedstate.probes.regression.ridge import PENALTIES, Ridge

LONG = np.arange(400) >= 300


def problem():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 40)) * np.geomspace(0.1, 100, 40) + 50
    y = x[:, :10] @ random.normal(size=(10, 2)) + random.normal(size=(400, 2))
    return x, y, split_long(random.random(400), np.arange(400) // 2, LONG, 0)


def read(x, y, split, widths=None, site=None):
    return Ridge(x, widths or {"x": x.shape[1]}, {"y": Columns(y)}, split).problem(["y"], site)


def test_against_nested_least_squares():
    x, y, split = problem()
    w = split.weights
    scaled = x / np.sqrt(w @ np.square(x - w @ x).sum(1))

    def predict(fitted, penalty):
        rows = np.c_[np.ones(400), scaled]
        stacked = np.r_[(rows * np.sqrt(w)[:, None])[fitted], np.sqrt(penalty) * np.eye(41)[1:]]
        return rows @ np.linalg.lstsq(stacked, np.r_[(y * np.sqrt(w)[:, None])[fitted], np.zeros((40, 2))])[0]

    folds, expected = [LONG & (split.folds == fold) for fold in range(10)], np.zeros_like(y)
    for at, own in enumerate(folds):
        errors = [
            sum(
                (w * other) @ np.square(predict(~own & ~other, p) - y).sum(1)
                for other in (folds[at - 1], folds[at - 9])
            )
            for p in PENALTIES
        ]
        expected[own] = predict(~own, PENALTIES[np.argmin(errors)])[own]
    found = read(x, y, split).heldout()
    assert_allclose(found.predicted["y"], expected, atol=1e-5)
    assert_allclose(found.errors["y"], LONG * np.square(expected - y).sum(1), atol=1e-4)
    short = ~LONG & (split.folds == 3)
    misses = np.square(predict(~short, 1e-6) - y).sum(1)
    assert_allclose(read(x, y, split).short(1e-6).errors["y"][short], misses[short], atol=1e-5)
    whole = np.c_[np.ones(400), x] @ read(x, y, split).coefficients(1e-6)
    assert_allclose(whole, predict(np.ones(400, bool), 1e-6), atol=1e-6)


def test_a_fold_s_own_targets_have_no_part_in_its_predictions():
    x, y, split = problem()
    own = LONG & (split.folds == 4)
    before, after = (read(x, t, split).heldout().predicted["y"] for t in (y, np.where(own[:, None], 30 - 5 * y, y)))
    assert_allclose(after[own], before[own], atol=1e-7)
    assert np.abs(after - before).max() > 0.1


def test_sites_can_be_read_alone_and_their_units_do_not_matter():
    x, y, split = problem()
    widths, louder = {"a": 15, "b": 25}, np.c_[1e5 * x[:, :15], x[:, 15:]]
    assert_allclose(*(read(v, y, split, widths).heldout().predicted["y"] for v in (x, louder)), atol=1e-6)
    alone = read(x[:, 15:], y, split).heldout().predicted["y"]
    assert_allclose(read(x, y, split, widths, "b").heldout().predicted["y"], alone, atol=1e-6)


def test_transfer_fits_short_contexts_and_scores_long_ones():
    x, dust = np.random.default_rng(0).normal(size=(2, 400, 1))
    split = split_long(np.ones(400), np.arange(400), LONG, 0)
    only_long = np.c_[x, 1e-9 * dust + LONG[:, None]]  # as a later position's embedding
    assert_allclose(read(only_long, 2 * x + 3 * LONG[:, None], split).transfer().errors["y"][LONG], 9, rtol=1e-3)


def test_equal_contexts_are_one_row_and_long_ones_are_grouped_by_prefix():
    process = ms.catalog.mess3()
    tokens = process.sample(300, 8)
    contexts = given_contexts(process, tokens)
    truth = truth_of(contexts)
    words = contexts.words(truth.rows)
    every = contexts.words()
    assert sorted(words) == sorted(set(every))
    assert_allclose(truth.weights, [every.count(word) / len(every) for word in words])
    assert truth.long.tolist() == [len(word) > 6 for word in words]
    pairs = {(word[:7], group) for word, group in zip(words, truth.groups, strict=True) if len(word) > 6}
    assert len(pairs) == len({prefix for prefix, _ in pairs}) == len({group for _, group in pairs})
    folds = split_long(truth.weights, truth.groups, truth.long, 0).folds
    assert len(set(zip(truth.groups[truth.long], folds[truth.long], strict=True))) == len(pairs)


@pytest.mark.parametrize("groups", [30, 300])
def test_intervals_hold_about_95_times_in_100(groups):
    random, inside = np.random.default_rng(0), 0
    for _ in range(2000):
        top, bottom = random.gamma(2, size=groups) * random.gamma([[1], [2]], size=(2, groups))
        low, high = ratio_and_interval(top, bottom)[1]
        inside += low < 0.5 < high
    assert 0.92 < inside / 2000 < 0.98
