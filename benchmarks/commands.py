"""Whole commands, in turns with an earlier commit's in the same environment.

python benchmarks/commands.py COMMIT FOLDER [WORD ...]      only the jobs whose names have one of the words
"""

import subprocess
import sys
from pathlib import Path

from measure import command, in_turns, table

MIXTURE = "mess3:x=0.15,alpha=0.6 + mess3:x=0.5,alpha=0.66"
JOBS = {
    "main": ["run", "bloch_walk"],
    "paper": ["reproduce"],
    "long": ["run", MIXTURE, "--context", 128],
    "wide": ["run", "bloch_walk", "--width", 256, "--steps", 20],
}

commit, folder, here = sys.argv[1], Path(sys.argv[2]).resolve(), Path(__file__).resolve().parents[1]
if not (earlier := folder / "earlier").exists():  # with the two libraries that earlier releases also need
    source = f"git+{here.as_uri()}@{commit}"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            earlier,
            source,
            "lazy-loader",
            "plotly",
        ],
        check=True,
    )


def line(package, words, out):
    return ("env", f"PYTHONPATH={package}", sys.executable, "-m", "mixedstate", *words, "--out", out)


rows, packages = [], {"then": earlier, "now": here / "src"}
for name, package in packages.items():  # compiles the kernels
    for network in ("transformer", "lstm", "gru", "rnn"):
        warm_up = ["run", "bloch_walk", "--network", network, "--steps", 2, "--context", 6]
        command(*line(package, warm_up, folder / f"warm-up-{network}-{name}"))
for job, words in JOBS.items():
    if job in sys.argv[3:] or not sys.argv[3:]:
        lines = [line(package, words, folder / f"{job}-{name}") for name, package in packages.items()]
        (then, held), (now, holds) = in_turns(*lines, turns=(4, 2))
        rows.append([" ".join(map(str, words)), then, now, then / now, held / 1e9, holds / 1e9])
        print(*rows[-1], file=sys.stderr, flush=True)
table(["Command", f"{commit}, s", "Now, s", "Times as fast", f"{commit}, peak GB", "Now, peak GB"], rows)
