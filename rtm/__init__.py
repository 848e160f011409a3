"""Models of bags of words and of dense features, as scikit-learn estimators.

The SVMs are in `rtm.baselines`, so that importing this package does not load numba.
"""

import lazy_loader

# Imported on first use, so that building folds does not load scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
