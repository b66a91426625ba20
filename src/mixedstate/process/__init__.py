"""The mathematics of processes. Nothing here imports torch or matplotlib."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["catalog"])[0]
