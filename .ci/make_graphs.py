"""Write the graphs that the package ships: those of the default networks, without their weights.

Run it after changing `export.py` or a pinned release. It needs the `convert` extra.
"""

import gzip
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper
from safetensors.numpy import load_file

from pipeline.modalities.pretrained.export import export
from pipeline.modalities.pretrained.graphs import TRANSPOSED
from pipeline.modalities.pretrained.network import SHIPPED, Graph
from pipeline.modalities.pretrained.weights import TENSORS
from pipeline.settings import load_settings

_START = 16  # values by which a tensor is looked up


def empty(model: onnx.ModelProto, tensors: Mapping[str, np.ndarray]) -> None:
    """The exporter renames and transposes tensors, so they are known by their values."""
    sources = dict(tensors) | {name + TRANSPOSED: tensor.T for name, tensor in tensors.items() if tensor.ndim == 2}
    starts = {name: tensor.flat[:_START].tobytes() for name, tensor in sources.items()}
    for initialiser in model.graph.initializer:
        values = numpy_helper.to_array(initialiser)
        start = values.flat[:_START].tobytes()
        alike = (name for name in sources if values.dtype == np.float32 and starts[name] == start)
        equal = (name for name in alike if np.array_equal(np.resize(sources[name], values.shape), values))
        if source := next(equal, ""):
            initialiser.ClearField("raw_data")
            initialiser.doc_string = source
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")  # they hold this machine's paths


def main() -> None:
    features = load_settings("pretrained").resolved()
    image, video, sound = features.pretrained.found, features.xclip.found, features.whisper.found
    graphs = [Graph(image, "image"), Graph(video, "video"), Graph(video, "text")]
    graphs += [Graph(sound, "sound", layers=count + 1) for count in range(sound.config["encoder_layers"])]
    for graph in graphs:
        empty(model := export(graph.weights, graph.part, graph.layers), load_file(graph.weights.folder / TENSORS))
        graph.shipped.write_bytes(gzip.compress(model.SerializeToString()))
    for outdated in set(SHIPPED.iterdir()) - {graph.shipped for graph in graphs}:
        outdated.unlink()


if __name__ == "__main__":
    main()
