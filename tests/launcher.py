"""Runs the real `luigi` script in a process that has other people's libraries loaded already, which halves its time."""

import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

LIBRARIES = "h5py jinja2 numba pydantic.main requests scipy.stats sklearn.linear_model sklearn.neighbors sklearn.svm"
TIME_LIMIT = 240
HEEDED = {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE"}  # though Python has started already


def launch(words, cwd=None, env=None):
    """As `subprocess.run` would, with text captured. `env` adds to the environment."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/out", f"{folder}/err"]
        request = [words, str(cwd or Path.cwd()), os.environ | (env or {}), outputs]
        print(json.dumps(request), file=_server().stdin, flush=True)
        status = int(_server().stdout.readline())
        return subprocess.CompletedProcess(words, status, *(Path(name).read_text() for name in outputs))


@cache
def _server():
    return subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _serve():
    for name in LIBRARIES.split():
        import_module(name)
    for line in sys.stdin:
        if not (child := os.fork()):
            return _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    return None


def _become(words, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(name, os.O_RDWR | os.O_CREAT), number)
    signal.alarm(TIME_LIMIT)
    # What Python itself does with these when it starts.
    sys.dont_write_bytecode = bool(environment.get("PYTHONDONTWRITEBYTECODE"))
    sys.path[:0] = paths = list(filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))
    if custom := PathFinder.find_spec("sitecustomize", paths):
        custom.loader.exec_module(module_from_spec(custom))
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    _serve()
