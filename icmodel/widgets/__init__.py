"""The notebooks' explorers, which need the `lab` extra.

Each returns an ipywidgets box with a trait for each keyword argument and for its `.result`, which
is the model's. `.message` is the answer in words and `.code` the Python that rebuilds it; `.set`
and `.pin` take its keyword arguments.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
del lazy_loader
