"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(
            f"This needs {module}, which cannot be imported ({error}). Install it: pip install 'mixedstate[{extra}]'"
        ) from None
