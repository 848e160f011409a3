"""The installed releases of the libraries that can change a cached result. Its key names them."""

from functools import cache
from importlib import metadata
from itertools import islice

DECODING = "av", "numpy", "opencv-python-headless"
EXTRACTING = *DECODING, "librosa", "numba", "scipy"
NETWORKS = "onnxruntime", "onnxruntime-gpu", "tokenizers"
FITTING = "numba", "numpy", "scikit-learn", "scipy"
SEARCHING = ("faiss-cpu",)


@cache
def releases(*libraries: str) -> dict[str, str]:
    """Of those that are installed, and of two copies the one that is imported. It imports none of them."""
    return {name: found.version for name in libraries for found in islice(metadata.distributions(name=name), 1)}
