"""Small files in the layouts of the USAA and CCV downloads, with the class planted in the counts."""

import h5py
import numpy as np
from scipy import io, sparse

CCV_CATEGORIES = ["Basketball", "WeddingDance", "<b>x</b>"]
CCV_WIDTHS = {"SIFT": 12, "STIP": 9, "MFCC": 6}


def usaa_variables(per_class=3):
    rng = np.random.default_rng(0)
    variables = {}
    for side in ("train", "test"):
        classes = np.repeat(np.arange(8), per_class)
        counts = np.zeros((len(classes), 14000))
        for start in (0, 5000, 10000):
            counts[:, start : start + 40] = rng.gamma(1 + 20 * (np.arange(40) // 5 == classes[:, None]))
        variables[f"X{side}"] = counts
        variables[f"{side}_video_label"] = classes[:, None] + 1.0
        variables[f"{side}_attr"] = (np.arange(69) % 8 == classes[:, None]).astype(float)
    variables["Xtrain"][0] = 0
    return variables


def write_v5(path, variables):
    io.savemat(path, variables, do_compression=True)
    return path


def write_v73(path, variables):
    """HDF5 behind a 512-byte header, with each matrix stored by columns."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if sparse.issparse(value):
                group = file.create_group(name)
                group.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
                group.update(data=value.data, ir=value.indices.astype(np.uint64), jc=value.indptr.astype(np.uint64))
            elif isinstance(value, dict):
                file.create_group(name).update(value)
            else:
                file[name] = value.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def write_ccv(folder, per_class=6):
    """The last two videos of each side have no category, and two. Returns the counts, training rows first."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    flags = np.vstack([np.repeat(np.eye(3, dtype=int), per_class, axis=0), [0, 0, 0], [1, 1, 0]])
    (folder / "categoryName.txt").write_text("\n".join(CCV_CATEGORIES) + "\n")
    sides = []
    for side in ("train", "test"):
        np.savetxt(folder / f"{side}Label.txt", flags, "%d", newline=" \n")
        blocks = [rng.poisson(2 + 40 * np.repeat(flags, width // 3, axis=1)) / 4 for width in CCV_WIDTHS.values()]
        for name, block in zip(CCV_WIDTHS, blocks, strict=True):
            np.savetxt(folder / f"{name}-{side}Feature.txt", block, "%g", newline=" \n")
        sides.append(np.hstack(blocks))
    return np.vstack(sides)
