"""What the decoder feeds. This module is light, so that settings can name these classes."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from pipeline.media.picture import Picture


class Consumer:
    def flush(self) -> None:
        """The stream has a gap here, or has ended: finish whatever is held back."""

    def close(self) -> None:
        """All streams have ended."""


class PictureConsumer(Consumer, ABC):
    """Is shown `rate` pictures per second, whatever the video's own frame rate."""

    rate: float

    @abstractmethod
    def see(self, time: float, picture: Picture) -> None: ...


class SoundConsumer(Consumer, ABC):
    """Hears float32 mono samples at `sample_rate`, in pieces of any length."""

    sample_rate = 16_000

    @abstractmethod
    def hear(self, time: float, samples: np.ndarray) -> None: ...
