"""Find out what a sequence model has learned about the process behind its data.

Each name is imported on first use, so `import mixedstate` is instant and only networks load torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "process.ghmm": ["GHMM"],
    "process.markov": ["markov_approximation"],
    "process.quantum": [
        "from_kraus",
        "from_tomography",
        "liouville",
        "density_matrix",
        "bloch_vector",
        "bloch_basis",
        "purity",
    ],
    "process.structure": [
        "minimize",
        "reduction",
        "equivalent",
        "change_basis",
        "restart",
        "hankel",
        "hankel_singular_values",
        "next_token_kernel",
        "is_hmm",
        "is_unifilar",
        "is_stationary",
        "is_ergodic",
    ],
    "process.composition": ["mixture", "product", "noisy", "from_hmm"],
    "process.files": ["load_process", "save_process"],
    "process.spec": ["resolve_process"],
    "process.tokens": ["read_tokens"],
    "process.automaton": ["mixed_states"],
    "process.causal": ["causal_states", "epsilon_machine", "is_sufficient"],
    "process.measures": [
        "block_entropy",
        "belief_entropy",
        "myopic_entropy",
        "entropy_rate",
        "statistical_complexity",
        "excess_entropy",
    ],
    "experiments.describe": ["describe"],
    "experiments.inference": ["infer"],
    "probes.fit": ["fit_probe"],
    "experiments.pipeline": ["run"],
    "experiments.folder": ["load_run", "Run"],
    "experiments.settings": ["Settings"],
    "experiments.outside": ["probe"],
    "experiments.interventions": ["intervene"],
    "experiments.sweeps": ["sweep", "reproduce"],
    "experiments.redraw": ["redraw"],
    "networks.outside": ["wrap"],
    "networks.checkpoints": ["from_transformer_lens", "to_transformer_lens", "load_network"],
}
_HOME = {name: home for home, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "catalog":
        return import_module("mixedstate.process.catalog")
    if name not in _HOME:
        raise AttributeError(f"module 'mixedstate' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"mixedstate.{_HOME[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return ["catalog", *_HOME]
