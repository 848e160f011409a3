"""From videos to counts, models and predictions."""

from importlib import import_module
from typing import Any

# Imported on first use: a run with nothing to do must not pay for numba, OpenCV or scikit-learn.
_EXPORTS = {
    "PipelineError": "pipeline.errors",
    "VideoClassifier": "pipeline.classifier",
    "stip_features": "pipeline.kernels.interest_points",
}
__all__ = ["PipelineError", "VideoClassifier", "stip_features"]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
