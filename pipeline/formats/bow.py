"""`bow.h5`: blocks with their clips' names, labels, groups and split."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.entries import TEST, Collection, Entry, Span, parse_split, pool_tags
from pipeline.collection.labels import has_tags
from pipeline.encoders.base import Arrays, unit
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.formats.hdf5 import DeferringFile, read_strings, reading_hdf5, write_strings, writing_hdf5
from pipeline.storage.files import signature_of

FORMAT = "video-rtm counts"
VERSION = 3  # format 1 has no dense blocks, and format 2 no tags or times
_CHUNK_ROWS, _MOST_ROWS_AT_ONCE = 32, 512


def write_bow(
    path: Path,
    entries: Sequence[Entry],
    batches: Iterable[Blocks],
    attribute_names: Sequence[str] = (),
    centres: Mapping[str, np.ndarray] = {},
) -> None:
    """Between them, the `batches` have a row for each entry. A block with a centre is read as directions from it."""
    # A signal's handler runs in the main thread, and HDF5 would not survive it in the middle of a write.
    with DeferringFile(path, "w+") as target, ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(_write, target, entries, batches, attribute_names, centres).result()
        finally:
            target.abandon()


def _write(
    target: DeferringFile,
    entries: Sequence[Entry],
    batches: Iterable[Blocks],
    attribute_names: Sequence[str],
    centres: Mapping[str, np.ndarray],
) -> None:
    with writing_hdf5(target, FORMAT, VERSION) as file:
        _write_entries(file, entries, attribute_names)
        file.update({f"centres/{name}": centre for name, centre in centres.items()})
        tables, start = dict[str, Any](), 0
        for blocks in batches:
            target.check()
            tables = tables or _create_tables(file, len(entries), blocks)
            for name, table in tables.items():
                table[start : start + len(blocks.matrix)] = blocks.block(name).matrix
            start += len(blocks.matrix)
    target.check()


def _write_entries(file: Any, entries: Sequence[Entry], attribute_names: Sequence[str]) -> None:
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


def _create_tables(file: Any, n_rows: int, blocks: Blocks) -> dict[str, Any]:
    file.attrs["blocks"] = list(blocks.widths)
    file.attrs["modalities"] = [name for name in blocks.widths if name not in blocks.dense]
    tables = {}
    for name, width in blocks.widths.items():
        packing = {"chunks": (min(n_rows, _CHUNK_ROWS), width), "compression": "gzip", "compression_opts": 1}
        options = {} if name in blocks.dense else packing
        tables[name] = file.create_dataset(_table_name(name, blocks.dense), (n_rows, width), np.float32, **options)
    return tables


@dataclass(frozen=True)
class StoredBlocks:
    """The blocks of a file, which are read as they are needed."""

    path: Path
    signature: str
    widths: dict[str, int]
    dense: frozenset[str]
    centres: Arrays

    def rows(self, indices: Sequence[int] | np.ndarray) -> Blocks:
        blocks = Blocks(np.empty((len(indices), sum(self.widths.values())), np.float32), self.widths, self.dense)
        with reading_hdf5(self.path, self.path, FORMAT, VERSION) as file:
            if signature_of(self.path.stat()) != self.signature:
                raise PipelineError(f"{self.path} changed while it was in use; run again")
            for name in self.widths:
                _read_rows(file[_table_name(name, self.dense)], np.asarray(indices, int), blocks.block(name).matrix)
        for name, centre in self.centres.items():
            table = blocks.block(name).matrix
            table[:] = unit(table - centre) * table.any(axis=1, keepdims=True)
        return blocks


def read_bow(path: Path) -> tuple[Collection, StoredBlocks]:
    with reading_hdf5(path, path, FORMAT, VERSION) as file:
        signature = signature_of(path.stat())
        counted, dense = _names(file.attrs["modalities"]), frozenset(file.get("dense", ()))
        # In the order of the model that was fitted on them, where the file says it.
        order = dict.fromkeys([*_names(file.attrs.get("blocks", ())), *counted, *sorted(dense)])
        shapes = {name: _shape_of(file[_table_name(name, dense)]) for name in order if name in dense or name in counted}
        centres = {n: file["centres"][n][:].reshape(shapes[n][1]) for n in dense if n in file.get("centres", ())}
        is_tagged = "label" not in file and "tags" in file
        labels = read_strings(file, "tags" if is_tagged else "label")
        times = np.column_stack([file["start"], file["end"]]) if "start" in file else np.full((len(labels), 2), np.nan)
        columns = {
            name: read_strings(file, name) if name in file else [""] * len(labels)
            for name in ("path", "group", "take", "split")
        }
        attribute_names = read_strings(file, "attribute_names") if "attributes" in file else []
        attributes = file["attributes"][:] if attribute_names else np.zeros((len(labels), 0), int)
    lengths = {name: shape[0] for name, shape in shapes.items()} | {n: len(c) for n, c in columns.items()}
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
    widths = {name: shape[1] for name, shape in shapes.items()}
    return Collection(path, entries, tuple(attribute_names)), StoredBlocks(path, signature, widths, dense, centres)


def _takes_of(entries: Sequence[Entry]) -> list[str]:
    """A range that was left out as too near a test range joins its take, so that it stays out of training."""
    tested = [entry for entry in entries if entry.span and entry.label and entry.split == TEST]

    def representative(entry: Entry) -> Entry:
        if isinstance(entry, Clip) and entry.stretch and not entry.split and (span := entry.span):
            return min(tested, key=lambda other: abs(sum(other.span or ()) - sum(span)), default=entry)
        return entry

    return [_take_of(representative(entry)) for entry in entries]


def _take_of(entry: Entry) -> str:
    """Ranges of one video are one recording too, which their values no longer show."""
    if isinstance(entry, Clip) and entry.span:
        return entry.recording if entry.stretch else entry.take or entry.recording
    return entry.take


def _names(values: Any) -> list[str]:
    return [name.decode() if isinstance(name, bytes) else str(name) for name in values]


def _table_name(block: str, dense: frozenset[str]) -> str:
    return f"{'dense' if block in dense else 'counts'}/{block}"


def _shape_of(table: Any) -> tuple[int, int]:
    if table.ndim != 2 or not table.size:
        raise ValueError(f"{table.name} has shape {table.shape}, not videos by words")
    return table.shape


def _read_rows(table: Any, indices: np.ndarray, out: np.ndarray) -> None:
    """Rows of one chunk are read together, in whatever order they are asked for."""
    step = np.clip((table.chunks or [1])[0], _CHUNK_ROWS, _MOST_ROWS_AT_ONCE)
    order = np.argsort(indices)
    for positions in filter(len, np.split(order, np.flatnonzero(np.diff(indices[order] // step)) + 1)):
        rows = indices[positions]
        out[positions] = table[rows[0] : rows[-1] + 1][rows - rows[0]]
