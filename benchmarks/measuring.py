"""Running commands and printing what they cost."""

import os
import resource
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import av
import psutil

from tests.support import command


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    largest_process_mb: float
    all_processes_mb: float
    output: str


def measure(words):
    """Of a command and its children, from process start. It must succeed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak, polls = time.perf_counter(), 0, 0
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=errors, stdin=subprocess.DEVNULL)
        while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
            if (polls := polls + 1) % 25 == 0:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            time.sleep(0.02)
        wall, (_, status, usage) = time.perf_counter() - start, ended
        output.seek(0), errors.seek(0)
        if status:
            raise SystemExit(f"{words} failed:\n{errors.read()}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, peak / 2**20, output.read())


def measure_task(task, folder, **flags):
    """With the cache and the results under `folder`."""
    return measure(command(task, workdir=folder / "work", output_dir=folder / task, **flags))


def cpu_seconds(function, *arguments):
    """With those of any program that it runs."""

    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = used()
    function(*arguments)
    return used() - start


def bare_decode(path):
    """The floor: picture and sound decoded on one thread, and thrown away."""
    with av.open(path) as container:
        streams = [*container.streams.video[:1], *container.streams.audio[:1]]
        for stream in streams:
            stream.cctx.thread_count = 1
        for packet in container.demux(streams):
            with suppress(av.FFmpegError):
                packet.decode()


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
    print()
