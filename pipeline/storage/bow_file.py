"""`bow.h5`: counts with their videos' names, labels, groups and split."""

import io
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from scipy import sparse

from pipeline.collection.video import Collection, Video, parse_split
from pipeline.counts import Counts
from pipeline.errors import PipelineError
from pipeline.storage.hdf5 import read_strings, reading_hdf5, write_strings

FORMAT = "video-rtm counts"
VERSION = 1
_ROWS_AT_ONCE = 512


def write_bow(path: Path, videos: Sequence[Video], counts: Counts, attribute_names: Sequence[str] = ()) -> None:
    buffer = io.BytesIO()  # HDF5 cannot fail cleanly on a full disk
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, format_version=VERSION, modalities=list(counts.widths))
        for name, width in counts.widths.items():
            block = counts.modality(name).matrix
            table = file.create_dataset(
                f"counts/{name}",
                block.shape,
                np.float32,
                chunks=(min(len(videos), 32), width),
                compression="gzip",
                compression_opts=1,
            )
            for start in range(0, len(videos), _ROWS_AT_ONCE):
                table[start : start + _ROWS_AT_ONCE] = block[start : start + _ROWS_AT_ONCE].toarray()
        write_strings(file, "path", (video.name for video in videos))
        for column in ("label", "split", "group"):
            write_strings(file, column, (getattr(video, column) for video in videos))
        if attribute_names:
            write_strings(file, "attribute_names", attribute_names)
            file["attributes"] = np.array([video.attributes for video in videos], np.uint8)
    path.write_bytes(buffer.getbuffer())


def read_bow(path: Path) -> tuple[Collection, Counts]:
    with reading_hdf5(path, path, FORMAT, VERSION) as file:
        modalities = [name.decode() if isinstance(name, bytes) else str(name) for name in file.attrs["modalities"]]
        blocks = {name: _read_sparse(file["counts"][name]) for name in modalities}
        labels = read_strings(file, "label")
        columns = {
            name: read_strings(file, name) if name in file else [""] * len(labels)
            for name in ("path", "group", "split")
        }
        attribute_names = read_strings(file, "attribute_names") if "attributes" in file else []
        attributes = file["attributes"][:] if attribute_names else np.zeros((len(labels), 0), int)
    lengths = {name: block.shape[0] for name, block in blocks.items()} | {n: len(c) for n, c in columns.items()}
    for name, length in (lengths | {"attributes": len(attributes)}).items():
        if length != len(labels):
            raise PipelineError(f"{path}: {name} has {length} rows but label has {len(labels)}; they must agree")
    videos = [
        Video(
            name=columns["path"][row] or f"row {row + 1}",
            path=path,
            label=label,
            group=columns["group"][row],
            split=parse_split(columns["split"][row], f"{path}, row {row + 1}"),
            attributes=tuple(attributes[row].tolist()),
        )
        for row, label in enumerate(labels)
    ]
    widths = {name: block.shape[1] for name, block in blocks.items()}
    return Collection(path, videos, tuple(attribute_names)), Counts(sparse.hstack(list(blocks.values()), "csr"), widths)


def _read_sparse(table: h5py.Dataset) -> sparse.csr_array:
    if table.ndim != 2:
        raise ValueError(f"{table.name} has shape {table.shape}, not videos by words")
    parts = (table[start : start + _ROWS_AT_ONCE] for start in range(0, len(table), _ROWS_AT_ONCE))
    return sparse.vstack([sparse.csr_array(part.astype(np.float32)) for part in parts], "csr")
