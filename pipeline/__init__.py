"""From videos to counts, models and predictions. `__init__.pyi` lists the public names."""

import lazy_loader

# Imported on first use, so that a worker or a run with nothing to do pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
