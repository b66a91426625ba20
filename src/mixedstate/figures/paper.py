"""The paper's Figures 2 to 8, from a grid of runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mixedstate.figures.geometry import draw_cloud
from mixedstate.figures.panels.layout import Geometry
from mixedstate.figures.panels.probes import cloud, stored_view
from mixedstate.figures.run import BARS, bar_scores, cloud_note, network_name
from mixedstate.figures.style import COLOURS, FAINT, INK, MUTED, log_scale, styled
from mixedstate.probes.intervals import mean_and_margin
from mixedstate.results.types import Results

PROCESS_NAMES = {
    "mess3": "Mess3 (classical)",
    "bloch_walk": "Bloch Walk (quantum)",
    "frdn": "FRDN (quantum)",
    "moon": "Moon (post-quantum)",
}
_MAIN_PROCESSES, _MAIN_NETWORKS = ("mess3", "bloch_walk", "moon"), ("transformer", "lstm")


@dataclass(frozen=True)
class Cell:
    """One process and one network: each seed's results, and the first seed's geometry."""

    results: Sequence[Results]
    geometry: Geometry


Grid = Mapping[tuple[str, str], Cell]  # by (process, network)


def paper_figures(grid: Grid) -> Iterator[tuple[str, Callable[[], Figure]]]:
    """How to make each figure for which the grid has cells, by its file name."""

    def rows(processes: Sequence[str], networks: Sequence[str]) -> list[str]:
        return [process for process in processes if all((process, network) in grid for network in networks)]

    if main := rows(_MAIN_PROCESSES, _MAIN_NETWORKS):
        yield "figure2", partial(_geometries, grid, main, _MAIN_NETWORKS)
    if "bloch_walk" in main:
        yield "figure3", partial(_emergence, [grid["bloch_walk", network] for network in _MAIN_NETWORKS])
    if main:
        yield "figure4", partial(_cosines, grid, main)
    for number, network in enumerate(("transformer", "lstm", "rnn", "gru"), 5):
        if processes := rows(list(PROCESS_NAMES), [network]):
            yield f"figure{number}", partial(_geometries, grid, processes, [network])


@styled
def _geometries(grid: Grid, processes: Sequence[str], networks: Sequence[str]) -> Figure:
    side, width, height = (2.6, 2.7 * (1 + len(networks)) + 2.1 + 1.1 * len(networks), 2.75 * len(processes) + 0.8)
    figure = Figure(figsize=(width, height))

    def place(left: float, bottom: float, across: float, up: float) -> Axes:
        return figure.add_axes((left / width, bottom / height, across / width, up / height))

    for row, process in enumerate(processes):
        bottom, cells = height - 0.35 - side - 2.75 * row, [grid[process, network] for network in networks]
        for column, cell in enumerate([cells[0], *cells]):
            axes = place(0.4 + 2.7 * column, bottom, side, side)
            cloud(cell.geometry, learned=bool(column))(axes)
            if not row:
                axes.set_title(network_name(networks[column - 1]) if column else "Ideal observer")
            if not column:
                axes.set_ylabel(PROCESS_NAMES[process], size=10)
        axes = place(1 + 2.7 * (1 + len(networks)), bottom + 0.3, 1 + 1.1 * len(networks), side - 0.45)
        for group, cell in enumerate(cells):
            for offset, (bar, (_, colour)) in enumerate(BARS.items(), -1):
                values = [scores["rmse"] for results in cell.results if (scores := bar_scores(results, bar))]
                mean, margin = mean_and_margin(values)
                x = group + 0.29 * offset
                axes.bar(x, mean, 0.26, yerr=margin or None, color=colour, ecolor=INK)
                axes.annotate(
                    f"{mean:.2g}", (x, mean + margin), (0, 2), textcoords="offset points", ha="center", size=7.5
                )
        axes.set_xticks(range(len(networks)), [network_name(network) for network in networks])
        axes.set(ylabel="the paper's RMSE", ylim=(0, None))
    figure.text(0.4 / width, 0.12 / height, cloud_note(cells[0].results[0]), color=MUTED, size=8)
    figure.legend(
        handles=[Patch(color=colour, label=label) for label, colour in BARS.values()], loc="lower right", ncols=3
    )
    return figure


@styled
def _emergence(cells: Sequence[Cell]) -> Figure:
    figure = Figure(figsize=(11, 6))
    geometry, history = cells[0].geometry, cells[0].results[0].history
    for column, frame in enumerate(np.unique(np.linspace(0, len(history) - 1, 5).round()).astype(int)):
        axes = figure.add_axes((0.02 + 0.194 * column, 0.57, 0.185, 0.185 * 11 / 6))
        learned = geometry["shown_learned"][frame, -1]
        draw_cloud(axes, stored_view(geometry), geometry["shown_true"], geometry["shown_weights"], learned)
        axes.set_title(f"step {history[frame].step:,}", size=9, pad=2)
    figure.text(0.02, 0.96, "Bloch Walk, as the transformer comes to hold it", weight="bold", size=11)
    by_step, by_loss, by_site = figure.subplots(
        1, 3, sharey=True, gridspec_kw={"left": 0.07, "right": 0.98, "top": 0.52, "bottom": 0.16, "wspace": 0.1}
    )
    for cell, dashes in zip(cells, ("-", "--"), strict=True):
        for seed, results in enumerate(cell.results):
            history = results.history
            for target, key in (("beliefs", "rmse"), ("markov_3", "markov_rmse")):
                look = {"color": COLOURS[target], "ls": dashes, "marker": "o", "ms": 3, "alpha": 0.25 if seed else 1}
                errors = np.array([frame[key] for frame in history]) / history[0][key]
                by_step.plot([frame.step for frame in history], errors, **look)
                by_loss.plot([max(frame.excess, 1e-12) for frame in history], errors, **look)
                sites = [*(scores[target] for scores in results.sites.values()), bar_scores(results, target)]
                errors = np.array([scores["rmse"] for scores in sites if scores], float) / history[0][key]
                by_site.plot([*range(len(sites) - 1), len(cells[0].results[0].sites)], errors, **look)
    layers = len(cells[0].results[0].sites) - 2
    by_site.set_xticks(range(layers + 3), ["input", *(f"L{at + 1}" for at in range(layers)), "norm", "all"])
    by_step.set(xlabel="step", ylabel="the paper's RMSE, over the untrained network's")
    by_loss.set(xlabel="excess loss (nats)")
    by_site.set(xlabel="site")
    log_scale(by_step.yaxis)
    log_scale(by_loss.xaxis)
    keys = {
        "Transformer": (MUTED, "-"),
        "LSTM": (MUTED, "--"),
        "Beliefs": (COLOURS["beliefs"], "-"),
        "Markov-3 beliefs": (COLOURS["markov_3"], "-"),
    }
    handles = [Line2D([], [], color=colour, ls=dashes, label=label) for label, (colour, dashes) in keys.items()]
    figure.legend(handles=handles, loc="lower center", ncols=4)
    return figure


@styled
def _cosines(grid: Grid, processes: Sequence[str]) -> Figure:
    figure = Figure(figsize=(3.3 * len(processes) + 0.8, 6.8), layout="constrained")
    for network, row in zip(_MAIN_NETWORKS, figure.subplots(2, len(processes), squeeze=False), strict=True):
        for process, axes in zip(processes, row, strict=True):
            cell = grid[process, network]
            for target, name in (("markov_3", "Markov-3 beliefs"), ("beliefs", "Beliefs")):
                colour = COLOURS[target]
                scores = [found["cosine_r2"] for results in cell.results if (found := bar_scores(results, target))]
                mean, margin = mean_and_margin(scores)
                label = f"{name}, R² {mean:.4f}" + (f" ± {margin:.1g}" if margin else "")
                pairs = cell.geometry[f"cosines_{target}"]
                axes.plot(*pairs.T, ".", ms=3, mew=0, color=colour, alpha=0.35, rasterized=True)
                axes.plot([], [], "o", ms=4, color=colour, label=label)
            axes.axline((0, 0), slope=1, color=FAINT, linewidth=0.8, zorder=0)
            axes.set_title(f"{PROCESS_NAMES[process]}, {network_name(network)}", size=9.5)
            axes.legend(loc="lower right", bbox_to_anchor=(0.95, 0), handletextpad=0)
    figure.supxlabel("cosine between two contexts' true beliefs (R² is over all pairs; a sample is drawn)", size=9.5)
    figure.supylabel("cosine between the beliefs read from the network", size=9.5)
    return figure
