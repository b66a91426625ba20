"""What a notebook shows for a process, its contexts, its states and its description."""

from base64 import b64encode
from html import escape
from typing import Any

from mixedstate.figures.diagrams import INSTALL, MissingExtraError, automaton_dot, draw, generator_dot
from mixedstate.figures.process import geometry_figure
from mixedstate.figures.style import render
from mixedstate.process.automaton import MixedStates
from mixedstate.process.contexts import Contexts
from mixedstate.process.ghmm import GHMM


def _geometry(source: GHMM | Contexts | MixedStates) -> dict[str, str]:
    return {"image/png": b64encode(render(geometry_figure(source), dpi=110)).decode()}


def _diagram(source: GHMM | MixedStates) -> dict[str, str]:
    try:
        dot = generator_dot(source) if isinstance(source, GHMM) else automaton_dot(source)
        return {"image/svg+xml": draw(dot).decode()}
    except MissingExtraError:
        return {}


def _page(text: str, pictures: list[dict[str, str]]) -> str:
    sources = [
        f"data:{kind};base64,{content if kind == 'image/png' else b64encode(content.encode()).decode()}"
        for picture in pictures
        for kind, content in picture.items()
    ]
    note = "" if all(pictures) else f"<p>{escape(INSTALL)}</p>"
    images = "".join(f'<img src="{source}" style="max-width:100%;vertical-align:top">' for source in sources)
    return f"<pre>{escape(text)}</pre>{images}{note}"


def bundle(thing: Any) -> dict[str, str]:
    """{MIME type: content}. Without pygraphviz, the belief geometry stands in for a state diagram."""
    text = str(thing)
    if isinstance(thing, Contexts):
        return {"text/plain": text, **_geometry(thing)}
    if not isinstance(thing, GHMM | MixedStates):  # a description
        pictures = [_diagram(thing.process), _diagram(thing.mixed_states), _geometry(thing.process)]
        return {"text/plain": text, "text/html": _page(text, pictures)}
    if diagram := _diagram(thing):
        return {"text/plain": text, **diagram}
    geometry = _geometry(thing)
    return {"text/plain": text, "text/html": _page(text, [diagram, geometry]), **geometry}
