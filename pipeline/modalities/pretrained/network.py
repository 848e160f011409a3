"""Running an exported network in ONNX Runtime, on the processor or a GPU."""

import logging
import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline.errors import PipelineError, WorkerLostError
from pipeline.execution.sandbox import Call, Sandboxes
from pipeline.modalities.base import Device
from pipeline.modalities.pretrained.weights import Weights, assets_folder, first_line, require, say_once
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.locks import locked
from pipeline.storage.lookup import exists
from pipeline.storage.releases import NETWORKS, releases
from pipeline.storage.text import say

_VERSION = 1  # raise it when the same weights would give another graph
_CPU, _GPU = "CPUExecutionProvider", "CUDAExecutionProvider"
SHIPPED = Path(__file__).with_name("shipped")


@dataclass(frozen=True)
class Graph:
    weights: Weights
    part: Literal["image", "video", "text", "sound", "encoder", "decoder"]
    in_8_bits: bool = False
    layers: int = 0  # of a sound network

    @property
    def file(self) -> Path:
        key = key_of(_VERSION, releases(*NETWORKS), self.weights.digest, self.in_8_bits, self.layers)
        return assets_folder() / f"{self.part}-{key}.onnx"

    @property
    def shipped(self) -> Path:
        """Where its graph is, if the package has it."""
        return SHIPPED / f"{self.part}{self.layers or ''}-{self.weights.network_digest[:12]}.onnx.gz"

    @property
    def is_built(self) -> bool:
        """Whether it is a part of Whisper that needs no shipped graph, whatever its size."""
        return self.part in ("encoder", "decoder")

    def exported(self) -> Path:
        if not exists(self.file):
            require("onnx", "safetensors")
            if not (self.is_built or self.shipped.exists()):
                require("onnxscript", "torch", "transformers", who=f"converting {self.weights.name}", extra="convert")
            with write_errors(self.file), locked(self.file.with_suffix(".lock")):
                if not exists(self.file):
                    self._export()
        return self.file

    def for_gpu(self) -> Graph:
        return replace(self, in_8_bits=False)

    def _export(self) -> None:
        say(f"Converting the {self.part} network of {self.weights.name}, which is done once")
        try:
            with closing(Sandboxes()) as sandboxes:  # the memory that it takes goes with its process
                sandboxes.run(export_graph, Call((self, self.file)))
        except WorkerLostError as error:
            raise PipelineError(f"{self.weights.name} cannot be converted: {error}; free some memory") from None


class Network:
    """Its first batch on a GPU is a trial. By default, a GPU that fails then or later gives way to the processor."""

    def __init__(self, graph: Graph, device: Device) -> None:
        self._graph, self._device = graph, device
        self._on_gpu = device == "cuda" or (device == "auto" and not _why_no_gpu() and _claim_gpu() is not None)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.run({"input": values})[0]

    def run(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        if self._on_gpu:
            try:
                return _run(self._gpu_session, inputs)
            except Exception as error:  # ONNX Runtime's have no common class
                cause = f"the GPU cannot run {self._graph.weights.name} ({first_line(error)})"
                if self._device == "cuda":
                    raise PipelineError(f'{cause}; free the GPU, or set device = "cpu"') from None
                say(f"Using the CPU: {cause}")
                self._on_gpu = False
                vars(self).pop("_gpu_session", None)
        session = self._cpu_session
        with _weights_errors(self._graph.weights):
            return _run(session, inputs)

    @cached_property
    def _cpu_session(self) -> Any:
        file = self._graph.exported()
        try:
            return start_session(file)
        except MemoryError:
            raise
        except Exception as error:
            raise PipelineError(f"{file} cannot be loaded ({first_line(error)}); delete it and run again") from None

    @cached_property
    def _gpu_session(self) -> Any:
        session = start_session(self._graph.for_gpu().exported(), _GPU)
        if _GPU not in session.get_providers():
            raise RuntimeError("its CUDA libraries or its driver did not load")
        return session


load_network = lru_cache(maxsize=8)(Network)  # once per process; Retrain may use those of several models


def prepare(graph: Graph, device: Device) -> None:
    """Export what the workers will need, outside any video's time limit."""
    if device == "cuda" and _GPU not in import_runtime().get_available_providers():
        raise PipelineError(
            'device = "cuda" needs onnxruntime-gpu in place of onnxruntime; install that, or use "auto"'
        )
    if device != "cuda":
        graph.exported()
    if device == "auto" and (reason := _why_no_gpu()):
        say_once(f"Using the CPU: {reason}")
    elif device != "cpu":
        graph.for_gpu().exported()


def export_graph(graph: Graph, file: Path) -> None:
    import_runtime()
    from pipeline.modalities.pretrained.graphs import filled, write_network
    from pipeline.modalities.pretrained.whisper_graphs import build

    logging.disable(logging.WARNING)
    with _weights_errors(graph.weights):
        if graph.is_built:
            model = build(graph.weights, graph.part)
        elif graph.shipped.exists():
            model = filled(graph.shipped, graph.weights)
        else:
            from pipeline.modalities.pretrained.export import export

            model = export(graph.weights, graph.part, graph.layers)
        write_network(model, file, in_8_bits=graph.in_8_bits)


def import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports its use to its makers; read on import
    import onnxruntime

    return onnxruntime


def start_session(file: Path, provider: str = _CPU) -> Any:
    runtime = import_runtime()
    if provider == _GPU:
        runtime.preload_dlls()  # CUDA's libraries, where pip has installed them
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # every core already has a video of its own
    options.log_severity_level = 4  # errors come as exceptions too
    # By default, newer GPUs round the factors of float32 products to TF32's 10 bits.
    providers = [(provider, {"use_tf32": "0"} if provider == _GPU else {})]
    return runtime.InferenceSession(file, options, providers=providers, enable_fallback=False)


def _run(session: Any, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    outputs = session.run(None, inputs)
    if not np.isfinite(outputs[0]).all():
        raise ValueError("it gives values that are not finite")
    return outputs


@contextmanager
def _weights_errors(weights: Weights) -> Iterator[None]:
    """Any other error would skip one video, and then every other one in turn."""
    try:
        yield
    except PipelineError, ImportError, MemoryError:
        raise
    except Exception as error:
        raise weights.unusable(f"it cannot be run ({type(error).__name__}): {error}") from None


def _why_no_gpu() -> str:
    if not shutil.which("nvidia-smi"):
        return "no NVIDIA GPU was found"
    return "" if _GPU in import_runtime().get_available_providers() else "the GPU needs the package onnxruntime-gpu"


@cache
def _claim_gpu() -> ExitStack | None:
    """The first process of a machine to ask keeps it for life. A copy of each network per core could fill it."""
    with suppress(OSError, PipelineError), ExitStack() as held:
        held.enter_context(locked(assets_folder() / f"gpu-{socket.gethostname()}.lock", patience=0))
        return held.pop_all()
    return None
