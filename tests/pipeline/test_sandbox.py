import os
import signal
import time

import psutil
import pytest

from pipeline.errors import WorkerLostError
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Workers


@pytest.fixture
def workers(tmp_path):
    workers = Workers(tmp_path, jobs=1)
    yield workers
    workers.close()


def run(workers, function, *arguments, seconds=60):
    return dict(workers.map("Test", function, {0: Call(arguments, seconds=seconds)}))[0].result()


def test_a_crash_or_a_hang_costs_one_call(workers):
    with pytest.raises(WorkerLostError, match="crashed twice"):
        run(workers, signal.raise_signal, signal.SIGKILL)
    with pytest.raises(WorkerLostError, match="time limit of 1 s"):
        run(workers, time.sleep, 60, seconds=1)
    assert run(workers, abs, -3) == 3


def test_a_worker_is_kept_between_calls_and_replaced_if_it_is_killed(workers):
    first = run(workers, os.getpid)
    assert run(workers, os.getpid) == first != os.getpid()
    os.kill(first, signal.SIGKILL)
    second = run(workers, os.getpid)
    assert second != first
    workers.close()
    assert not psutil.pid_exists(second)


def test_the_dearest_calls_start_first(workers):
    finished = dict(workers.map("Test", time.monotonic, {cost: Call((), cost=cost) for cost in (2, 9, 1, 5)}))
    assert sorted(finished, key=lambda cost: finished[cost].result()) == [9, 5, 2, 1]
