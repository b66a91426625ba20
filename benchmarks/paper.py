"""`mixedstate reproduce` against the paper's training steps, then its scores over five seeds.

Give a folder to keep the runs in.
"""

import sys
import tempfile

import numpy as np
from measure import COMMAND, command, table
from plain import step_seconds

import mixedstate as ms

SYMBOLS = {"mess3": 3, "bloch_walk": 4, "frdn": 2, "moon": 3}
TARGETS = {"mess3": 0.003, "bloch_walk": 0.006, "frdn": 0.002, "moon": 0.004}

paper = 0.0
for process, symbols in SYMBOLS.items():
    for kind in ("transformer", "lstm", "gru", "rnn"):
        small = kind == "transformer" and process in ("frdn", "moon")  # Table 3
        paper += 20_000 * (20 if small else 200) * step_seconds(kind, symbols, 16 if small else 128, 100)

with tempfile.TemporaryDirectory() as scratch:
    folder = sys.argv[1] if sys.argv[1:] else scratch
    wall, _ = command(COMMAND, "reproduce", "--out", folder)
    print(
        f"The paper's steps: {paper / 3600:.0f} h. reproduce: {wall:.0f} s, or {paper / wall:,.0f} times less\n",
        flush=True,
    )
    done, rows = ms.reproduce(folder, seeds=5), []
    for label, runs in done.cells.items():
        probes = [run.results["probe"] for run in runs]
        errors = np.array([probe["rmse"] for probe in probes])
        rows.append(
            [
                label,
                f"{max(run.results['loss']['excess'] for run in runs):.1e}",
                f"{errors[0]:.2g}",
                f"{errors.min():.2g} to {errors.max():.2g}",
                f"{np.sum(errors <= TARGETS[runs[0].process.name])} of 5",
                *(f"{np.median([probe[key] for probe in probes]):.2g}" for key in ("heldout_rmse", "heldout_distance")),
                f"{np.median([run.results['controls']['untrained']['rmse'] for run in runs] / errors):.0f}",
                f"{min(probe['cosine_r2'] for probe in probes):.4f}",
            ]
        )
    header = ["Cell", "Excess, worst", "RMSE, seed 0", "RMSE, range", "On target", "Held-out RMSE", "Held-out distance"]
    table([*header, "Untrained over trained", "Cosine R², worst"], rows)
    table(done.claims()[0], done.claims()[1:])
