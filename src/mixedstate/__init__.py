"""Find out what a sequence model has learned about the process behind its data.

The public names are listed in `__init__.pyi`. Each is imported on first use, so only networks load torch.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
