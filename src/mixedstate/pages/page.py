"""One design for the page of a run, a sweep and a paper. It needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from mixedstate._base.atomic import write_atomically
from mixedstate.figures.panels import Geometry
from mixedstate.figures.style import DPI, data_url, render
from mixedstate.pages import tables
from mixedstate.pages.explorer import explorer_data
from mixedstate.pages.glossary import explain
from mixedstate.results.types import Results

REPORT = "report.html"
_PAGE_BYTES = 9_500_000


@dataclass(frozen=True)
class Summary:
    """The first screen: what was asked, the answer, and how sure it is."""

    title: str
    question: str
    answer: str
    confidence: str
    grounds: Sequence[str] = ()
    verdict: str = ""


@dataclass(frozen=True)
class Section:
    heading: str
    note: str = ""  # how to read it
    table: tables.Table | None = None
    left: int = 1  # the table's columns of text
    picture: str = ""
    links: Mapping[str, str] = frozendict()  # the text of a cell -> a path beside the page


class Explored(NamedTuple):
    label: str
    results: Results
    geometry: Geometry
    page: str = ""


def save_figure(figure: Figure, stem: Path, kinds: Sequence[str] = ("png", "pdf"), dpi: int = DPI) -> str:
    """Write the files, the PNG last, and return it as a data URL."""
    contents = {kind: render(figure, kind, dpi) for kind in kinds}
    for kind, content in reversed(contents.items()):
        write_atomically(stem.with_suffix(f".{kind}"), content)
    return data_url(contents["png"])


def write_page(path: Path, summary: Summary, sections: Sequence[Section], runs: Sequence[Explored]) -> None:
    """The runs that can be explored share what the rest leaves of 9.5 MB."""
    texts = [[summary.question, summary.answer, summary.confidence, *summary.grounds]]
    texts += [[part.heading, part.note, *(cell for row in part.table or [] for cell in row)] for part in sections]
    template = Environment(loader=PackageLoader("mixedstate.pages"), autoescape=True).get_template("page.html")
    fields = {"summary": summary, "sections": sections, "explained": explain(texts)}
    budget = (_PAGE_BYTES - len(template.render(explorers=[], **fields).encode())) // max(len(runs), 1)
    explorers = [
        explorer_data(run.results, run.geometry, budget) | {"label": run.label, "page": run.page} for run in runs
    ]
    write_atomically(path, template.render(explorers=explorers, **fields))
