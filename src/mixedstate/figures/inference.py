"""The evidence for an inferred process."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mixedstate.figures.geometry import draw_cloud, view_of
from mixedstate.figures.style import BLUE, GREY, RED, log_scale, styled
from mixedstate.process.contexts import sequence_contexts
from mixedstate.process.ghmm import GHMM


@styled
def inference_figure(
    process: GHMM, values: np.ndarray, noise: float, loss: float, markov: Mapping[int, float], loss_name: str
) -> Figure:
    """Singular values against their noise, the loss beside Markov chains', and the process's beliefs."""
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    spectrum, losses, cloud = figure.subplots(1, 3)

    shown = np.maximum(values[: max(12, 2 * process.dimension)], noise / 100)
    spectrum.axhspan(noise / 200, noise, color=GREY, alpha=0.18, linewidth=0)
    spectrum.axhline(noise, color=RED, linewidth=1, label="noise level")
    spectrum.scatter(np.arange(len(shown)) + 1, shown, s=18, c=np.where(shown > noise, BLUE, GREY), zorder=3)
    log_scale(spectrum.yaxis)
    spectrum.set(
        title="Hankel singular values", xlabel="component", ylim=(min(shown.min(), noise) / 2, max(2, 2 * noise))
    )

    losses.plot(list(markov), list(markov.values()), "o-", color=GREY, markersize=4, label="Markov chains")
    losses.axhline(loss, color=BLUE, label=f"inferred, dimension {process.dimension}")
    if min(loss, *markov.values()) > 0 and max(markov.values()) > 100 * loss:
        log_scale(losses.yaxis)
    else:
        losses.ticklabel_format(axis="y", useOffset=False)
    losses.set(title=loss_name[0].upper() + loss_name[1:], xlabel="Markov order", ylabel="nats a token")
    for axes in (spectrum, losses):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="best" if axes is losses else "upper right")

    contexts = sequence_contexts(process, process.sample(1000, 16))
    view = view_of(process, contexts.beliefs, contexts.probabilities)
    draw_cloud(cloud, view, view(contexts.beliefs), contexts.probabilities)
    cloud.set_title("Beliefs of the inferred process")
    return figure
