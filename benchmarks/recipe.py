"""Is the fast recipe general, fair, and the same science? Name the parts to run, or run them all.

other:   parameters that it was not tuned on
parity:  both parity processes, on five seeds
fair:    a tuned Adam on sampled tokens, given the same time and ten times that
science: the geometry and the layer profile after sampled tokens, at equal excess loss
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")  # one run on each core

import numpy as np
from measure import table

import mixedstate as ms
from mixedstate.experiments.run.plan import blank_network, plan_run
from mixedstate.networks.evaluation import Capture
from mixedstate.networks.training.loop import Trainer
from mixedstate.probes.regression.columns import spans

NETWORKS = ("transformer", "lstm", "gru", "rnn")
SAMPLED = {"targets": "sampled", "optimizer": "adam", "context": 8}


class Trained:
    def __init__(self, spec, network, **settings):
        plan = plan_run(ms.resolve_process(spec), ms.Settings(network=network, **settings))
        self.contexts = plan.contexts()
        self.network = blank_network(plan.process, plan.settings, plan.spec, None)
        trainer = Trainer(self.network, self.contexts, plan.recipe, plan.settings.seed)
        while not trainer.done:
            trainer.advance()
        self.steps, self.seconds = trainer.step, trainer.seconds
        self.weights = self.contexts.probabilities / self.contexts.depth
        self.excess = Capture(self.network, self.contexts).excess(self.weights)

    def probes(self, by_site=False):
        """{site or "all": (the probe, the beliefs that it reads)}"""
        capture = Capture(self.network, self.contexts)
        rows, values = map(np.concatenate, zip(*capture.read(list(capture.widths)), strict=True))
        values, found = values[np.argsort(rows)], {}
        for site, at in ((spans(capture.widths) if by_site else {}) | {"all": slice(None)}).items():
            probe = ms.fit_probe(values[:, at], self.contexts.beliefs, self.weights)
            found[site] = probe, probe.predict(values[:, at])
        return found


def share(job):
    trained = Trained(job[0], job[1], seed=job[2])
    return trained.excess / trained.contexts.learnable_loss


def other(pool):
    specs = ("mess3:x=0.15,alpha=0.6", "bloch_walk:alpha=1,beta=2.6", "frdn:alpha=1,lam=0.4", "moon:alpha=2,beta=0.3")
    shares = np.reshape(list(pool.map(share, product(specs, NETWORKS, [7]))), (4, 4))
    table(
        ["Share left", *NETWORKS], [[spec, *(f"{x:.4%}" for x in row)] for spec, row in zip(specs, shares, strict=True)]
    )


def parity(pool):
    cells = list(product(("rrxor", "quantum_rrxor"), NETWORKS[:3]))
    shares = np.reshape(list(pool.map(share, [(*cell, seed) for cell in cells for seed in range(5)])), (-1, 5))
    rows = [[*cell, f"{np.sum(row <= 1e-3)} of 5", f"{row.max():.4%}"] for cell, row in zip(cells, shares, strict=True)]
    table(["Process", "Network", "Leave at most 0.1%", "Worst"], rows)


def fair_cell(cell):
    fast = Trained(*cell, context=8)
    pace = {batch: Trained(*cell, **SAMPLED, batch=batch, steps=40).seconds / 40 for batch in (128, 512)}

    def adam(rate, batch, budget):
        return Trained(*cell, **SAMPLED, rate=rate, batch=batch, steps=int(budget * fast.seconds / pace[batch]))

    trials = {choice: adam(*choice, 1) for choice in product((1e-3, 3e-3, 1e-2), pace)}
    best = min(trials, key=lambda choice: trials[choice].excess)
    longer = min((adam(best[0] / slower, best[1], 10) for slower in (1, 6)), key=lambda run: run.excess)
    runs = (fast, trials[best], longer)
    scores = [f"{run.excess:.1e}, {run.probes()['all'][0].rmse:.2g} ({run.seconds:.0f} s)" for run in runs]
    return [", ".join(cell), *scores, f"{best[0]:g}, {best[1]}"]


def fair(pool):
    cells = [("bloch_walk", "transformer"), ("mess3", "gru"), ("moon", "lstm"), ("frdn", "rnn")]
    header = ["Excess loss, RMSE", "Fast recipe", "Adam, same time", "Adam, ten times", "Its rate, batch"]
    table(header, list(pool.map(fair_cell, cells)))


def science_cell(cell):
    sampled = Trained(*cell[:2], **SAMPLED, rate=cell[2], batch=256, steps=cell[3])
    low, high, trials = 20, 600, []
    for _ in range(6):  # the fast run whose loss comes nearest
        trials.append(Trained(*cell[:2], context=8, steps=round((low * high) ** 0.5)))
        low, high = (trials[-1].steps, high) if trials[-1].excess > sampled.excess else (low, trials[-1].steps)
    fast = min(trials, key=lambda run: abs(np.log(run.excess / sampled.excess)))
    probes = [run.probes(by_site=True) for run in (sampled, fast)]
    apart = np.sqrt(fast.weights @ np.square(probes[0]["all"][1] - probes[1]["all"][1]).sum(1))
    rows = [
        [
            f"{cell[0]}, {cell[1]}, {name}",
            f"{run.excess:.1e}",
            *(f"{probe.rmse:.2g}" for probe, _ in found.values()),
            f"{apart:.2g}",
        ]
        for name, run, found in zip(("sampled", "fast"), (sampled, fast), probes, strict=True)
    ]
    return ["RMSE", "Excess loss", *probes[0], "Between the two"], rows


def science(pool):
    for header, rows in pool.map(
        science_cell, [("mess3", "transformer", 2e-3, 2000), ("bloch_walk", "lstm", 3e-3, 6000)]
    ):
        table(header, rows)


if __name__ == "__main__":
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as workers:
        for part in (other, parity, fair, science):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(workers)
