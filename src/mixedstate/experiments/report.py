"""A run's figures and its page, drawn from the folder alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from mixedstate.experiments import summary
from mixedstate.experiments.folder import REPORT, Run
from mixedstate.figures.explorer import explorer_data
from mixedstate.figures.run import details_figure, geometry_figure
from mixedstate.figures.style import data_url, render
from mixedstate.process.atomic import write_atomically

_PAGE_BYTES = 9_500_000
EXPLORER_NOTE = (
    "A few thousand contexts. Hover for the context; drag to zoom, or to rotate where there are three "
    "dimensions. The affine map is fitted anew for each site and step."
)


@dataclass(frozen=True)
class Section:
    heading: str = ""
    note: str = ""
    table: summary.Table | None = None
    left: int = 1  # the table's columns of text
    picture: str = ""
    explorer: bool = False
    links: Mapping[str, str] | None = None  # text -> a path beside the page


def save_figure(figure: Figure, stem: Path, kinds: Sequence[str] = ("png", "pdf")) -> str:
    """Write the files, and return the PNG as a data URL."""
    contents = {kind: render(figure, kind) for kind in kinds}
    for kind, content in contents.items():
        write_atomically(stem.with_suffix(f".{kind}"), content)
    return data_url(contents["png"])


def write_page(path: Path, sections: Sequence[Section], runs: Mapping[str, Run], least: int, **fields: Any) -> None:
    """Write a page that needs no other file. Its explorers share what is left of 9.5 MB, or get `least` each."""
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_text("utf-8")
    left = _PAGE_BYTES - len(plotly) - sum(len(section.picture) for section in sections)
    budget = max(left // max(len(runs), 1), least)
    explorers = [explorer_data(label, run.results, run.geometry, budget) for label, run in runs.items()]
    template = Environment(loader=PackageLoader("mixedstate.experiments"), autoescape=True).get_template("page.html")
    write_atomically(path, template.render(sections=sections, explorers=explorers, plotly=plotly, **fields))


def draw_run(run: Run) -> None:
    results = run.results
    transfer = results["probe"]["transfer"]
    sections = [
        Section(picture=save_figure(geometry_figure(results, run.geometry), run.path / "figure")),
        Section("Explore the geometry", EXPLORER_NOTE, explorer=True),
        Section(
            "The probe and its controls",
            "Held-out scores share their ten folds; the all-rows RMSE is the paper's. Cosines between beliefs "
            f"are kept with R² {summary.r2(results['probe']['cosine_r2'])}."
            + (
                f" Fitted to the shorter contexts alone, the probe has R² {summary.r2(transfer['r2'])} on the longest."
                if transfer
                else ""
            ),
            summary.score_table(results, full=True),
        ),
        Section(
            "By site, length and step",
            "The table gives held-out R².",
            summary.site_table(results),
            picture=save_figure(details_figure(results, run.log), run.path / "details", ["png"]),
        ),
    ]
    if results["components"]:
        note = "Dimensions hold 99% of the variance. Overlap is 0 for orthogonal subspaces and 1 for the same."
        sections.append(Section("Components", note, summary.component_table(results)))
    settings = {**run.record["settings"], **(run.record["training"] or {}), **run.record["versions"]}
    rows = [[str(key), str(value)] for key, value in settings.items() if value is not None and key != "name"]
    sections.append(Section("Settings and versions", table=[["Name", "Value"], *rows], left=2))
    fields = {"title": summary.title(results), "headlines": summary.headlines(results), "results": results}
    write_page(run.path / REPORT, sections, {"": run}, 0, **fields)
