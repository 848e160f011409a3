"""Whisper's encoder and decoder as ONNX graphs, built straight from the tensors of any size of it.

The encoder takes `input`, (bands, up to 3000), and gives the keys and values that the decoder's layers attend to. The
decoder takes one `token` at a `position`, those as `heard0`, `heard1` and so on, and its own earlier keys and values as
`said0` and so on. It gives the logits, its attention to the sound, (layers × heads, up to 1500), and the new `said`.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from pipeline.modalities.pretrained.weights import TENSORS, Weights

_KEYS, _VALUES = (1, 2, 0), (1, 0, 2)  # from (steps, heads, width), the orders of axes that the products need
_RUNTIME = "com.microsoft"


def build(weights: Weights, part: str) -> onnx.ModelProto:
    with safe_open(weights.folder / TENSORS, "numpy") as tensors:
        builder = _Builder(tensors, weights.config[f"{part}_attention_heads"], weights.config["d_model"])
        return {"encoder": _encoder, "decoder": _decoder}[part](builder, weights.config)


def _encoder(net: _Builder, config: dict[str, Any]) -> onnx.ModelProto:
    state = net.op("Unsqueeze", net.input("input", 2), [0])
    for stride in (1, 2):
        kernel, bias = (net.tensor(f"encoder.conv{stride}.{name}") for name in ("weight", "bias"))
        state = net.op("Gelu", net.op("Conv", state, kernel, bias, pads=[1, 1], strides=[stride]))
    positions = net.op("Slice", net.tensor("encoder.embed_positions.weight"), [0], net.op("Shape", state, start=2))
    state = net.op("Add", net.op("Transpose", state, perm=[0, 2, 1]), positions)
    for layer in (f"encoder.layers.{index}" for index in range(config["encoder_layers"])):
        level = net.norm(state, f"{layer}.self_attn_layer_norm")
        parts = [net.linear(level, f"{layer}.self_attn.{part}_proj") for part in "qkv"]
        mixed = net.op("MultiHeadAttention", *parts, num_heads=net.heads, domain=_RUNTIME)
        mixed = net.op("Cast", mixed, to=TensorProto.FLOAT)  # the quantiser knows no type of the runtime's own nodes
        state = net.feed_forward(net.op("Add", state, net.linear(mixed, f"{layer}.self_attn.out_proj")), layer)
    state, layers = net.norm(state, "encoder.layer_norm"), range(config["decoder_layers"])
    heard = [part for index in layers for part in net.memory(state, f"decoder.layers.{index}.encoder_attn")]
    return net.model(heard)


def _decoder(net: _Builder, config: dict[str, Any]) -> onnx.ModelProto:
    table = net.tensor("decoder.embed_tokens.weight")
    token, position = (net.input(name, 1, TensorProto.INT64) for name in ("token", "position"))
    state = net.op("Cast", net.op("Gather", table.astype(np.float16), token), to=TensorProto.FLOAT)
    state = net.op("Add", state, net.op("Gather", net.tensor("decoder.embed_positions.weight"), position))
    said, attention = list[str](), list[str]()
    for index in range(config["decoder_layers"]):
        layer = f"decoder.layers.{index}"
        level = net.norm(state, f"{layer}.self_attn_layer_norm")
        for new, axis in zip(net.memory(level, f"{layer}.self_attn"), (2, 1), strict=True):
            said.append(net.op("Concat", net.input(f"said{len(said)}", 3), new, axis=axis))
        state = net.op("Add", state, net.attend(level, *said[-2:], name=f"{layer}.self_attn")[0])
        heard = (net.input(f"heard{2 * index + part}", 3) for part in range(2))
        level = net.norm(state, f"{layer}.encoder_attn_layer_norm")
        mixed, shares = net.attend(level, *heard, name=f"{layer}.encoder_attn")
        state = net.feed_forward(net.op("Add", state, mixed), layer)
        attention.append(shares)
    logits = net.op("MatMul", net.norm(state, "decoder.layer_norm"), table.T)
    return net.model([logits, net.op("Squeeze", net.op("Concat", *attention, axis=0), [1]), *said])


class _Builder:
    """Its methods add nodes, and give the names of their outputs."""

    def __init__(self, tensors: Any, heads: int, width: int) -> None:
        self._tensors, self.heads, self._width = tensors, heads, width
        self._model = helper.make_model(
            helper.make_graph([], "whisper", [], []),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)],
            ir_version=10,
        )
        self._graph = self._model.graph

    def tensor(self, name: str) -> np.ndarray:
        return self._tensors.get_tensor(f"model.{name}").astype(np.float32)

    def input(self, name: str, axes: int, kind: int = TensorProto.FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, kind, [None] * axes))
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no name is a constant."""
        name = f"{kind}{len(self._graph.node)}"
        names = [value if isinstance(value, str) else f"{name}.{index}" for index, value in enumerate(inputs)]
        for given, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), given))
        self._graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def linear(self, values: str, name: str) -> str:
        product = self.op("MatMul", values, self.tensor(f"{name}.weight").T)
        return product if name.endswith("k_proj") else self.op("Add", product, self.tensor(f"{name}.bias"))

    def norm(self, values: str, name: str) -> str:
        return self.op("LayerNormalization", values, self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"))

    def feed_forward(self, state: str, layer: str) -> str:
        hidden = self.op("Gelu", self.linear(self.norm(state, f"{layer}.final_layer_norm"), f"{layer}.fc1"))
        return self.op("Add", state, self.linear(hidden, f"{layer}.fc2"))

    def memory(self, values: str, name: str) -> list[str]:
        """An attention's keys and values."""
        parts = {"k": _KEYS, "v": _VALUES}
        return [self._by_head(self.linear(values, f"{name}.{part}_proj"), order) for part, order in parts.items()]

    def attend(self, level: str, *memory: str, name: str) -> tuple[str, str]:
        """Its output, and each head's share for each step of the memory."""
        (keys, values), scale = memory, np.float32((self._width / self.heads) ** -0.5)
        queries = self._by_head(self.op("Mul", self.linear(level, f"{name}.q_proj"), scale), _VALUES)
        shares = self.op("Softmax", self.op("MatMul", queries, keys))
        mixed = self.op("Reshape", self.op("MatMul", shares, values), [1, self._width])
        return self.linear(mixed, f"{name}.out_proj"), shares

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        self._graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs)
        return self._model

    def _by_head(self, values: str, order: tuple[int, ...]) -> str:
        return self.op("Transpose", self.op("Reshape", values, [-1, self.heads, self._width // self.heads]), perm=order)
