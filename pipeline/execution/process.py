"""How a process does numerics: on one thread, and with somewhere to keep its compiled kernels."""

import os
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from platformdirs import user_cache_path

from pipeline.storage.files import account

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def one_thread() -> AbstractContextManager[object]:
    """Limit the libraries that are loaded by now. More threads would change the rounding, and results with it."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


def one_thread_permanently() -> None:
    """Limit the libraries of a worker, before any is loaded. Every core already has a video of its own."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))


def set_kernel_cache(cache_root: Path) -> None:
    """numba keeps kernels beside their source or in the home folder. With a read-only home, use the work folder."""
    try:
        tempfile.TemporaryFile(dir=user_cache_path("numba", ensure_exists=True)).close()
    except OSError:
        # Each account has its own, since loading a kernel runs it.
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_root / f"kernels-{account()}"))
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()
