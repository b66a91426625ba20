"""Mixed states and the measures against sofic, their growth, and the start-up of `mixedstate describe`."""

import sys
import time
import warnings
from functools import partial

import numpy as np
from measure import COMMAND, command, seconds, table
from sofic.examples.epsilon_machines import from_symbol_matrices
from sofic.generators.epsilon_machine import EpsilonMachine

import mixedstate as ms


def shuffles(size):
    """Two tokens permute the states and two test for the first, so each of 2^size - 1 subsets is a belief."""
    same = np.eye(size)
    first = np.diag(same[0])
    return ms.GHMM(np.array([np.roll(same, 1, 1), same[[1, 0, *range(2, size)]], first, same - first]) / 3)


def renewal(size):
    """A counter that a 1 resets, at the latest after `size` tokens. It has 2 * size - 1 mixed states."""
    resets = np.r_[np.random.default_rng(0).uniform(0.001, 0.02, size - 1), 1]
    return ms.GHMM([np.diag(1 - resets[:-1], 1), np.outer(resets, np.eye(size)[0])])


def in_sofic(process):
    states, symbols = range(process.dimension), range(len(process.symbols))
    start = dict(enumerate(process.initial))
    return from_symbol_matrices(states, symbols, dict(enumerate(process.transitions)), initial_distribution=start)


def against_sofic():
    rows = []
    for name, process in {"rrxor": ms.catalog.rrxor(), "renewal, 40": renewal(40), "shuffles, 9": shuffles(9)}.items():
        peer, states = in_sofic(process), ms.mixed_states(process)
        start = time.perf_counter()
        found, theirs = peer.mixed_state_presentation(), time.perf_counter() - start
        assert states.complete and len(states) == len(list(found.states()))
        ours = seconds(lambda: ms.mixed_states(process).recurrent, 5)  # noqa: B023 (sofic finds these too)
        rows.append([name, len(states), ours, theirs, theirs / ours])
    table(["Mixed states of", "States", "Ours, s", "sofic, s", "Times faster"], rows)


def growth():
    rows = []
    cases = [("shuffles, all", shuffles(size), 2**size) for size in (10, 13, 17)]
    cases += [("Mess3, truncated", ms.catalog.mess3(), 10**power) for power in (3, 4, 5)]
    for name, process, limit in cases:
        count, took = (len(ms.mixed_states(process, limit)), seconds(partial(ms.mixed_states, process, limit), 5))
        rows.append([name, process.dimension, f"{count:,}", took, 1e9 * took / count / process.dimension])
    table(["Mixed states of", "Dimension", "States", "Seconds", "ns a coordinate"], rows)


def measures():
    """sofic is handed a unifilar model. For the complexity it must minimise that model first, as we do."""
    peers = {
        "entropy_rate": lambda machine: machine.entropy_rate(),
        "statistical_complexity": lambda machine: EpsilonMachine.from_hmm(machine).statistical_complexity(),
        "excess_entropy": lambda machine: machine.excess_entropy(),
    }
    rows = []
    for name, process in {"even": ms.catalog.even(), "rrxor": ms.catalog.rrxor(), "renewal, 20": renewal(20)}.items():
        for measure, peer in peers.items():
            work = partial(getattr(ms, measure), process)
            machines = [in_sofic(process) for _ in range(4)]  # each caches its answers, so it is used once
            miss = abs(work().value - peer(machines.pop()))
            ours, theirs = seconds(work, 20), min(seconds(partial(peer, each), 1) for each in machines)
            rows.append([measure, name, ours, theirs, theirs / ours, f"{miss:.0e}"])
    table(["Measure", "Process", "Ours, s", "sofic, s", "Times faster", "Difference, bits"], rows)


def start_up():
    command(COMMAND, "describe", "mess3")  # fills the cache of kernels
    lines = ((sys.executable, "-c", "import numpy"), (COMMAND, "describe", "mess3"))
    numpy, describe = np.min([[command(*line)[0] for line in lines] for _ in range(7)], axis=0).tolist()
    table(["describe mess3, s", "import numpy, s", "Ratio"], [[describe, numpy, describe / numpy]])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    against_sofic()
    growth()
    measures()
    start_up()
