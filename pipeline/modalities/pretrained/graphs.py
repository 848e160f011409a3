"""Making a network's ONNX file. The graphs of the default weights are shipped, so those need no PyTorch.

In a shipped graph, an initialiser without values names the tensor that fills it.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from safetensors import safe_open

from pipeline.modalities.pretrained.weights import TENSORS, Weights
from pipeline.storage.files import write_bytes

TRANSPOSED = ".T"  # after the tensor's name


def filled(shipped: Path, weights: Weights) -> onnx.ModelProto:
    model = onnx.load_from_string(gzip.decompress(shipped.read_bytes()))
    with safe_open(weights.folder / TENSORS, "numpy") as tensors:
        for initialiser in model.graph.initializer:
            if source := initialiser.doc_string:
                tensor = tensors.get_tensor(source.removesuffix(TRANSPOSED))
                # Resizing repeats it if need be, as a class token is for each frame.
                values = np.resize(tensor.T if source.endswith(TRANSPOSED) else tensor, tuple(initialiser.dims))
                initialiser.CopyFrom(numpy_helper.from_array(values, initialiser.name))
    return model


def write_network(model: onnx.ModelProto, file: Path, *, in_8_bits: bool) -> None:
    if not in_8_bits:
        write_bytes(file, model.SerializeToString())
        return
    del model.graph.value_info[:]  # the quantiser infers shapes, and finds fault with the exporter's
    with tempfile.TemporaryDirectory() as folder:
        # AVX2 adds pairs of products in 16 bits, which weights of the full range would overflow.
        options = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "reduce_range": True}
        quantize_dynamic(model, made := Path(folder, "graph.onnx"), **options)
        write_bytes(file, made.read_bytes())
