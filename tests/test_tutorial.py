"""The tutorial runs, and prints the answers that the exercises have when worked by hand."""

import runpy
import sys
from pathlib import Path

import pytest

ANSWERS = """
[['00', '100'], ['01', '101'], ['11', '010'], ['10']]
1      transient  [ 0.667  0.333]  0 (0.333) -> 0, 1 (0.667) -> start
P(1 | 1, 10, 100, ...): [0, 1/4, 1/3, 3/8, 2/5]
Even, 011 by hand: 1/8
Even, P(011) and P(010): [1/8, 0]
Z1R, P(011) and P(000): [1/6, 0]
total at lengths 1 to 4: [1, 1, 1, 1]
after 10, belief: [1/2, 1/2, 0]
P(00 | 10) and P(00 | 01): [0, 1/2]
may 01 and 10 share a cell? False
what the next token sees of it: [0, 0]
after 1, 10, 100, 1000: [[1, 0], [1/2, 1/2], [1/3, 2/3], [1/4, 3/4]]
new beliefs at depths 0 to 7: [1, 3, 9, 27, 81, 243, 729, 2187]
vectors after 0 and 1: [[8/5, -3/5], [2/5, 3/5]]
next token after 0: [17/25, 8/25]
same process: True
[[1, 1/2, 1/2], [1/2, 17/50, 4/25], [1/2, 4/25, 17/50]]
singular values: [1.5, 0.18]
excess entropy in bits: 1 (exact)
"""


def test_the_tutorial(tmp_path, capsys, monkeypatch):
    pytest.importorskip("pygraphviz")
    monkeypatch.setattr(sys, "argv", ["course.py", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "course.py"))
    printed = capsys.readouterr().out
    assert [answer for answer in ANSWERS.splitlines() if answer not in printed] == []
    assert len(list(tmp_path.glob("*/*.png"))) == 12
