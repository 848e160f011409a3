"""`bow.h5`: blocks with their clips' names, labels, groups and split."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.entries import TEST, Collection, Entry, Span, parse_split, pool_tags
from pipeline.collection.labels import has_tags
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.formats.hdf5 import read_strings, reading_hdf5, write_strings, writing_hdf5

FORMAT = "video-rtm counts"
VERSION = 3  # format 1 has no dense blocks, and format 2 no tags or times
_ROWS_AT_ONCE = 512


def write_bow(path: Path, entries: Sequence[Entry], blocks: Blocks, attribute_names: Sequence[str] = ()) -> None:
    with writing_hdf5(buffer := io.BytesIO(), FORMAT, VERSION) as file:
        file.attrs["blocks"] = list(blocks.widths)
        file.attrs["modalities"] = [name for name in blocks.widths if name not in blocks.dense]
        for name, width in blocks.widths.items():
            block, is_dense = blocks.block(name).matrix, name in blocks.dense
            packing = {"chunks": (min(len(entries), 32), width), "compression": "gzip", "compression_opts": 1}
            table = file.require_group("dense" if is_dense else "counts").create_dataset(
                name, block.shape, np.float32, **{} if is_dense else packing
            )
            for start in range(0, len(entries), _ROWS_AT_ONCE):
                table[start : start + _ROWS_AT_ONCE] = block[start : start + _ROWS_AT_ONCE].toarray()
        write_strings(file, "path", (entry.name for entry in entries))
        write_strings(file, "tags" if has_tags(entries) else "label", (entry.label for entry in entries))
        write_strings(file, "split", (entry.split for entry in entries))
        write_strings(file, "group", (entry.group for entry in entries))
        write_strings(file, "take", _takes_of(entries))
        if any(entry.span for entry in entries):
            file["start"], file["end"] = np.transpose([entry.span or (np.nan, np.nan) for entry in entries])
        if attribute_names:
            write_strings(file, "attribute_names", attribute_names)
            file["attributes"] = np.array([entry.attributes for entry in entries], np.uint8)
    path.write_bytes(buffer.getbuffer())


def read_bow(path: Path) -> tuple[Collection, Blocks]:
    from scipy import sparse

    with reading_hdf5(path, path, FORMAT, VERSION) as file:
        counted, dense = _names(file.attrs["modalities"]), frozenset(file.get("dense", ()))
        # In the order of the model that was fitted on them, where the file says it.
        order = dict.fromkeys([*_names(file.attrs.get("blocks", ())), *counted, *sorted(dense)])
        blocks = {
            name: _read_sparse(file["dense" if name in dense else "counts"][name])
            for name in order
            if name in dense or name in counted
        }
        is_tagged = "label" not in file and "tags" in file
        labels = read_strings(file, "tags" if is_tagged else "label")
        times = np.column_stack([file["start"], file["end"]]) if "start" in file else np.full((len(labels), 2), np.nan)
        columns = {
            name: read_strings(file, name) if name in file else [""] * len(labels)
            for name in ("path", "group", "take", "split")
        }
        attribute_names = read_strings(file, "attribute_names") if "attributes" in file else []
        attributes = file["attributes"][:] if attribute_names else np.zeros((len(labels), 0), int)
    lengths = {name: block.shape[0] for name, block in blocks.items()} | {n: len(c) for n, c in columns.items()}
    for name, length in (lengths | {"attributes": len(attributes), "start": len(times)}).items():
        if length != len(labels):
            raise PipelineError(f"{path}: {name} has {length} rows but label has {len(labels)}; they must agree")
    entries = [
        Entry(
            name=columns["path"][row] or f"row {row + 1}",
            path=path,
            group=columns["group"][row],
            take=columns["take"][row],
            split=parse_split(columns["split"][row], f"{path}, row {row + 1}"),
            attributes=tuple(attributes[row].tolist()),
            span=None if np.isnan(times[row, 0]) else Span(*times[row].tolist()),
            **pool_tags(label) if is_tagged else {"label": label},
        )
        for row, label in enumerate(labels)
    ]
    matrix, widths = sparse.hstack(list(blocks.values()), "csr"), {name: b.shape[1] for name, b in blocks.items()}
    return Collection(path, entries, tuple(attribute_names)), Blocks(matrix, widths, dense)


def _takes_of(entries: Sequence[Entry]) -> list[str]:
    """A range that was left out as too near a test range joins its take, so that it stays out of training."""
    tested = [entry for entry in entries if entry.span and entry.label and entry.split == TEST]

    def leader(entry: Entry) -> Entry:
        if isinstance(entry, Clip) and entry.stretch and not entry.split and (span := entry.span):
            return min(tested, key=lambda own: abs(sum(own.span or ()) - sum(span)), default=entry)
        return entry

    return [_take_of(leader(entry)) for entry in entries]


def _take_of(entry: Entry) -> str:
    """Ranges of one video are one recording too, which their values no longer show."""
    if isinstance(entry, Clip) and entry.span:
        return entry.recording if entry.stretch else entry.take or entry.recording
    return entry.take


def _names(values: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in values]


def _read_sparse(table: Any) -> Any:
    from scipy import sparse

    if table.ndim != 2:
        raise ValueError(f"{table.name} has shape {table.shape}, not videos by words")
    parts = (table[start : start + _ROWS_AT_ONCE] for start in range(0, len(table), _ROWS_AT_ONCE))
    return sparse.vstack([sparse.csr_array(part.astype(np.float32)) for part in parts], "csr")
