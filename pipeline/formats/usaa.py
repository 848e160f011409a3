"""The `input.mat` of the Unstructured Social Activity Attribute dataset (Fu, Hospedales, Xiang and Gong, 2012)."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.collection.entries import TEST, TRAIN, Collection, Entry
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError, name_some

WIDTHS = {"sift": 5000, "stip": 5000, "mfcc": 4000}
CLASSES = (
    "birthday",
    "graduation",
    "music performance",
    "non-music performance",
    "parade",
    "wedding ceremony",
    "wedding dance",
    "wedding reception",
)


class _Names(NamedTuple):
    counts: str
    labels: str
    attributes: str


_SIDES = {side: _Names(f"X{side}", f"{side}_video_label", f"{side}_attr") for side in (TRAIN, TEST)}


def read_usaa(path: Path) -> tuple[Collection, Blocks]:
    variables = _read_variables(path)
    n_attributes = variables[_SIDES[TRAIN].attributes].shape[1]
    videos = []
    for side, names in _SIDES.items():
        counts, labels, attributes = (variables[name] for name in names)
        labels = labels.T if len(labels) == 1 else labels
        _check_shape(path, names.counts, counts, (len(counts), sum(WIDTHS.values())), "SIFT, STIP and MFCC words")
        _check_shape(path, names.labels, labels, (len(counts), 1), f"a label for each row of {names.counts}")
        _check_shape(path, names.attributes, attributes, (len(counts), n_attributes), "videos by attributes")
        _check_values(path, names.labels, labels, range(1, len(CLASSES) + 1))
        _check_values(path, names.attributes, attributes, range(2))
        videos += [
            Entry(f"{side} {row + 1}", path, CLASSES[int(label) - 1], split=side, attributes=tuple(map(int, flags)))
            for row, (label, flags) in enumerate(zip(labels.ravel(), attributes, strict=True))
        ]
    matrix = np.vstack([variables[names.counts] for names in _SIDES.values()], dtype=np.float32)
    attribute_names = tuple(f"attr_{number + 1}" for number in range(n_attributes))
    return Collection(path, videos, attribute_names), Blocks(matrix, dict(WIDTHS))


def _read_variables(path: Path) -> dict[str, np.ndarray]:
    """A file may do without attributes, if both sides do."""
    wanted = [name for names in _SIDES.values() for name in names]
    variables = _read_matrices(path, wanted)
    if not any(names.attributes in variables for names in _SIDES.values()):
        variables |= {
            names.attributes: np.zeros((len(variables.get(names.counts, ())), 0)) for names in _SIDES.values()
        }
    if missing := [name for name in wanted if name not in variables]:
        raise PipelineError(
            f"{path} has no variable {name_some(missing)}; give USAA's input.mat, or a file in its layout"
        )
    return variables


def _check_shape(path: Path, name: str, matrix: np.ndarray, shape: tuple[int, int], meaning: str) -> None:
    if matrix.shape != shape:
        found, wanted = (" x ".join(map(str, sizes)) for sizes in (matrix.shape, shape))
        raise PipelineError(f"{path}: {name} has shape {found}; it must be {wanted} ({meaning})")


def _check_values(path: Path, name: str, matrix: np.ndarray, allowed: range) -> None:
    for row, column in np.argwhere(~np.isin(matrix, allowed)):
        raise PipelineError(
            f"{path}: {name} holds {matrix[row, column]:g} in row {row + 1}; "
            f"use whole numbers from {allowed[0]} to {allowed[-1]}"
        )


def _read_matrices(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of the named variables that the file has, dense and with MATLAB's own rows and columns."""
    import h5py
    from scipy import io

    try:
        if h5py.is_hdf5(path) or io.matlab.matfile_version(path)[0] == 2:  # MATLAB 7.3 files are HDF5
            with h5py.File(path, "r", locking=False) as file:
                variables = {name: _read_variable(file[name]) for name in names if name in file}
        else:
            variables = io.loadmat(path, variable_names=names, spmatrix=False)
    except (OSError, ValueError, TypeError, IndexError, KeyError, zlib.error, io.matlab.MatReadError) as error:
        cause = " ".join(str(error).split())
        raise PipelineError(f"{path} is truncated, damaged or not a MATLAB file ({cause}); copy it again") from error
    return {name: _as_matrix(path, name, variables[name]) for name in names if name in variables}


def _read_variable(node: Any) -> Any:
    import h5py
    from scipy import sparse

    if isinstance(node, h5py.Dataset):
        # MATLAB stores columns first, and stores an empty array as its shape.
        return np.zeros((0, 0)) if node.attrs.get("MATLAB_empty") else np.transpose(node[()])
    if "MATLAB_sparse" not in node.attrs:
        return None
    shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    if "data" not in node:
        return np.zeros(shape)
    matrix = sparse.csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape)
    matrix.check_format()
    return matrix


def _as_matrix(path: Path, name: str, value: Any) -> np.ndarray:
    matrix = value.toarray() if hasattr(value, "toarray") else np.atleast_2d(value)
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2:
        raise PipelineError(
            f"{path}: {name} is not a matrix of numbers; save it as one, not as text, cells or a struct"
        )
    return matrix
