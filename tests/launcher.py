"""Runs the real `luigi` script, and its workers, in forks of a process that has imported what they need.

Imports take most of the time of a short run. Where the way that Python starts matters, use `support.start`.
"""

import atexit
import ctypes
import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import contextmanager, suppress
from fcntl import F_DUPFD, fcntl
from functools import cache, partial
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

LIBRARIES = "faiss luigi sklearn.linear_model sklearn.neighbors sklearn.svm tqdm.auto"
PRODUCT = "pipeline", "rtm"
TIME_LIMIT = 240
HEEDED = {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE"}  # though Python has started already
_NEED_AN_EXTRA = "pipeline.modalities.pretrained.export", "pipeline.modalities.pretrained.graphs"
_PR_SET_CHILD_SUBREAPER = 36
_CAPABILITY_VERSION = 0x20080522


def launch(words, cwd=None, env=None, *, privileged=True):
    """As `subprocess.run` would, with text captured. `env` adds to the environment."""
    with launched(words, cwd, env, privileged=privileged) as run:
        return run


@contextmanager
def launched(words, cwd=None, env=None, *, privileged=True):
    """One command at a time, in the process group `pid`. Its status and its text are there after the block."""
    server, run = _server(), subprocess.CompletedProcess(words, None)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"{folder}/out", f"{folder}/err"]
        request = [words, str(cwd or Path.cwd()), os.environ | (env or {}), outputs, privileged]
        print(json.dumps(request), file=server.stdin, flush=True)
        run.pid = int(server.stdout.readline())
        try:
            yield run
            run.returncode = int(server.stdout.readline())
        finally:
            if run.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(run.pid, signal.SIGKILL)
                server.stdout.readline()
        run.stdout, run.stderr = (Path(name).read_text() for name in outputs)


@cache
def _server():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # In a group of its own, it outlives a Ctrl-C for long enough to tell how its command ended.
    return subprocess.Popen([sys.executable, "-P", __file__], env=environment, process_group=0, **pipes)


def _serve():
    """Returns only in a fork, with the program that it is to run."""
    thread_pools = _preload()
    for line in sys.stdin:
        if not (child := os.fork()):
            return _become_command(*json.loads(line), thread_pools)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _preload():
    import numba
    from threadpoolctl import ThreadpoolController

    for name in LIBRARIES.split():
        with warnings.catch_warnings(action="ignore" if name == "luigi" else None, category=DeprecationWarning):
            import_module(name)
    _forget("luigi")  # it reads the current folder's settings on import
    for package in PRODUCT:
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if module.name not in _NEED_AN_EXTRA:
                import_module(module.name)
    numba.njit(lambda: 0)()  # it loads most of itself for the first kernel
    thread_pools = ThreadpoolController()
    gc.freeze()  # or each fork would search all this for garbage
    return thread_pools


def _forget(*packages):
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


def _become_command(words, cwd, environment, outputs, privileged, thread_pools):
    os.setsid()
    print(os.getpid(), flush=True)
    for number, name in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(name, os.O_RDWR | os.O_CREAT), number)
    os.chdir(cwd)
    _set_environment(environment)
    signal.alarm(TIME_LIMIT)
    if not privileged and os.geteuid() == 0:
        assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION), (ctypes.c_uint32 * 6)()) == 0
    _heed_environment()
    if sys.platform == "linux" and (child_program := _fork_children_from_here(thread_pools)):
        return child_program
    sys.argv = words
    return partial(runpy.run_path, words[0], run_name="__main__")


def _heed_environment():
    """As Python does when it starts. A product that is replaced or altered is imported again."""
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    sys.path[:0] = paths = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    custom = PathFinder.find_spec("sitecustomize", paths)
    source = Path(custom.origin).read_text() if custom else ""
    if any(package in source or PathFinder.find_spec(package, paths) for package in PRODUCT):
        _forget(*PRODUCT)
    if custom:
        custom.loader.exec_module(module_from_spec(custom))


def _set_environment(environment):
    os.environ.clear()
    os.environ.update(environment)


def _fork_children_from_here(thread_pools):
    """Workers and resource trackers become forks of the command as it is now, before it has any threads or state.

    A spare process forks each one twice over, so that the command adopts it. Only they get a program back.
    """
    import multiprocessing.util

    from loky.backend import fork_exec

    command, lock = os.getpid(), threading.Lock()
    requests, spare_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0
    if not os.fork():
        requests.close()
        return _be_spare(spare_end, thread_pools)
    spare_end.close()

    def spawn(words, files):
        words, blocked = list(map(os.fsdecode, words)), list(signal.pthread_sigmask(signal.SIG_BLOCK, []))
        files = sorted(set(map(int, files)))
        with lock:
            socket.send_fds(requests, [json.dumps([words, files, dict(os.environ), blocked]).encode()], files)
            return int(requests.recv(32))

    # Luigi's own child processes could not adopt them, so those start theirs as usual.
    start_worker, start_tracker = fork_exec.fork_exec, multiprocessing.util.spawnv_passfds
    fork_exec.fork_exec = lambda words, files, env=None: (
        spawn(words, files) if os.getpid() == command and not env else start_worker(words, files, env)
    )
    multiprocessing.util.spawnv_passfds = lambda path, words, files: (
        spawn(words, files) if os.getpid() == command and "tracker" in words[-1] else start_tracker(path, words, files)
    )
    return None


def _be_spare(requests, thread_pools):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    with suppress(ConnectionError):
        while (message := socket.recv_fds(requests, 2**20, 64))[0]:
            request, files, *_ = message
            reading, writing = os.pipe()
            if not (parent := os.fork()):
                if child := os.fork():
                    os.write(writing, str(child).encode())
                    os._exit(0)
                for file in requests.detach(), reading, writing:
                    os.close(file)
                return _become_child(files, *json.loads(request), thread_pools)
            os.waitpid(parent, 0)
            requests.send(os.read(reading, 32))
            for file in *files, reading, writing:
                os.close(file)
    os._exit(0)


def _become_child(files, words, numbers, environment, blocked, thread_pools):
    """`words` are `python -m module ...` or `python ... -c code`, and know the open `files` by their `numbers`."""
    aside = [fcntl(file, F_DUPFD, max(*files, *numbers) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(aside, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    _set_environment(environment)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    if words[-2] == "-c":
        return partial(exec, words[-1], {})
    thread_pools.limit(limits=1)  # a worker's own way comes too late for libraries that are loaded
    sys.argv = words[2:]
    sys.modules.pop(words[2], None)
    return partial(runpy.run_module, words[2], run_name="__main__")


def _main():
    """A program ends as usual, but after its last exit handler it does not stay to take its modules apart."""
    status = None

    @atexit.register  # before any library's handler, so it runs after them
    def leave():
        if isinstance(status, int):
            for stream in sys.stdout, sys.stderr:
                if not stream.closed:
                    stream.flush()
            os._exit(status)

    try:
        _serve()()
        status = 0
    except SystemExit as ending:
        status = ending.code or 0
        raise


if __name__ == "__main__":
    _main()
