"""What happens, as X-CLIP (Ni et al., 2022) sees it in spans of a few seconds. It puts texts in the same space."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from pipeline.encoders.base import unit
from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import Emit
from pipeline.modalities.pretrained.base import NetworkModality, as_pixels, is_blank
from pipeline.modalities.pretrained.network import Graph, load_network
from pipeline.modalities.pretrained.weights import FILES, TOKENIZER, Weights

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

_SEEN_PER_SPAN = 16  # more than the network takes, so that a shorter or longer last span is sampled evenly too
_USUAL_FRAMES, _USUAL_SIDE, _MOST_TOKENS = 8, 224, 77  # `transformers` leaves its defaults out of a config.json


class XClip(NetworkModality):
    title = "action"
    sees = True
    skips_stillness_from = 10.0
    trust = 12.0
    files = (*FILES, TOKENIZER)
    advice = "set xclip.weights to an X-CLIP model, such as microsoft/xclip-base-patch32"

    weights: str = Field("microsoft/xclip-base-patch32", min_length=1)
    span_seconds: float = Field(4.0, ge=0.5, le=60)

    def graph_of(self, weights: Weights) -> Graph:
        return Graph(weights, "video", self.precision == "fastest")

    def dimensions_of(self, config: dict[str, Any]) -> int:
        return config["projection_dim"]

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _SpanConsumer(self, emit)

    def embed(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """Of a span's square RGB frames, at length 1."""
        count = self.found.config.get("vision_config", {}).get("num_frames", _USUAL_FRAMES)
        chosen = np.stack([frames[int((step + 0.5) * len(frames) / count)] for step in range(count)])
        return unit(self.network(as_pixels(chosen, self.found.preprocessing))[0])

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, dimensions), each at length 1."""
        from tokenizers import Tokenizer

        network = load_network(Graph(self.found, "text"), "cpu")
        tokenizer = Tokenizer.from_file(str(self.found.folder / TOKENIZER))
        tokenizer.enable_truncation(_MOST_TOKENS)
        return np.stack([unit(network(np.array([tokenizer.encode(text).ids]))[0]) for text in texts])


class _SpanConsumer(PictureConsumer):
    """A span's embedding is emitted at each of its frames' times, so that any clip gets its share of it."""

    def __init__(self, settings: XClip, emit: Emit) -> None:
        from pipeline.media.bars import BarCropper

        self.rate = _SEEN_PER_SPAN / settings.span_seconds
        self._settings = settings
        self._emit = emit
        self._crop = BarCropper()
        self._side = settings.found.config.get("vision_config", {}).get("image_size", _USUAL_SIDE)
        size = settings.found.preprocessing.get("size", self._side)
        self._short_side = max(self._side, size.get("shortest_edge", 0) if isinstance(size, dict) else size)
        self._times: list[float] = []
        self._frames: list[np.ndarray] = []

    def see(self, time: float, picture: Picture) -> None:
        frame = _central_square(self._crop(picture).rgb(self._short_side), self._side)
        if is_blank(frame):
            return
        if self._times and time - self._times[-1] > self._settings.span_seconds / 2:
            self.flush()
        self._times.append(time)
        self._frames.append(frame)
        if len(self._frames) == 1.5 * _SEEN_PER_SPAN:  # so that the last span is never under half as long
            self._describe(_SEEN_PER_SPAN)

    def flush(self) -> None:
        if self._frames:
            self._describe(len(self._frames))

    def _describe(self, count: int) -> None:
        embedding = self._settings.embed(self._frames[:count]).astype(np.float16)
        self._emit(np.array(self._times[:count]), np.tile(embedding, (count, 1)))
        del self._times[:count], self._frames[:count]


def _central_square(frame: np.ndarray, side: int) -> np.ndarray:
    """A strip that is too thin for that is stretched."""
    import cv2

    top, left = (max(0, (length - side) // 2) for length in frame.shape[:2])
    return cv2.resize(frame[top : top + side, left : left + side], (side, side))
