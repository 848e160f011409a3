"""From `transformers` weights to an ONNX graph of just the layers that are used."""

import warnings
from inspect import signature
from typing import Any
from unittest.mock import patch

import onnx
import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim

from pipeline.modalities.pretrained.weights import TENSORS, Weights

_interpolate = nn.functional.interpolate


def export(weights: Weights, part_name: str, layers: int) -> onnx.ModelProto:
    transformers.logging.disable_progress_bar()
    with warnings.catch_warnings(action="ignore"), patch.object(nn.functional, "interpolate", _resize):
        part = (_Sound(weights, layers) if part_name == "sound" else _PARTS[part_name](weights)).eval()
        program: Any = torch.onnx.export(
            part, (part.example,), input_names=["input"], dynamic_shapes=[part.free_axes], verbose=False
        )
        return program.model_proto


def _resize(planes: Tensor, size: tuple[int, int], **options: Any) -> Tensor:
    """`interpolate` along each axis in turn. In one step, resizing its positions takes a sixth of DINOv2's time."""
    down, across = (
        _interpolate(torch.eye(old)[None, None], size=(new, old), **options)[0, 0]
        for old, new in zip(planes.shape[2:], size, strict=True)
    )
    return torch.einsum("ah,nchw,bw->ncab", down, planes, across)


def _load(weights: Weights, kind: str = "") -> tuple[Any, bool]:
    """The model, and whether it has its pooler. A classifier's file lacks that, and we can do without."""
    model, loading = transformers.AutoModel.from_pretrained(
        weights.folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
    )
    if kind and model.config.model_type != kind:
        raise weights.unusable(f"it is of type {model.config.model_type}, not {kind}")
    # transformers fills in missing tensors at random.
    if missing := sorted(name for name in loading["missing_keys"] if "pooler" not in name):
        raise weights.unusable(f"its {TENSORS} lacks {missing[0]}")
    return model, not loading["missing_keys"]


class _Part(nn.Module):
    example: Tensor
    free_axes: dict[int, Any] | None = None


class _Image(_Part):
    """From (1, 3, height, width) to the pooled output, or else the class token."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        model, self.has_pooler = _load(weights)
        self.model = getattr(model, "vision_model", model)
        if self.model.main_input_name != "pixel_values":
            raise weights.unusable("it does not take images")
        resizes = "interpolate_pos_encoding" in signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}
        patch = getattr(self.model.config, "patch_size", 32)
        self.example, self.free_axes = torch.zeros(1, 3, 9 * patch, 13 * patch), {2: Dim.AUTO, 3: Dim.AUTO}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self.options)
        pooled = output.get("pooler_output") if self.has_pooler else None
        return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1)


class _Video(_Part):
    """From (frames, 3, side, side) to X-CLIP's video embedding."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        model = _load(weights, "xclip")[0]
        self.frames, self.projection, self.mixer = model.vision_model, model.visual_projection, model.mit
        config = model.config.vision_config
        self.example = torch.zeros(config.num_frames, 3, config.image_size, config.image_size)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.mixer(self.projection(self.frames(pixel_values=pixels)[1])[None])[1]


class _Text(_Part):
    """From (1, tokens) to X-CLIP's text embedding."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        model = _load(weights, "xclip")[0]
        self.words, self.projection = model.text_model, model.text_projection
        self.example, self.free_axes = torch.arange(7)[None], {1: Dim.AUTO}

    def forward(self, tokens: Tensor) -> Tensor:
        return self.projection(self.words(input_ids=tokens).last_hidden_state[:, -1])


class _Sound(_Part):
    """From (1, bands, frames) to Whisper's state after its first layers, (frames / 2, dimensions), with no padding."""

    def __init__(self, weights: Weights, layers: int) -> None:
        super().__init__()
        self.encoder = _load(weights, "whisper")[0].encoder
        del self.encoder.layers[layers:]
        self.example, self.free_axes = torch.zeros(1, self.encoder.config.num_mel_bins, 101), {2: Dim.AUTO}

    def forward(self, bands: Tensor) -> Tensor:
        encoder, gelu = self.encoder, nn.functional.gelu
        state = gelu(encoder.conv2(gelu(encoder.conv1(bands)))).transpose(1, 2)
        state = state + encoder.embed_positions(torch.arange(state.shape[1]))
        for layer in encoder.layers:
            state = layer(state, None)
        return state[0]


_PARTS: dict[str, type[_Part]] = {"image": _Image, "video": _Video, "text": _Text}
