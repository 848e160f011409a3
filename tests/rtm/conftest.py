import numpy as np
import pytest
from scipy.special import softmax
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def one_blas_thread():
    """Threads only spin on matrices this small."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def plant():
    """Return a function that draws counts from a Replicated Softmax with one topic per class."""

    def draw(labels, *, n_words=40, length=60, strength=0.7, seed=0):
        rng = np.random.default_rng(seed)
        word_logits = strength * rng.normal(size=(np.max(labels) + 1, n_words))
        return rng.multinomial(length, softmax(word_logits, axis=1)[labels]).astype(np.float64)

    return draw
