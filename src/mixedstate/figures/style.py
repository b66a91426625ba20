"""The look that all figures share, applied without touching matplotlib's global settings."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import wraps
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

INK, MUTED, FAINT = "#20222e", "#6b6e80", "#c9cbd6"
BLUE, RED, GREY, AMBER, TEAL, VIOLET = "#1560e0", "#d6204b", "#9a9daf", "#f08a00", "#00a39b", "#9229d1"
GREEN, BROWN = "#4f9a00", "#96602d"
# One thing has one colour in every figure.
COLOURS = {
    "beliefs": BLUE,
    "hidden": VIOLET,
    "next_token": AMBER,
    "log_next_token": BROWN,
    "markov_3": RED,
    "constrained": GREEN,
    "recent": TEAL,
    "untrained": GREY,
    "ideal": INK,
}
DPI = 200

_SETTINGS: Any = {
    "text.parse_math": False,  # a symbol such as $x$ is text
    "text.usetex": False,
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or each drawing measures every label to place it
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.facecolor": "white",
    "pdf.fonttype": 42,
}


def styled[**Arguments, Result](draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function that makes or renders a figure."""

    @wraps(draw)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(_SETTINGS):
            return draw(*args, **kwargs)

    return wrapped


def colours_of(names: Iterable[str]) -> list[Any]:
    """Each one's own colour, or else the next of some that nothing else has."""
    others = cycle(matplotlib.colormaps["tab20b"]([2, 14, 6, 10, 18, 0, 12, 4, 8, 16]).tolist())
    return [COLOURS.get(name) or next(others) for name in names]


def shortened(text: str, most: int = 20) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def log_scale(axis: matplotlib.axis.Axis) -> None:
    """Make an axis that already has its data logarithmic, with labels in plain text."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    axis.set_major_formatter(lambda value, _: f"{value:g}".replace("e-0", "e-"))
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5) if high > 3 * low else "all"))
    axis.set_minor_locator(NullLocator())


@styled
def render(figure: Figure, kind: str = "png", dpi: int = DPI) -> bytes:
    """The bytes of a PNG, PDF or SVG file."""
    if engine := figure.get_layout_engine():  # savefig would draw everything twice, for each file
        engine.execute(figure)
        figure.set_layout_engine(None)
    buffer = BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def data_url(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
