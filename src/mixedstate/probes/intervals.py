"""Uncertainty over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of Student's 95% interval for it, which is 0 for a single value."""
    if len(values) < 2:
        return float(values[0]), 0.0
    return float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5)
