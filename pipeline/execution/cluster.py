"""Per-video work on Dask distributed, over a shared file system."""

import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.execution.process import place_kernels
from pipeline.execution.sandbox import Call, Sandboxes
from pipeline.storage.text import say

Submit = Callable[[Callable[..., Any], Call], Future[Any]]
_CONNECT_SECONDS = 5
_sandboxes = Sandboxes()  # one set per Dask worker


@contextmanager
def connect(address: str, cache_root: Path) -> Iterator[Submit]:
    try:
        from distributed import Client
    except ImportError:
        raise PipelineError('--cluster needs Dask; install the extra with: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PipelineError(f"no Dask scheduler answers at {address} ({error}); start `dask scheduler`") from None
    with client:
        if not client.nthreads():
            say(f"{address} has no workers yet; waiting for `dask worker {address}`")
        executor = client.get_executor(pure=False)
        yield lambda function, call: executor.submit(_run_on_worker, function, call, cache_root)


def _run_on_worker(function: Callable[..., Any], call: Call, cache_root: Path) -> Any:
    for path in (cache_root, *call.reads):
        if not path.exists():
            raise PipelineError(
                f"the Dask worker on {socket.gethostname()} cannot see {path}; "
                "mount the collection and --workdir at the same paths on every machine"
            )
    place_kernels(cache_root)
    return _sandboxes.run(function, call)
