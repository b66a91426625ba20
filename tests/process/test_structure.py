"""Minimal models, equivalence and changes of basis."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixedstate as ms
from mixedstate.process.algebra import structure
from mixedstate.process.algebra.equivalence import equivalent
from mixedstate.process.algebra.minimal import minimize, reduction
from mixedstate.process.algebra.structure import change_basis
from mixedstate.process.constructors import catalog
from mixedstate.process.ghmm import GHMM
from mixedstate.process.io.by_name import markov_approximation, mixture, product

CASES = json.loads((Path(__file__).parents[1] / "data" / "reference_values.json").read_text())["cases"]


def disguised(process, seed):
    return change_basis(process, np.random.default_rng(seed).normal(size=(process.dimension,) * 2))


def cycle(word):
    size = len(word)
    transitions = np.zeros((2, size, size))
    transitions[word, range(size), np.roll(range(size), -1)] = 1
    return GHMM(transitions, np.eye(size)[0])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_dimensions_and_word_counts(case):
    process = GHMM(case["transitions"], case["initial"], case["final"])
    for model in (process, disguised(process, 0), disguised(mixture([process, process], [0.3, 0.7]), 1)):
        minimal = minimize(model)
        assert minimal.dimension == case["minimal_dimension"]
        for each in (model, minimal):
            assert np.bincount(each.contexts(7).lengths)[1:].tolist() == case["allowed_word_counts"][:7]


@pytest.mark.parametrize("seed", [*range(25), 46, 54])  # 22, 46 and 54 have a weak direction
def test_spare_states_are_removed_in_any_basis(seed, random_hmm):
    core = random_hmm(seed, density=0.3)
    unreached = random_hmm(seed + 100, symbols=len(core.symbols))
    padded = mixture([core, core, unreached], [0.25, 0.75, 0])
    rank = np.linalg.matrix_rank(structure.hankel(core, core.dimension - 1), 1e-12)
    for process in (padded, disguised(padded, seed)):
        minimal, to_minimal, from_minimal = reduction(process)
        old, new = process.contexts(5), minimal.contexts(5)
        assert minimal.dimension == rank
        assert equivalent(minimal, core)
        assert old.words() == new.words() == core.contexts(5).words()
        assert np.array_equal(minimal.contexts(7).lengths, core.contexts(7).lengths)
        assert_allclose(old.beliefs @ to_minimal, new.beliefs, atol=1e-8)
        assert_allclose(new.beliefs @ from_minimal @ process.next_token_matrix, new.next_token, atol=1e-8)


def test_minimal_models_keep_their_coordinates():
    mess3 = catalog.mess3()
    assert minimize(mess3) is mess3
    assert_allclose(minimize(mixture([mess3, mess3])).transitions, mess3.transitions)
    assert_allclose(minimize(catalog.mess3(x=1 / 3)).transitions.ravel(), 1 / 3)


@pytest.mark.parametrize(
    ("process", "dimension"),
    [
        (mixture([catalog.coin(p) for p in np.linspace(0.1, 0.9, 20)]), 20),
        (cycle([0] * 99 + [1] + [0] * 99 + [1]), 100),
        (product([catalog.mess3(), catalog.moon(), catalog.mess3(x=1 / 3), catalog.frdn()]), 36),
        (mixture([catalog.coin(0.5), catalog.coin(0.5001)]), 2),
        (GHMM([[[0.5, 0], [0, 0]], [[0.5 - 1e-20, 0], [1, 0]], [[0, 1e-20], [0, 0]]], [1, 0]), 2),
        (change_basis(catalog.mess3(), np.diag([1e-2, 1, 1e2])), 3),
    ],
)
def test_dimensions_that_short_or_likely_words_do_not_show(process, dimension):
    assert minimize(process).dimension == dimension


@pytest.mark.parametrize(("beta", "order", "dimension"), [(20, 3, 43), (51**0.5, 4, 171)])
def test_the_errors_of_weak_directions_are_not_taken_for_others(beta, order, dimension):
    assert minimize(markov_approximation(catalog.bloch_walk(beta=beta), order)).dimension == dimension


@pytest.mark.parametrize("seed", range(8))
def test_spare_states_of_larger_models_are_removed_in_any_basis(seed, random_hmm):
    core = random_hmm(seed, states=30, symbols=2, density=1)
    padded = mixture([core, core, random_hmm(seed + 100, symbols=2)], [0.25, 0.75, 0])
    assert minimize(disguised(padded, seed)).dimension == 30


@pytest.mark.parametrize("symbols", [2, 3])
def test_round_off_in_a_large_dense_basis_is_not_taken_for_directions(symbols):
    random = np.random.default_rng(1)
    core = GHMM(random.dirichlet(np.ones(200 * symbols), 200).reshape(200, symbols, 200).swapaxes(0, 1))
    assert minimize(change_basis(mixture([core, core]), random.normal(size=(400, 400)))).dimension == 200


def test_a_dimension_that_rounding_decides_is_refused():
    fading = [catalog.coin(0.5 + 10.0**-power) for power in range(1, 17)]
    with pytest.raises(ms.InputError, match="round-off"):
        minimize(mixture(fading))


@pytest.mark.parametrize("seed", range(15))
def test_the_telling_word_is_a_shortest_one(seed, random_hmm, all_words):
    process = random_hmm(seed, states=4, density=0.7, start=False)
    chain = markov_approximation(process, seed % 3)
    verdict = equivalent(disguised(process, seed), chain)
    ours, theirs = all_words(process, 4), all_words(chain, 4)
    differing = [word for word in ours if abs(ours[word].sum() - theirs[word].sum()) > 1e-12]
    word = tuple(process.encode(verdict.word))
    assert not verdict
    assert word in differing
    assert len(word) == len(differing[0])
    assert_allclose(verdict.probabilities, [ours[word].sum(), theirs[word].sum()])


def test_late_rare_and_small_differences_are_found():
    assert len(equivalent(cycle([0] * 150 + [1]), cycle([0] * 151 + [1])).word) == 151
    assert equivalent(catalog.coin(1e-12), catalog.coin(2e-12)).word == "1"
    assert not equivalent(catalog.frdn(), catalog.frdn(lam=0.49 + 1e-7))
    assert equivalent(catalog.frdn(), catalog.frdn(lam=0.49 + 1e-7), tolerance=1e-4)


def test_alphabets_are_matched_by_name_or_else_by_id():
    even = catalog.even()
    assert equivalent(even, GHMM(even.transitions[::-1], symbols="10"))
    assert equivalent(even, even.replace(symbols="ab"))
    assert equivalent(even, mixture([even], symbols="x01"))
    assert not equivalent(catalog.mess3(), catalog.bloch_walk())


def test_a_change_of_basis_maps_beliefs_and_keeps_components():
    both, basis = product([catalog.even(), catalog.sns()]), np.random.default_rng(0).normal(size=(4, 4))
    changed, tokens = change_basis(both, basis), both.sample(3, 10)
    assert_allclose(changed.beliefs(tokens), both.beliefs(tokens) @ basis)
    for name, part in both.components.items():
        assert_allclose(changed.beliefs(tokens) @ changed.components[name], both.beliefs(tokens) @ part, atol=1e-12)
    with pytest.raises(ms.InputError, match="condition number"):
        change_basis(both, np.ones((4, 4)))
    with pytest.raises(ms.InputError, match=r"must be \[4, 4\]"):
        change_basis(both, np.eye(3))


@pytest.mark.parametrize("process", [catalog.rrxor(0.3, 0.6), catalog.moon()], ids=repr)
def test_the_hankel_matrix(process, all_words):
    words = list(all_words(process, 2))
    expected = [[process.probability(past + future) for future in words] for past in words]
    assert_allclose(structure.hankel(process, 2), expected)
    values = structure.hankel_singular_values(process, 2)
    assert_allclose(values, np.linalg.svd(expected, compute_uv=False)[: len(values)], atol=1e-14)


def test_short_hankel_blocks_show_too_low_a_rank():
    ranks = [(structure.hankel_singular_values(catalog.rrxor(), n) > 1e-12).sum() for n in (1, 2, 3, 4, None)]
    assert ranks == [1, 3, 4, 5, 5]
    with pytest.raises(ms.InputError, match="hankel_singular_values"):
        structure.hankel(catalog.rrxor(), 10**9)


def test_what_the_next_token_hides():
    hidden = {name: structure.next_token_kernel(getattr(catalog, name)()) for name in catalog.__all__}
    shown = {"bloch_walk", "coin", "even", "golden_mean", "mess3", "moon", "sns"}
    assert {name for name in hidden if not len(hidden[name])} == shown
    assert_allclose(np.abs(hidden["z1r"]), np.array([[1, 1, 2]]) / np.sqrt(6))
    assert_allclose(hidden["frdn"] @ catalog.frdn().next_token_matrix, 0, atol=1e-14)


def test_restart():
    assert structure.restart(catalog.z1r(), "S1").probability("1101") == 0.5
    assert_allclose(
        structure.restart(catalog.moon(), catalog.moon().belief("ab")).belief("c"), catalog.moon().belief("abc")
    )
    with pytest.raises(ms.InputError, match="state named 'C'"):
        structure.restart(catalog.even(), "C")


@pytest.mark.parametrize(
    ("process", "properties"),
    [
        (catalog.z1r(), "hmm unifilar stationary ergodic"),
        (catalog.even().replace(initial=[0.5, 0.5]), "hmm unifilar ergodic"),
        (catalog.mess3(x=1 / 3).replace(initial=[1, 0, 0]), "hmm stationary ergodic"),
        (catalog.moon(), "stationary ergodic"),
        (disguised(catalog.even(), 0), "stationary ergodic"),
        (mixture([catalog.coin(0.1), catalog.coin(0.9)]), "hmm unifilar stationary"),
        (mixture([catalog.sns(), catalog.sns()]), "hmm stationary ergodic"),
        (mixture([catalog.coin(0.1), catalog.coin(0.9)], [1, 0]), "hmm unifilar stationary ergodic"),
        (product([catalog.z1r(), catalog.z1r()]), "hmm unifilar stationary"),
    ],
    ids=repr,
)
def test_properties(process, properties):
    names = ["hmm", "unifilar", "stationary", "ergodic"]
    assert [name for name in names if getattr(ms, f"is_{name}")(process)] == properties.split()
