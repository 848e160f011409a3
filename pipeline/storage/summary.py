"""What is known of a video apart from its descriptors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.storage.archive import Archive, read_value, write_value


@dataclass(frozen=True)
class Summary:
    seconds: float
    damage: str  # empty when the whole file decoded


def write_summary(path: Path, summary: Summary, thumbnails: list[np.ndarray]) -> None:
    write_value(path, vars(summary), **{f"thumbnail{index}": jpeg for index, jpeg in enumerate(thumbnails)})


def read_summary(path: Path) -> Summary:
    return Summary(**read_value(path))


def read_thumbnails(path: Path) -> list[bytes]:
    """JPEG files, evenly spaced from the first frame on. A video without a picture has none."""
    with Archive(path) as archive:
        return [archive[name].tobytes() for name in archive.names if name.startswith("thumbnail")]
