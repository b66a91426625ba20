"""Objects that draw themselves in a notebook."""

from importlib import import_module
from typing import Any


class Drawable:
    """Figures import processes, not the reverse, so the drawing code is looked up when a notebook asks."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return import_module("mixedstate.figures.notebook").bundle(self)
