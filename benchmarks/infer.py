"""`infer` against sofic's CSSR and hmmlearn, on 300,000 tokens of five processes.

Excess is the loss on fresh tokens less the true process's, in nats a token. hmmlearn is told the true
dimension, and keeps the best of five restarts with its default ten iterations, which is its quickest use.
`--converged` lets each restart take up to 300 iterations instead, which is far slower.
"""

import sys
import time

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from measure import table
from sofic.generators.epsilon_inference import cssr

import mixedstate as ms

TOKENS = 300_000
SEEDS = range(1000, 1005)
ITERATIONS = 300 if "--converged" in sys.argv else 10
PROCESSES = {
    "Even": ms.catalog.even(),
    "Z1R": ms.catalog.z1r(),
    "RRXOR": ms.catalog.rrxor(),
    "Mess3": ms.catalog.mess3(),
    "Bloch Walk": ms.catalog.bloch_walk(beta=3),
}


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def hmmlearn(tokens, states):
    fits = [
        CategoricalHMM(states, implementation="scaling", n_iter=ITERATIONS, random_state=seed).fit(tokens[:, None])
        for seed in range(5)
    ]
    return max(fits, key=lambda fit: fit.monitor_.history[-1])


def machine_process(machine, symbols):
    states = {state: index for index, state in enumerate(machine.states())}
    transitions = np.zeros((symbols, len(states), len(states)))
    for source, target, edge in machine.to_networkx().edges(data=True):
        transitions[edge["emission"], states[source], states[target]] += edge["prob"]
    return ms.GHMM(transitions)


def excess(process, found, fresh):
    return (process.log_probability(fresh) - found.log_probability(fresh)) / len(fresh)


def main():
    ms.infer(PROCESSES["Mess3"].sample(1, 1000))  # loads the kernels
    ours, peers = [], []
    for name, process in PROCESSES.items():
        fresh = process.sample(1, 1_000_000, seed=1)[0]
        samples = [process.sample(1, TOKENS, seed)[0] for seed in SEEDS]
        results, times = zip(*(timed(ms.infer, tokens) for tokens in samples), strict=True)
        excesses = [excess(process, result.process, fresh) for result in results]
        found = " ".join(str(result.dimension) for result in results)
        ours.append([name, ms.minimize(process).dimension, found, max(excesses), max(times)])

        machine, cssr_time = timed(cssr, samples[0].tolist())
        machine = machine_process(machine, len(process.symbols))
        fit, hmm_time = timed(hmmlearn, samples[0], process.dimension)
        hmm_excess = (process.log_probability(fresh) - fit.score(fresh[:, None])) / len(fresh)
        speed = min(cssr_time, hmm_time) / times[0]
        accuracy = [excesses[0], excess(process, machine, fresh), hmm_excess]
        peers.append([name, times[0], cssr_time, hmm_time, speed, *accuracy, machine.dimension])
    table(["Process", "Minimal dimension", f"Found, {len(SEEDS)} samples", "Worst excess", "Worst seconds"], ours)
    header = ["Process", "infer s", "CSSR s", "hmmlearn s", "Speed-up on the faster"]
    table([*header, "infer excess", "CSSR excess", "hmmlearn excess", "CSSR states"], peers)


if __name__ == "__main__":
    main()
