"""The figures of a sweep. Each can be drawn by another program, from the folder alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from mixedstate.experiments.folders import slug
from mixedstate.experiments.papers.paper import LACKING, Picture
from mixedstate.experiments.run.folder import Run
from mixedstate.experiments.sweep.folder import Sweep
from mixedstate.figures.panels import arrange
from mixedstate.figures.paper import Cell, paper_figures
from mixedstate.figures.style import DPI
from mixedstate.figures.sweep import setting_figure
from mixedstate.pages.page import save_figure
from mixedstate.pages.tables import flat_scores

_LINES = 64  # the most in a figure
_CLOUDS = (
    "Each row is a process: the ideal observer's beliefs, those read from the first seed's network, and the errors."
)
_CAPTIONS = {
    "figure2": ("Figure 2. Networks hold the belief geometry of the minimal generator", _CLOUDS),
    "figure3": ("Figure 3. The geometry over training, and by layer", "The error falls with the loss, and with depth."),
    "figure4": (
        "Figure 4. Angles between beliefs",
        "Points on the diagonal are pairs of contexts whose angle is kept.",
    ),
    "figure5": ("Figure 5. Transformer", _CLOUDS),
    "figure6": ("Figure 6. LSTM", _CLOUDS),
    "figure7": ("Figure 7. RNN", _CLOUDS),
    "figure8": ("Figure 8. GRU", _CLOUDS),
}


class Drawing(NamedTuple):
    stem: Path
    heading: str
    caption: str
    make: Callable[[], Figure]
    dpi: int = DPI
    excused: tuple[type[Exception], ...] = ()  # what `make` raises if the runs lack what it shows

    def save(self) -> None:
        with suppress(*self.excused):
            save_figure(self.make(), self.stem, dpi=self.dpi)


def run_label(sweep: Sweep, name: str, without: str = "") -> str:
    """The values that set one run apart."""
    own = {key: values[name] for key, values in sweep.varied.items() if key != without and name in values}
    return ", ".join(value if key in ("process", "network") else f"{key} {value}" for key, value in own.items())


def by_setting(sweep: Sweep) -> Iterator[Drawing]:
    for setting, values in sweep.varied.items() if not sweep.paper else ():
        lines: dict[str, dict[Any, list[dict[str, Any]]]] = {}
        for name in (name for name in sweep.runs if name in values):
            seeds = lines.setdefault(run_label(sweep, name, setting), {}).setdefault(values[name], [])
            seeds.append(flat_scores(sweep.runs[name].results))
        if setting != "method" and 0 < len(lines) <= _LINES:
            note = "Lower is better. Each point is the geometric mean over seeds, and its bar the 95% interval."
            make = partial(setting_figure, setting, lines)
            yield Drawing(sweep.path / f"by_{slug(setting)}", f"Scores against {setting}", note, make, 120)


def _arranged(picture: Picture, runs: dict[str, Run]) -> Figure:
    return arrange([picture.panels(run.results, run.geometry) for run in runs.values()], list(runs))


def published(sweep: Sweep) -> Iterator[Drawing]:
    """Those of the sweep's paper; or of Riechers, Elliott and Shai, if only the process and the network vary."""
    if sweep.paper:
        for picture in sweep.paper.pictures:
            if runs := {label: sweep.cells[label][0] for label in picture.runs if label in sweep.cells}:
                make = partial(_arranged, picture, runs)
                yield Drawing(sweep.path / picture.name, picture.heading, picture.caption, make, excused=LACKING)
        return
    grid = {(runs[0].results.process.name, runs[0].config.network): runs for runs in sweep.cells.values()}
    if len(grid) == len(sweep.cells):
        cells = {key: Cell([run.results for run in runs], runs[0].geometry) for key, runs in grid.items()}
        for name, draw in paper_figures(cells):
            yield Drawing(sweep.path / name, *_CAPTIONS[name], draw)


@cache
def drawings_in(path: str) -> dict[str, Drawing]:
    """For a worker, which draws only once every run has ended."""
    sweep = Sweep(Path(path))
    return {drawing.stem.name: drawing for drawing in [*published(sweep), *by_setting(sweep)]}
