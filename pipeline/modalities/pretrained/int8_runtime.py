"""DINOv2 (Oquab et al., 2023) with 8-bit matrix products, which ONNX Runtime suits to the processor.

The graph is written straight from the weights, so a worker needs neither PyTorch nor an exported copy.
Tokens have the axes (1, tokens, dimensions), and the class token comes first.
"""

import math
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np
from safetensors.numpy import load_file

from pipeline.modalities.pretrained.onnx_graph import ABSENT, RUNTIME_DOMAIN, Graph
from pipeline.modalities.pretrained.weights import TENSORS, Weights

_LARGEST_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which weights of the full 8 bits would overflow
_LEAST_GAIN = 1e-4
_POSITIONS = "embeddings.position_embeddings"


class Int8Dinov2:
    def __init__(self, weights: Weights) -> None:
        tensors = {name: array.astype(np.float32) for name, array in load_file(weights.folder / TENSORS).items()}
        graph = _Dinov2Graph(weights.config, tensors)
        self._session = graph.start(graph.class_token())
        self._patch = weights.config["patch_size"]
        # Resizing is slow beside one frame's work, and a collection has few sizes.
        self._positions = lru_cache(maxsize=16)(partial(_resize_positions, tensors[_POSITIONS][0, 1:]))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        positions = self._positions(*(side // self._patch for side in pixels.shape[2:]))
        # Frame by frame: a batch would overflow the processor's cache, and share one scale for its rounding.
        outputs = (self._session.run(None, {"pixels": frame[None], "positions": positions}) for frame in pixels)
        return np.stack([tokens.ravel() for (tokens,) in outputs])


def _resize_positions(learned: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """From (patches of the square seen in training, dimensions) to (dimensions, rows, columns)."""
    side = math.isqrt(len(learned))
    planes = learned.T.reshape(-1, side, side)
    return np.stack([cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_CUBIC) for plane in planes])


class _Dinov2Graph(Graph):
    def __init__(self, config: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
        super().__init__()
        self._config = config
        self._size = config["hidden_size"]
        self._tensors = tensors

    def class_token(self) -> str:
        tokens = self._embed_patches()
        depth = self._config["num_hidden_layers"]
        for index in range(depth):
            layer = f"encoder.layer.{index}"
            tokens = self._attend(tokens, layer, is_last=index == depth - 1)
            tokens = self._feed_forward(tokens, layer)
        return self._normalise(tokens, *self._affine("layernorm"))

    def _embed_patches(self) -> str:
        pixels = self.input("pixels", 1, 3, "height", "width")
        positions = self.input("positions", self._size, "rows", "columns")
        projection = self._affine("embeddings.patch_embeddings.projection")
        patches = self.apply("Conv", pixels, *projection, strides=[self._config["patch_size"]] * 2)
        in_a_row = self.apply("Reshape", self.apply("Add", patches, positions), np.array([0, 0, -1]))
        class_token = self._tensors["embeddings.cls_token"] + self._tensors[_POSITIONS][:, :1]
        return self.apply("Concat", class_token, self.apply("Transpose", in_a_row, perm=[0, 2, 1]), axis=1)

    def _attend(self, tokens: str, layer: str, *, is_last: bool) -> str:
        parts = (self._affine(f"{layer}.attention.attention.{part}") for part in ("query", "key", "value"))
        joined = self._project_normalised(tokens, f"{layer}.norm1", *map(np.concatenate, zip(*parts, strict=True)))
        queries, keys, values = (self.slice(joined, at * self._size, (at + 1) * self._size, axis=2) for at in range(3))
        if is_last:  # nothing reads the other tokens again
            tokens, queries = self.slice(tokens, 0, 1, axis=1), self.slice(queries, 0, 1, axis=1)
        heads = self._config["num_attention_heads"]
        mixed = self.apply("Attention", queries, keys, values, q_num_heads=heads, kv_num_heads=heads)
        return self._add_branch(tokens, mixed, f"{layer}.attention.output.dense", f"{layer}.layer_scale1")

    def _feed_forward(self, tokens: str, layer: str) -> str:
        hidden = self._project_normalised(tokens, f"{layer}.norm2", *self._affine(f"{layer}.mlp.fc1"))
        activated = self.apply("FastGelu", hidden, domain=RUNTIME_DOMAIN)
        return self._add_branch(tokens, activated, f"{layer}.mlp.fc2", f"{layer}.layer_scale2")

    def _add_branch(self, tokens: str, branch: str, projection: str, layer_scale: str) -> str:
        (matrix, bias), scale = self._affine(projection), self._tensors[f"{layer_scale}.lambda1"]
        return self.apply("Add", tokens, self._project(branch, matrix * scale[:, None], bias * scale))

    def _project_normalised(self, tokens: str, norm: str, matrix: np.ndarray, bias: np.ndarray) -> str:
        """Half of each channel's gain moves into the matrix, so that a few large channels do not set the rounding."""
        gain, shift = self._affine(norm)
        moved = np.sqrt(np.maximum(np.abs(gain), _LEAST_GAIN))
        return self._project(self._normalise(tokens, gain / moved, shift / moved), matrix * moved, bias)

    def _project(self, tokens: str, matrix: np.ndarray, bias: np.ndarray) -> str:
        steps = np.maximum(np.abs(matrix).max(axis=1) / _LARGEST_WEIGHT, np.finfo(np.float32).tiny)
        rounded = np.rint(matrix.T / steps).astype(np.int8)
        return self.apply("DynamicQuantizeMatMul", tokens, rounded, steps, ABSENT, bias, domain=RUNTIME_DOMAIN)

    def _normalise(self, tokens: str, gain: np.ndarray, shift: np.ndarray) -> str:
        return self.apply("LayerNormalization", tokens, gain, shift, epsilon=self._config["layer_norm_eps"])

    def _affine(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
