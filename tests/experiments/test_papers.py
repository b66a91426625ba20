import json

import numpy as np
import pytest

import mixedstate as ms
from mixedstate.cli import main
from mixedstate.experiments.papers.paper import Claim, Paper, paper_table
from mixedstate.experiments.papers.table import PAPERS
from mixedstate.experiments.sweep import entry
from mixedstate.experiments.sweep.worker import attempt

TINY = {
    "belief-geometry": {"width": 8, "context": 6},
    "constrained": {"width": 8, "context": 6},
    "factored": {"width": 9, "context": 2},
    "in-context": {"width": 8, "context": 101, "layers": 1},
}


@pytest.fixture
def here(monkeypatch, tmp_path):
    """Runs in this program, without their own pictures."""
    monkeypatch.setattr(entry.Workers, "run", lambda _, jobs, __: list(map(attempt, jobs)))
    monkeypatch.setattr(ms.Run, "draw", lambda run: (run.path / "report.html").touch())
    monkeypatch.setattr("mixedstate.experiments.run.contexts._SAMPLED_ROWS", 2000)
    monkeypatch.setattr("mixedstate.experiments.run.contexts.TREE_LIMIT", 5000)
    monkeypatch.chdir(tmp_path)


def check_whole(done, name):
    assert not done.failures
    assert all(row[2] and np.isfinite(float(row[2])) for row in done.claims()[1:]), done.claims()
    assert all((done.path / f"{picture.name}.pdf").exists() for picture in PAPERS[name].pictures)
    assert PAPERS[name].title in (done.path / "report.html").read_text()


@pytest.mark.parametrize("name", TINY)
def test_every_claim_is_measured_and_every_figure_drawn(name, here):
    done = ms.reproduce(name, seeds=1, steps=4, **TINY[name])
    check_whole(done, name)
    assert done.path.name.startswith(name) and "Holds?" in repr(done)
    assert any(row[-1].startswith("Did not learn (") for row in done.claims())


def test_a_language_model_is_probed_once_and_not_mixed_with_another(here, tmp_path, monkeypatch):
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "F": 1, "Q": 2, "V": 3}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path / "model")
    config = transformers.GPT2Config(vocab_size=4, n_embd=8, n_layer=2, n_head=1, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    asked = {"paper": "pretrained", "model": "model", "context": 400, "sequences": 3}
    check_whole(done := ms.reproduce("out", **asked), "pretrained")
    assert " to " in done.claims()[1][3]
    monkeypatch.setattr(entry, "probe", None)
    assert ms.reproduce("out", **asked).claims() == done.claims()
    with pytest.raises(ms.InputError, match="another model or length"):
        ms.reproduce("out", **asked | {"context": 401})


def test_a_claim_is_tested_in_each_seed_that_learned(parity_run):
    class Seed:
        def __init__(self, seed, **changes):
            self.results = parity_run.results.replace(seed=seed, **changes)

    claims = [Claim("", "", ["a"], lambda r: r.seed, least) for least in (0, 2, 9)]
    paper = Paper("", dict, [*claims, Claim("", "", ["b"], len)], [], 1, "")
    table = paper_table(paper, {"a": [Seed(1), Seed(2), Seed(3), Seed(100, verdict="not_learned")]})
    assert table[1][2:4] == ["2", "-0.484 to 4.48"]
    outcomes = [f"{held}; 1 did not learn" for held in ("Yes", "In 2 of 3 seeds", "No")]
    assert [row[-1] for row in table[1:]] == [*outcomes, "Not measured"]


def test_the_command_passes_on_only_the_settings_given(here, tmp_path):
    assert (
        main(
            [
                "reproduce",
                "Constrained",
                "--out",
                "a",
                "--seeds",
                "1",
                "--seed",
                "2",
                "--steps",
                "2",
                "--width",
                "4",
                "--context",
                "3",
            ]
        )
        == 0
    )
    settings = [row["settings"] for row in json.loads((tmp_path / "a/sweep.json").read_text())["runs"]]
    assert {(s["seed"], s["width"], s["layers"]) for s in settings} == {(2, 4, 1)}
    assert {s["heads"] for s in settings} == {1, 2}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"paper": "factorised"}, "Did you mean 'factored'"),
        ({"paper": "pretrained", "steps": 5}, "no setting 'steps'"),
        ({"paper": "constrained", "model": "x"}, "no setting 'model'"),
        ({"paper": "constrained", "width": [8, 16]}, "width is a list"),
    ],
)
def test_bad_requests(asked, message, here):
    with pytest.raises(ms.InputError, match=message):
        ms.reproduce(**asked)
