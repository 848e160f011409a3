"""Numeric variables of a MATLAB file, in either of its formats."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import io, sparse

from pipeline.errors import PipelineError


def read_matrices(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of the named variables that the file has, dense and with MATLAB's own rows and columns."""
    try:
        variables = _read_v73(path, names) if h5py.is_hdf5(path) else io.loadmat(path, variable_names=names)
    except (OSError, ValueError, TypeError, IndexError, KeyError, zlib.error, io.matlab.MatReadError) as error:
        cause = " ".join(str(error).split())
        raise PipelineError(f"{path} is truncated, damaged or not a MATLAB file ({cause}); copy it again") from error
    return {name: _as_matrix(path, name, variables[name]) for name in names if name in variables}


def _read_v73(path: Path, names: Sequence[str]) -> dict[str, Any]:
    with h5py.File(path, "r", locking=False) as file:
        return {name: _read_variable(file[name]) for name in names if name in file}


def _read_variable(node: h5py.Dataset | h5py.Group) -> Any:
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
    matrix = value.toarray() if sparse.issparse(value) else np.atleast_2d(value)
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2:
        raise PipelineError(
            f"{path}: {name} is not a matrix of numbers; save it as one, not as text, cells or a struct"
        )
    return matrix
